// A place in one partition, read from whichever replica can serve it: this node's own, or another's, one hop away.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { isTransient, retry } from '../../base/retry.js';
import { SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import type { SeekResponse } from '../../gen/towpath/internal/v1/peer_pb.js';
import type { RawFetchResponse } from '../../gen/towpath/internal/v1/raw_pb.js';
import { Edge, type Position, PositionSchema } from '../../gen/towpath/v1/broker_pb.js';
import type { MetadataState } from '../../metadata/state.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';

/** How long a read looks for a replica before it leaves the retrying to its client. */
const SEARCH_TIMEOUT_MS = 10 * SECOND_MS;

/** To answer in JSON takes an object for each record, and a response's bytes could hold a million. */
export const MAX_RESPONSE_RECORDS = 50_000;

export interface CursorParts {
  readonly clock: Clock;
  readonly state: MetadataState;
  readonly routes: Routes;
  readonly calls: PeerCalls;
}

export interface PullLimits {
  readonly maxBytes: number;

  /** 0 only waits for a record. */
  readonly maxRecords: number;
  readonly maxWaitMs: number;
}

/** One try at each replica. */
export function seek(
  { routes, calls }: Pick<CursorParts, 'routes' | 'calls'>,
  target: Target,
  position: Position | undefined,
  signal: AbortSignal,
): Promise<{ node: NodeId; sought: SeekResponse }> {
  return routes.onAnyReplica(target, async (node) => {
    const sought = await calls.call(node, 'seek', { group: BigInt(target.group), position }, signal);

    if (sought.leader !== 0) {
      routes.learnLeader(target, sought.leader);
    }

    return { node, sought };
  });
}

export class Cursor {
  offset = 0;

  /** The replica's end, and whether it had a leader, when it last answered. */
  endOffset = 0;
  isStale = false;

  /** The offset to stop before, if there is one. */
  stopOffset: number | undefined;
  private node: NodeId = 0;
  private replicaRun = '';
  private lastTerm = 0n;

  private constructor(
    private readonly parts: CursorParts,
    readonly target: Target,
    private readonly signal: AbortSignal,

    /** A read from the start or from a time passes over expired records until its first delivery. */
    private skipsExpired: boolean,
  ) {}

  static async open(
    parts: CursorParts,
    target: Target,
    from: Position | undefined,
    signal: AbortSignal,
  ): Promise<Cursor> {
    const at = from?.at;
    const isExact = at?.case === 'offset' || (at?.case === 'edge' && at.value === Edge.END);
    const cursor = new Cursor(parts, target, signal, !isExact);

    cursor.lastTerm = from?.previousTerm ?? 0n;
    await cursor.attach(from);

    return cursor;
  }

  get isDone(): boolean {
    return this.offset >= (this.stopOffset ?? Infinity);
  }

  /** Returns a function that moves it back to where it is now. */
  mark(): () => void {
    const { offset, lastTerm, skipsExpired } = this;

    return () => void Object.assign(this, { offset, lastTerm, skipsExpired });
  }

  /** Moves past the records that it returns. */
  async pull(limits: PullLimits): Promise<RawFetchResponse> {
    const request = {
      ...limits,
      group: BigInt(this.target.group),
      offset: BigInt(this.offset),
      skipExpired: this.skipsExpired,
      endOffset: this.stopOffset === undefined ? undefined : BigInt(this.stopOffset),
    };
    const pullOnce = async (): Promise<RawFetchResponse> =>
      present(
        (
          await this.parts.calls.call(
            this.node,
            'pull',
            { ...request, replicaRun: this.replicaRun },
            this.signal,
          )
        ).fetched,
        'a pull has a result',
      );

    const fetched = await pullOnce().catch(async (error: unknown) => {
      if (this.signal.aborted || !isTransient(TowpathError.from(error))) {
        throw error;
      }

      await this.attach(
        create(PositionSchema, {
          at: { case: this.skipsExpired ? 'offsetOrStart' : 'offset', value: request.offset },
          previousTerm: this.lastTerm,
        }),
      );

      return pullOnce();
    });

    this.offset = Number(fetched.nextOffset);
    this.endOffset = Number(fetched.endOffset);
    this.isStale = fetched.stale;
    this.lastTerm = fetched.batches.at(-1)?.term ?? this.lastTerm;
    this.skipsExpired &&= fetched.batches.length === 0;

    return fetched;
  }

  private async attach(position: Position | undefined): Promise<void> {
    const { clock, state } = this.parts;
    const { target, signal } = this;
    const giveUpMs = clock.monotonicMs() + SEARCH_TIMEOUT_MS;

    const { node, sought } = await retry(
      clock,
      signal,
      async () =>
        seek(this.parts, targetOf(state.latestOf(target.topic), target.partition), position, signal),
      () => clock.monotonicMs() < giveUpMs,
    );

    this.node = node;
    this.replicaRun = sought.replicaRun;
    this.offset = Number(sought.offset);
    this.endOffset = Number(sought.endOffset);
    this.isStale = sought.stale;
  }
}
