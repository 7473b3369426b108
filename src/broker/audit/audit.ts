// The audit log. An entry goes to the node's own log, and to the store of every node that can be reached, so it needs
// no quorum and outlives the node that made it. No change is tried until its intent is durable (audit-entry.ts), and it
// is answered once its outcome is kept too, or after a second.

import { create } from '@bufbuild/protobuf';
import type { Permit } from '../../access/permit.js';
import { Allowance, type Pace } from '../../base/allowance.js';
import { Deferred } from '../../base/deferred.js';
import { messageOf, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import type { NodeId } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
import { abortable, throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import {
  type AuditEntry,
  AuditEntrySchema,
  AuditOutcome,
  type ListAuditEntriesRequest,
  type ListAuditEntriesResponse,
  ListAuditEntriesResponseSchema,
} from '../../gen/towpath/v1/access_pb.js';
import type { Principal } from '../../metadata/access/access-state.js';
import type { MetadataState } from '../../metadata/state.js';
import type { PeerCalls } from '../../peer/calls.js';
import { isOutdatedBy, newestFirst } from './entry.js';
import { AuditKeeper, type AuditStore } from './keeper.js';
import type { EveryNode } from '../every-node.js';
import { pageSizeOf } from '../admin/paging.js';

const KEEP_TIMEOUT_MS = SECOND_MS;
const ASK_TIMEOUT_MS = 5 * SECOND_MS;
const MAX_DETAIL_LENGTH = 4096;

/** Anyone who can connect can cause a denial. */
const DENIALS: Pace = { burst: 200, intervalMs: 100 };

export interface AuditedCall {
  readonly principal: Principal;
  readonly action: string;
  readonly clientAddress: string | undefined;
}

/** Says how a change ended: with no outcome if nothing was changed. It never rejects. */
export type EndChange = (outcome?: AuditOutcome.DONE | AuditOutcome.UNKNOWN) => Promise<void>;

function hex(value: number, digits: number): string {
  return value.toString(16).padStart(digits, '0');
}

export class Audit {
  /** Absent if the node has no store. */
  readonly keeper: AuditKeeper | undefined;

  private readonly denials: Allowance;
  private skipped = 0;
  private sequence = 0;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'disk' | 'logger'>,

    private readonly nodeId: NodeId,
    private readonly state: MetadataState,
    private readonly calls: PeerCalls,
    private readonly everyNode: EveryNode,
    store: AuditStore | undefined,
    isLowOnDisk: () => boolean,
  ) {
    this.keeper = store && new AuditKeeper(env, store, isLowOnDisk);
    this.denials = new Allowance(env.clock, DENIALS);
  }

  /** Resolves once the intent is durable. If it rejects, the change must not be tried. */
  async beginChange(
    call: AuditedCall & { readonly permit: Permit },
    detail: string,
    signal: AbortSignal,
  ): Promise<EndChange> {
    const { nodeId, state } = this;
    const intent = this.newEntry(call, {
      outcome: AuditOutcome.UNKNOWN,
      detail,
      skipped: 0,
      admin: call.permit.isAdmin,
    });

    // A node of an older release could not withdraw an intent.
    const keepers = state.featureLevel >= FeatureLevel.two ? this.everyNode.ids : [nodeId];
    const { id, admin } = intent;
    const withdraw = (): Promise<void> => this.spread(create(AuditEntrySchema, { id, admin }), keepers);

    try {
      await this.secure(intent, keepers, signal);
    } catch (error) {
      void withdraw();
      throw error;
    }

    return (outcome) => (outcome === undefined ? withdraw() : this.note({ ...intent, outcome }));
  }

  noteDenial(call: AuditedCall, reason: string): void {
    if (this.denials.waitMs > 0) {
      this.skipped += 1;

      return;
    }

    this.denials.spend();
    void this.note(
      this.newEntry(call, {
        outcome: AuditOutcome.DENIED,
        detail: reason,
        skipped: this.skipped,
        admin: false,
      }),
    );
    this.skipped = 0;
  }

  /** Stores an entry of any node's here. It rejects unless that of a change is durable. */
  async keep(entry: AuditEntry): Promise<void> {
    await this.keeper?.keep(entry);
  }

  /** This node's part of a page, and one more. */
  async find(query: ListAuditEntriesRequest, signal: AbortSignal): Promise<AuditEntry[]> {
    return (await this.keeper?.find(query, pageSizeOf(query) + 1, signal)) ?? [];
  }

  async list(query: ListAuditEntriesRequest, signal: AbortSignal): Promise<ListAuditEntriesResponse> {
    const { answers, missingNodes } = await this.everyNode.ask(
      'findAuditEntries',
      { query },
      ASK_TIMEOUT_MS,
      signal,
    );
    const byId = new Map<string, AuditEntry>();

    for (const entry of answers.flatMap((answer) => answer.entries)) {
      if (!isOutdatedBy(entry, byId.get(entry.id))) {
        byId.set(entry.id, entry);
      }
    }

    const entries = [...byId.values()].sort(newestFirst).slice(0, pageSizeOf(query));

    throwIfAborted(signal);

    return create(ListAuditEntriesResponseSchema, {
      entries,
      missingNodes,
      nextPageToken: byId.size > entries.length ? entries.at(-1)?.id : '',
    });
  }

  private newEntry(
    { principal, action, clientAddress }: AuditedCall,
    { detail, ...rest }: Pick<AuditEntry, 'outcome' | 'detail' | 'skipped' | 'admin'>,
  ): AuditEntry {
    const { nodeId: node } = this;
    const timeMs = this.env.clock.wallMs();

    this.sequence = (this.sequence + 1) % 2 ** 32;

    return create(AuditEntrySchema, {
      ...rest,
      id: hex(timeMs, 12) + hex(this.sequence, 8) + hex(node, 8),
      timeMs: BigInt(timeMs),
      node,
      principal: principal.name,
      clientAddress,
      action: action.replace(/^./, (first) => first.toUpperCase()),
      detail: detail.slice(0, MAX_DETAIL_LENGTH).replace(/\p{Surrogate}$/u, ''),
    });
  }

  /** It never rejects. */
  private note(entry: AuditEntry): Promise<void> {
    const { logger } = this.env;
    const { principal, clientAddress, action, detail, outcome, skipped } = entry;
    const fields = { principal, clientAddress: clientAddress || undefined, action, detail };

    if (outcome === AuditOutcome.DENIED) {
      logger.warn({ ...fields, skipped }, 'Denied a call');
    } else {
      logger.info(
        fields,
        outcome === AuditOutcome.DONE ? 'Served a change' : 'A change may or may not have been made',
      );
    }

    return this.spread(entry, this.everyNode.ids);
  }

  /** It never rejects. */
  private async spread(entry: AuditEntry, nodes: readonly NodeId[]): Promise<void> {
    if (this.keeper !== undefined) {
      await this.everyNode.ask('keepAudit', { entry }, KEEP_TIMEOUT_MS, undefined, nodes);
    }
  }

  /** Waits until most of the nodes have the entry. If they fail or are slow, one will do. */
  private async secure(entry: AuditEntry, nodes: readonly NodeId[], signal: AbortSignal): Promise<void> {
    if (this.keeper === undefined) {
      return;
    }

    const copies = nodes.map((node) => this.calls.call(node, 'keepAudit', { entry }, signal));
    const enough = new Deferred();
    let count = 0;

    void Promise.allSettled(
      copies.map(async (copy) => {
        await copy;
        count += 1;

        if (2 * count > nodes.length) {
          enough.resolve();
        }
      }),
    ).then(() => enough.resolve());

    await withTimeout(this.env.clock, KEEP_TIMEOUT_MS, [signal], (limit) =>
      abortable(enough.promise, limit),
    ).catch(() => {});
    await abortable(Promise.any(copies), signal).catch((error: unknown) => {
      const cause = error instanceof AggregateError ? error.errors[nodes.indexOf(this.nodeId)] : error;

      throwIfAborted(signal);
      throw new TowpathError(
        'UNAVAILABLE',
        `The change was not made, since no node could write it to the audit log (${messageOf(cause)}). ` +
          'Check "towpath cluster health".',
      );
    });
  }
}
