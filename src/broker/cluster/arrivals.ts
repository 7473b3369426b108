// Ends moves. A partition's leader tells the metadata that it has arrived. The metadata's leader, once its own group has,
// drops the nodes that are leaving and hold nothing, and raises the feature level. A crash only delays any of these.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { type GroupId, type NodeId } from '../../base/ids.js';
import { endToWire } from '../../base/log-end.js';
import { SECOND_MS } from '../../base/units.js';
import { msUntilBeat, sleep, throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { ArrivalSchema } from '../../gen/towpath/internal/v1/peer_pb.js';
import { emptyLeavers } from '../../metadata/cluster/decide-cluster.js';
import type { Changes } from '../../metadata/changes.js';
import { followMetadata } from '../../metadata/follow.js';
import { nextLevel } from '../../metadata/feature-level.js';
import type { Metadata } from '../../metadata/metadata.js';
import { rosterWith } from '../../metadata/cluster/roster.js';
import { groupsOf } from '../../metadata/state.js';
import type { Group } from '../../replication/group.js';
import type { GroupHost } from '../../replication/host.js';
import type { ClusterRequest, MetadataChanges } from '../metadata-changes.js';

const PASS_INTERVAL_MS = 250;
const CHANGE_TIMEOUT_MS = 5 * SECOND_MS;

export interface ArrivalParts {
  readonly host: GroupHost;
  readonly metadata: Metadata;
  readonly changes: MetadataChanges;
  readonly reaches: (node: NodeId) => boolean;
}

/** Runs until the signal is aborted. */
export async function endMoves(
  env: Pick<Env, 'clock' | 'logger'>,
  parts: ArrivalParts,
  closed: AbortSignal,
): Promise<void> {
  const { state } = parts.metadata;
  const moving = new Set<GroupId>();

  function onChange({ topics }: Changes): void {
    for (const group of [...topics.values()].flatMap(groupsOf)) {
      if (state.placementOf(group)?.move === undefined) {
        moving.delete(group);
      } else {
        moving.add(group);
      }
    }
  }

  await Promise.all([
    followMetadata(env.clock, parts.metadata, { onChange }, closed),
    sendRequests(env, parts, moving, closed),
  ]);
}

async function sendRequests(
  { clock, logger }: Pick<Env, 'clock' | 'logger'>,
  parts: ArrivalParts,
  moving: ReadonlySet<GroupId>,
  closed: AbortSignal,
): Promise<void> {
  for (;;) {
    await sleep(clock, msUntilBeat(clock, PASS_INTERVAL_MS), closed);

    for (const request of dueRequests(parts, moving)) {
      await withTimeout(clock, CHANGE_TIMEOUT_MS, [closed], (signal) =>
        parts.changes.makeCluster(request, signal),
      ).catch((error: unknown) => {
        throwIfAborted(closed);
        logger.debug({ err: error }, 'The end of a move is not yet saved');
      });
    }
  }
}

function dueRequests(
  { host, metadata, reaches }: ArrivalParts,
  moving: ReadonlySet<GroupId>,
): ClusterRequest[] {
  const { state } = metadata;
  const { roster } = state;
  const leads = (group: Group): boolean => group.decidingTerm !== undefined;
  const movingHere = moving.size === 0 ? [] : host.all.filter((group) => moving.has(group.id));
  const arrivals = movingHere.filter(leads).flatMap(arrivalOf);
  const requests: ClusterRequest[] = arrivals.length > 0 ? [{ case: 'arrive', value: { arrivals } }] : [];
  const isUntidy = (): boolean =>
    nextLevel(metadata) !== undefined ||
    emptyLeavers(state).length > 0 ||
    rosterWith(roster, roster.nodes, reaches).epoch !== roster.epoch;

  return leads(metadata.group) && metadata.group.membership.arrival && isUntidy()
    ? [...requests, { case: 'tidyRoster', value: roster.epoch }]
    : requests;
}

function arrivalOf({ id, membership }: Group): MessageInitShape<typeof ArrivalSchema>[] {
  const { arrival } = membership;

  return arrival ? [{ group: BigInt(id), epoch: membership.wanted().epoch, floor: endToWire(arrival) }] : [];
}
