// The audit log. An entry goes to the node's own log, and to the store of every node that can be reached, so it needs
// no quorum and outlives the node that made it. A change is answered once its entry is kept, or after a second.

import { create, toJson } from '@bufbuild/protobuf';
import type { Permit } from '../access/permit.js';
import { Allowance, type Pace } from '../base/allowance.js';
import { messageOf } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { SECOND_MS } from '../base/units.js';
import { throwIfAborted } from '../base/wait.js';
import type { Env } from '../env/env.js';
import {
  type AuditEntry,
  AuditEntrySchema,
  AuditOutcome,
  type ListAuditEntriesRequest,
  type ListAuditEntriesResponse,
  ListAuditEntriesResponseSchema,
} from '../gen/towpath/v1/access_pb.js';
import type { Principal } from '../metadata/access-state.js';
import { type MethodName, methods } from '../record/methods.js';
import { askEveryNode, type EveryNodeParts } from './every-node.js';
import { LossCount } from './loss-count.js';
import { pageSizeOf } from './admin/paging.js';

const KEEP_TIMEOUT_MS = SECOND_MS;
const ASK_TIMEOUT_MS = 5 * SECOND_MS;
const MAX_DETAIL_LENGTH = 4096;

/** Anyone who can connect can cause a denial. */
const DENIALS: Pace = { burst: 200, intervalMs: 100 };

/** Entries are dropped while this many wait for the store. */
const MAX_UNSTORED = 1000;

/** A catalog holds secrets. The rest says nothing to a reader. */
const OMITTED_FIELDS = ['requestId', 'catalog', 'earlierCatalog', 'extents'];

/** Any call may fail. */
export interface AuditStore {
  keep(entry: AuditEntry): Promise<void>;

  /** The newest that match. */
  find(query: ListAuditEntriesRequest, limit: number, signal: AbortSignal): Promise<AuditEntry[]>;
}

export interface Occasion {
  readonly principal: Principal;
  readonly action: MethodName;
  readonly clientAddress: string | undefined;
}

export interface AuditParts extends EveryNodeParts {
  readonly nodeId: NodeId;
  readonly store: AuditStore | undefined;
  readonly isLowOnDisk: () => boolean;
}

function withoutSecrets(field: string, value: unknown): unknown {
  if (field === 'url' && typeof value === 'string') {
    // A token may be anywhere after the host.
    return URL.parse(value)?.origin ?? '';
  }

  return field === 'password' ? '***' : value;
}

function detailOf(action: MethodName, request: object): string {
  const { schema } = methods[action].request;

  // They go before the request becomes JSON, since a catalog can take megabytes.
  const shown = Object.entries(request).filter(
    ([field]) => field !== '$typeName' && !OMITTED_FIELDS.includes(field),
  );

  try {
    return JSON.stringify(toJson(schema, create(schema, Object.fromEntries(shown))), withoutSecrets);
  } catch (error) {
    // A field mask with a path that no field has is the one thing that JSON cannot spell.
    return messageOf(error);
  }
}

function hex(value: number, digits: number): string {
  return value.toString(16).padStart(digits, '0');
}

export class Audit {
  private readonly denials: Allowance;
  private readonly losses: LossCount;
  private skipped = 0;
  private unstored = 0;
  private sequence = 0;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'logger'>,
    private readonly parts: AuditParts,
  ) {
    this.denials = new Allowance(env.clock, DENIALS);
    this.losses = new LossCount(env, 'This node is not keeping all of the audit log');
  }

  /** It never rejects. */
  noteChange(
    occasion: Occasion & { readonly permit: Permit },
    request: object,
    outcome: AuditOutcome.DONE | AuditOutcome.UNKNOWN,
  ): Promise<void> {
    return this.note(occasion, {
      outcome,
      detail: detailOf(occasion.action, request),
      skipped: 0,
      admin: occasion.permit.isAdmin,
    });
  }

  noteDenial(occasion: Occasion, reason: string): void {
    if (this.denials.waitMs > 0) {
      this.skipped += 1;

      return;
    }

    this.denials.spend();
    void this.note(occasion, {
      outcome: AuditOutcome.DENIED,
      detail: reason,
      skipped: this.skipped,
      admin: false,
    });
    this.skipped = 0;
  }

  /** Stores an entry of any node's here. It never rejects. */
  async keep(entry: AuditEntry): Promise<void> {
    const { store, isLowOnDisk } = this.parts;

    if (isLowOnDisk() || this.unstored >= MAX_UNSTORED) {
      this.losses.add(1, 'The disk is nearly full, or is not keeping up.');

      return;
    }

    this.unstored += 1;
    await store?.keep(entry).catch((error: unknown) => this.losses.add(1, messageOf(error)));
    this.unstored -= 1;
  }

  /** This node's part of a page, and one more. */
  async find(query: ListAuditEntriesRequest, signal: AbortSignal): Promise<AuditEntry[]> {
    return (await this.parts.store?.find(query, pageSizeOf(query) + 1, signal)) ?? [];
  }

  async list(query: ListAuditEntriesRequest, signal: AbortSignal): Promise<ListAuditEntriesResponse> {
    const { answers, missingNodes } = await askEveryNode(
      this.parts,
      'findAuditEntries',
      { query },
      ASK_TIMEOUT_MS,
      signal,
    );
    const byId = new Map(answers.flatMap(({ entries }) => entries).map((entry) => [entry.id, entry]));
    const entries = [...byId.values()]
      .sort((left, right) => (left.id < right.id ? 1 : -1))
      .slice(0, pageSizeOf(query));

    throwIfAborted(signal);

    return create(ListAuditEntriesResponseSchema, {
      entries,
      missingNodes,
      nextPageToken: byId.size > entries.length ? entries.at(-1)?.id : '',
    });
  }

  private async note(
    { principal: { name: principal }, action: method, clientAddress }: Occasion,
    { outcome, skipped, admin, detail: whole }: Pick<AuditEntry, 'outcome' | 'detail' | 'skipped' | 'admin'>,
  ): Promise<void> {
    const { clock, logger } = this.env;
    const { nodeId: node, store } = this.parts;
    const timeMs = clock.wallMs();
    const action = method.replace(/^./, (first) => first.toUpperCase());
    const detail = whole.slice(0, MAX_DETAIL_LENGTH).replace(/\p{Surrogate}$/u, '');
    const fields = { principal, clientAddress, action, detail };

    if (outcome === AuditOutcome.DENIED) {
      logger.warn({ ...fields, skipped }, 'Denied a call');
    } else {
      logger.info(
        fields,
        outcome === AuditOutcome.DONE ? 'Served a change' : 'A change may or may not have been made',
      );
    }

    if (store !== undefined) {
      this.sequence = (this.sequence + 1) % 2 ** 32;

      const id = hex(timeMs, 12) + hex(this.sequence, 8) + hex(node, 8);
      const entry = create(AuditEntrySchema, {
        ...fields,
        id,
        node,
        outcome,
        skipped,
        admin,
        timeMs: BigInt(timeMs),
      });

      await askEveryNode(this.parts, 'keepAudit', { entry }, KEEP_TIMEOUT_MS);
    }
  }
}
