// The two places that a read gets a partition's records from: this node's own replica, by plain calls, and another
// node's, one hop away.

import { TowpathError } from '../../base/error.js';
import type { GroupId, NodeId } from '../../base/ids.js';
import { type Range, RangeSet } from '../../base/range-set.js';
import { MINUTE_MS } from '../../base/units.js';
import { throwIfAborted } from '../../base/wait.js';
import type { Backlog } from '../../partition/backlog.js';
import { pageFromWire, pullToWire, startToWire } from '../../partition/read-codec.js';
import type { Page, Pull } from '../../partition/page.js';
import type { ReadStart, SeekResult } from '../../partition/reader.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { Replicas } from '../replicas/replicas.js';

/** Another node is asked again after this long, since a wait on the wire has a limit. */
const MAX_REMOTE_WAIT_MS = MINUTE_MS;

export interface Found extends SeekResult {
  readonly leader: NodeId | undefined;

  /** Differs each time the replica is opened, when it may have lost records. The seek holds only for this run. */
  readonly run: string;

  /** Whether some offsets from the one that was found on may have no record. */
  readonly mayHaveGaps: boolean;
}

export interface Source {
  seek(group: GroupId, start: ReadStart, signal: AbortSignal): Promise<Found>;
  pull(group: GroupId, run: string, pull: Pull, signal: AbortSignal): Promise<Page>;
  countBacklog(group: GroupId, offsets: Range, signal: AbortSignal): Promise<Backlog>;
}

export class LocalSource implements Source {
  constructor(
    readonly nodeId: NodeId,
    private readonly replicas: Replicas,
  ) {}

  async seek(group: GroupId, start: ReadStart, signal: AbortSignal): Promise<Found> {
    throwIfAborted(signal);

    const replica = this.replicas.running(group);
    const found = await replica.reader.seek(start, signal);

    return {
      ...found,
      leader: replica.group.leader,
      run: replica.run,
      mayHaveGaps: replica.mayHaveGapsFrom(found.offset),
    };
  }

  pull(group: GroupId, run: string, pull: Pull, signal: AbortSignal): Promise<Page> {
    const replica = this.replicas.running(group);

    if (replica.run !== run) {
      throw new TowpathError(
        'UNAVAILABLE',
        `The partition's replica on node ${this.nodeId} has been reopened.`,
      );
    }

    return replica.reader.pull(pull, signal);
  }

  async countBacklog(group: GroupId, offsets: Range, signal: AbortSignal): Promise<Backlog> {
    return this.replicas.running(group).backlogIn(new RangeSet([offsets]), signal);
  }
}

export class RemoteSource implements Source {
  constructor(
    private readonly node: NodeId,
    private readonly calls: PeerCalls,
  ) {}

  async seek(group: GroupId, start: ReadStart, signal: AbortSignal): Promise<Found> {
    const request = { group: BigInt(group), position: startToWire(start) };
    const found = await this.calls.call(this.node, 'seek', request, signal);

    return {
      offset: Number(found.offset),
      endOffset: Number(found.endOffset),
      highWatermark: Number(found.highWatermark || found.endOffset),
      isStale: found.stale,
      openTransaction: found.openTransaction,
      scheduledCount: Number(found.scheduledCount),
      leader: found.leader || undefined,
      run: found.replicaRun,
      mayHaveGaps: found.mayHaveGaps,
    };
  }

  async pull(group: GroupId, run: string, pull: Pull, signal: AbortSignal): Promise<Page> {
    const maxWaitMs = Math.min(pull.maxWaitMs, MAX_REMOTE_WAIT_MS);
    const request = pullToWire(group, run, { ...pull, maxWaitMs });

    return pageFromWire(await this.calls.call(this.node, 'pull', request, signal));
  }

  async countBacklog(group: GroupId, { start, end }: Range, signal: AbortSignal): Promise<Backlog> {
    const request = { group: BigInt(group), offset: BigInt(start), endOffset: BigInt(end) };
    const { count, firstOffset } = await this.calls.call(this.node, 'countBacklog', request, signal);

    return { count: Number(count), firstOffset: firstOffset === undefined ? undefined : Number(firstOffset) };
  }
}
