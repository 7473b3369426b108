// Brings back a partition of which no whole copy is left, with the best of what is.
//
// Every replica is fenced, so that it backs no log from before now. The one with the furthest log is then given an entry
// of the new term, which names the voters. If this is interrupted the partition stays offline, and it can be done again.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { compareEnds, endFromWire } from '../../base/log-end.js';
import { retry } from '../../base/retry.js';
import { isReserved } from '../../base/topic-name.js';
import type { Clock } from '../../env/clock.js';
import {
  type AcceptLossRequest,
  type AcceptLossResponse,
  AcceptLossResponseSchema,
} from '../../gen/towpath/v1/admin_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { holdersOf } from '../../metadata/cluster/placement.js';
import { membersIn } from '../../metadata/cluster/roster.js';
import { partitionName } from '../../partition/replica.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { MetadataChanges } from '../metadata-changes.js';
import type { ReadPath } from '../read/read-path.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';

export class LossAdmin {
  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly changes: MetadataChanges,
    private readonly reads: ReadPath,
    private readonly routes: Routes,
    private readonly calls: PeerCalls,
    private readonly reaches: (node: NodeId) => boolean,
  ) {}

  async acceptLoss(request: AcceptLossRequest, signal: AbortSignal): Promise<AcceptLossResponse> {
    const { clock, metadata, routes, calls } = this;
    const { state } = metadata;

    await metadata.becomeCurrent(signal);

    // A dead-letter topic goes by the name that the cluster's health report gives it.
    const internal = isReserved(request.topic) ? state.topicsByName.get(request.topic) : undefined;
    const topic = internal ?? state.existingTopic(request.topic);
    const latest = (): Target => targetOf(state.latestOf(topic), request.partition);

    await retry(clock, signal, () => this.revive(latest(), signal));

    const { offset, endOffset } = await retry(clock, signal, async () => {
      const settling = { group: BigInt(latest().group), revision: topic.revision };

      await routes.onLeader(latest(), (leader) => calls.call(leader, 'settle', settling, signal));

      return this.reads.seek(latest(), { at: 'start' }, signal);
    });

    return create(AcceptLossResponseSchema, { startOffset: BigInt(offset), endOffset: BigInt(endOffset) });
  }

  private async revive(target: Target, signal: AbortSignal): Promise<void> {
    const { metadata, changes, calls } = this;
    const group = BigInt(target.group);
    const terms = await this.checkIsLost(target, signal);

    await changes.makeCluster({ case: 'revive', value: { group, epoch: target.placement.epoch } }, signal);

    const { placement } = targetOf(metadata.state.latestOf(target.topic), target.partition);

    // It has a leader again, which has finished the move.
    if (placement.move === undefined) {
      return;
    }

    const term = BigInt(metadata.termAfterLoss(terms));
    const logs = await Promise.all(
      holdersOf(placement).map(async (node) => ({
        node,
        end: endFromWire((await calls.call(node, 'fence', { group, term }, signal)).last),
      })),
    );
    const { node } = present(
      logs.toSorted((left, right) => compareEnds(right.end, left.end))[0],
      'a replica is left',
    );
    const voters = [...new Set([...placement.replicas, node])];

    await calls.call(node, 'force', { group, term, voters, epoch: placement.epoch }, signal);
  }

  /** Every replica must answer first: one that is away may hold all that the others have lost. Resolves with their terms. */
  private async checkIsLost(
    { topic, partition, group, placement }: Target,
    signal: AbortSignal,
  ): Promise<number[]> {
    const { metadata, calls, reaches } = this;
    const holders = holdersOf(placement);
    const living = membersIn(metadata.state.roster.nodes);

    // After a move, any node may have an old copy left. If it got the partition again, it would take that for sound.
    const concerned = living.filter((node) => placement.floor !== undefined || holders.includes(node));
    const absent = concerned.find((node) => !reaches(node));

    if (absent !== undefined) {
      throw new TowpathError(
        'UNAVAILABLE',
        `Node ${absent} is down, and may have a copy. Start it, or run "towpath node remove ${absent} --dead".`,
      );
    }

    await Promise.all(concerned.map((node) => calls.call(node, 'awaitReplicas', {}, signal)));

    const standings = await Promise.all(
      holders
        .filter((node) => living.includes(node))
        .map((node) => calls.call(node, 'standing', { group: BigInt(group) }, signal)),
    );
    const hasLoss =
      placement.move?.isRevival ||
      standings.length < holders.length ||
      standings.some(({ isIncomplete }) => isIncomplete);

    if (standings.some(({ leader }) => leader !== 0) || !hasLoss) {
      throw new TowpathError(
        'NOTHING_LOST',
        `${partitionName(topic.name, partition)} is not offline for want of a whole copy. There is nothing to accept.`,
      );
    }

    return standings.map(({ term }) => Number(term));
  }
}
