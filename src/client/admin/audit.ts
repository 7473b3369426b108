// The audit log as the SDK shows it.

import * as wire from '../../gen/towpath/v1/access_pb.js';
import { CALL_RULES, type CallOptions, oneOf, RULES } from '../options.js';

/** `unknown`: the call failed, and the change may have been made. */
export type AuditOutcome = 'done' | 'denied' | 'unknown';

export interface ListAuditEntriesOptions extends CallOptions {
  /** Lists only this application's or user's. */
  readonly principal?: string | undefined;
  readonly outcome?: AuditOutcome | undefined;

  /** Lists none before this time. */
  readonly since?: Date | undefined;

  /** The most to return, or `Infinity` for all. Default: 100. */
  readonly limit?: number | undefined;
}

export interface AuditEntry {
  /** Unique. Ids sort by time. */
  readonly id: string;
  readonly time: Date;

  /** The node that took the call. */
  readonly node: number;
  readonly principal: string;
  readonly clientAddress: string | null;

  /** The call, such as `CreateTopic`. */
  readonly action: string;
  readonly outcome: AuditOutcome;

  /** For a change, the request as JSON, without secrets. For a denial, the reason. */
  readonly detail: string;

  /** How many denials the node left out just before this one, because they came too fast. */
  readonly skipped: number;
}

export interface AuditLog {
  /** Newest first. */
  readonly entries: readonly AuditEntry[];

  /** The nodes that did not answer. An entry is kept by every node that was up when it was made. */
  readonly missingNodes: readonly number[];
}

/** @internal */
export const WIRE_OUTCOMES = {
  done: wire.AuditOutcome.DONE,
  denied: wire.AuditOutcome.DENIED,
  unknown: wire.AuditOutcome.UNKNOWN,
};

const OUTCOMES = Object.keys(WIRE_OUTCOMES) as AuditOutcome[];

/** @internal */
export const AUDIT_RULES = {
  principal: RULES.text,
  outcome: oneOf(OUTCOMES),
  since: RULES.date,
  limit: {
    expected: 'a whole number from 1, or Infinity',
    accepts: (value: unknown) => value === Infinity || (Number.isInteger(value) && (value as number) > 0),
  },
  ...CALL_RULES,
};

/** @internal */
export function auditEntryFromWire(entry: wire.AuditEntry): AuditEntry {
  return {
    id: entry.id,
    time: new Date(Number(entry.timeMs)),
    node: entry.node,
    principal: entry.principal,
    clientAddress: entry.clientAddress || null,
    action: entry.action,
    outcome: OUTCOMES.find((outcome) => WIRE_OUTCOMES[outcome] === entry.outcome) ?? 'unknown',
    detail: entry.detail,
    skipped: entry.skipped,
  };
}
