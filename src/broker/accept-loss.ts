// Brings back a partition of which no whole copy is left, with the best of what is.
//
// Every replica is fenced, so that it backs no log from before now. The one with the furthest log is then given an entry
// of the new term, which names the voters. If this is interrupted the partition stays offline, and it can be done again.

import { create } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { compareEnds, endFromWire } from '../base/log-end.js';
import { retry } from '../base/retry.js';
import { isReserved } from '../base/topic-name.js';
import type { Clock } from '../env/clock.js';
import {
  type AcceptLossRequest,
  type AcceptLossResponse,
  AcceptLossResponseSchema,
} from '../gen/towpath/v1/admin_pb.js';
import { NodeState } from '../gen/towpath/v1/cluster_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import { holdersOf, without } from '../metadata/placement.js';
import { partitionName } from '../partition/replica.js';
import type { PeerCalls } from '../peer/calls.js';
import { seek } from './cursor.js';
import type { MetadataChanges } from './metadata-changes.js';
import type { Routes } from './routes.js';
import { type Target, targetOf } from './target.js';

/** More than any group goes through between two changes of the metadata. */
const TERMS_PER_METADATA_ENTRY = 2 ** 20;

export interface AcceptLossParts {
  readonly clock: Clock;
  readonly metadata: Metadata;
  readonly changes: MetadataChanges;
  readonly routes: Routes;
  readonly calls: PeerCalls;
  readonly reaches: (node: NodeId) => boolean;
}

/** A term that no lost entry can have had, so that readers can tell old offsets from new. */
export function termAfterLoss({ group }: Metadata, knownTerms: readonly number[]): number {
  return Math.max(group.appliedIndex * TERMS_PER_METADATA_ENTRY, ...knownTerms) + 1;
}

export async function acceptLoss(
  parts: AcceptLossParts,
  request: AcceptLossRequest,
  signal: AbortSignal,
): Promise<AcceptLossResponse> {
  const { clock, metadata, routes, calls } = parts;
  const { state } = metadata;

  await metadata.becomeCurrent(signal);

  // A dead-letter topic goes by the name that the cluster's health report gives it.
  const internal = isReserved(request.topic) ? state.topicsByName.get(request.topic) : undefined;
  const topic = internal ?? state.existingTopic(request.topic);
  const latest = (): Target => targetOf(state.latestOf(topic), request.partition);

  await retry(clock, signal, () => revive(parts, latest(), signal));

  const { sought } = await retry(clock, signal, async () => {
    const settling = { group: BigInt(latest().group), revision: topic.revision };

    await routes.onLeader(latest(), (leader) => calls.call(leader, 'settle', settling, signal));

    return seek(parts, latest(), undefined, signal);
  });

  return create(AcceptLossResponseSchema, { startOffset: sought.offset, endOffset: sought.endOffset });
}

async function revive(parts: AcceptLossParts, target: Target, signal: AbortSignal): Promise<void> {
  const { metadata, changes, calls } = parts;
  const group = BigInt(target.group);
  const { givenUp, terms } = await checkIsLost(parts, target, signal);
  const placement = without(target.placement, givenUp);

  await changes.makeCluster(
    { case: 'revive', value: { group, epoch: target.placement.epoch, givenUp } },
    signal,
  );

  const term = BigInt(termAfterLoss(metadata, terms));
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

/** Every replica must answer first, unless it is given up: one that is away may hold all that the others have lost. */
async function checkIsLost(
  { metadata: { state }, calls, reaches }: AcceptLossParts,
  { topic, partition, group, placement }: Target,
  signal: AbortSignal,
): Promise<{ givenUp: NodeId[]; terms: number[] }> {
  const holders = holdersOf(placement);

  // After a move, any node may have an old copy left. If it got the partition again, it would take that for sound.
  const concerned = state.roster.nodes.filter(
    ({ id }) => placement.floor !== undefined || holders.includes(id),
  );
  const givenUp = concerned
    .filter((node) => node.isGivenUp || (node.state === NodeState.LEAVING && !reaches(node.id)))
    .map(({ id }) => id);
  const asked = concerned.map(({ id }) => id).filter((id) => !givenUp.includes(id));

  await Promise.all(asked.map((node) => calls.call(node, 'awaitReplicas', {}, signal)));

  const standings = await Promise.all(
    asked
      .filter((node) => holders.includes(node))
      .map((node) => calls.call(node, 'standing', { group: BigInt(group) }, signal)),
  );
  const hasLoss =
    placement.move?.isRevival ||
    standings.some(({ isIncomplete }) => isIncomplete) ||
    holders.some((node) => givenUp.includes(node));

  if (standings.some(({ leader }) => leader !== 0) || !hasLoss) {
    throw new TowpathError(
      'NOTHING_LOST',
      `${partitionName(topic.name, partition)} is not offline for want of a whole copy. There is nothing to accept.`,
    );
  }

  return { givenUp, terms: standings.map(({ term }) => Number(term)) };
}
