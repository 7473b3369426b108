// The two places that a read gets a partition's records from: this node's own replica, by plain calls, and another
// node's, one hop away.

import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import type { GroupId, NodeId } from '../../base/ids.js';
import { MINUTE_MS } from '../../base/units.js';
import { throwIfAborted } from '../../base/wait.js';
import { batchFromWire, startToWire } from '../../partition/read-codec.js';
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
}

export interface Source {
  seek(group: GroupId, start: ReadStart, signal: AbortSignal): Promise<Found>;
  pull(group: GroupId, run: string, pull: Pull, signal: AbortSignal): Promise<Page>;
}

export class LocalSource implements Source {
  constructor(
    readonly nodeId: NodeId,
    private readonly replicas: Replicas,
  ) {}

  async seek(group: GroupId, start: ReadStart, signal: AbortSignal): Promise<Found> {
    throwIfAborted(signal);

    const replica = this.replicas.running(group);

    return { ...(await replica.reader.seek(start, signal)), leader: replica.group.leader, run: replica.run };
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
}

export class RemoteSource implements Source {
  constructor(
    private readonly node: NodeId,
    private readonly calls: PeerCalls,
  ) {}

  async seek(group: GroupId, start: ReadStart, signal: AbortSignal): Promise<Found> {
    const request = { group: BigInt(group), position: startToWire(start) };
    const { offset, endOffset, stale, leader, replicaRun } = await this.calls.call(
      this.node,
      'seek',
      request,
      signal,
    );

    return {
      offset: Number(offset),
      endOffset: Number(endOffset),
      isStale: stale,
      leader: leader || undefined,
      run: replicaRun,
    };
  }

  async pull(group: GroupId, run: string, pull: Pull, signal: AbortSignal): Promise<Page> {
    const request = {
      ...pull,
      group: BigInt(group),
      replicaRun: run,
      offset: BigInt(pull.offset),
      endOffset: pull.endOffset === Infinity ? undefined : BigInt(pull.endOffset),
      maxWaitMs: Math.min(pull.maxWaitMs, MAX_REMOTE_WAIT_MS),
    };
    const { fetched } = await this.calls.call(this.node, 'pull', request, signal);
    const { batches, nextOffset, endOffset, stale } = present(fetched, 'a pull has a result');

    return {
      batches: batches.map(batchFromWire),
      nextOffset: Number(nextOffset),
      endOffset: Number(endOffset),
      isStale: stale,
    };
  }
}
