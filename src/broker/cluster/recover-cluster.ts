// Makes a stopped node's data directory a whole cluster of one, for when a majority is gone for good.
//
// The cluster gets a new id, so a node that was only thought dead can never mix its history with this one's.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { type NodeId, randomId, topicIdOf } from '../../base/ids.js';
import type { Env } from '../../env/env.js';
import {
  type MetadataSnapshot,
  PlacementSchema,
  StoredNodeSchema,
  StoredRosterSchema,
} from '../../gen/towpath/internal/v1/metadata_pb.js';
import { NodeState } from '../../gen/towpath/v1/cluster_pb.js';
import { foundersOf } from '../../metadata/cluster/placement.js';
import type { MetadataState } from '../../metadata/state.js';
import type { Configuration } from '../../raft/configuration.js';
import type { Group } from '../../replication/group.js';
import type { GroupHost } from '../../replication/host.js';
import { type Identity, readIdentity, writeIdentity } from '../../storage/identity.js';
import { type Foundations, openFoundations } from '../foundations.js';
import { NO_PEERS } from '../partition-calls.js';
import { Accounts } from '../../quota/accounts.js';
import { Meters } from '../monitor/meters.js';
import { DiskGuard } from '../replicas/disk-guard.js';
import { findReplicaFolders, folderOf, REPLICAS_FOLDER } from '../replicas/replica-folders.js';
import { Replicas } from '../replicas/replicas.js';
import { allTargets } from '../target.js';

/** Changes that this node never heard of may have used later ids and numbers, and partitions' logs may hold those. */
const LEAP = 10_000;

export interface RecoveredPartition {
  readonly topic: string;
  readonly partition: number;

  /**
   * `whole`: it was the only replica. `recent`: one of several, or unflushed at a power cut, so it may lack the latest records. `partial`: damaged,
   * or in the middle of a move. `none`: the partition begins again, empty.
   */
  readonly copy: 'whole' | 'recent' | 'partial' | 'none';
  readonly endOffset: number;

  /** 0 if it has never had a record. */
  readonly lastAppendTimeMs: number;
}

export interface Recovery {
  readonly nodeId: NodeId;
  readonly clusterId: string;
  readonly droppedNodes: readonly NodeId[];

  /** Whether the metadata was cut short by damage. Either way, it may lack the latest changes. */
  readonly metadataDamaged: boolean;
  readonly partitions: readonly RecoveredPartition[];

  /** The folders of partitions that the metadata here does not know. */
  readonly setAside: readonly string[];
}

/** If it is interrupted, no node starts on the directory until it has been run again. */
export async function recoverCluster(env: Env, signal: AbortSignal): Promise<Recovery> {
  const stored = await readIdentity(env.disk);

  if (stored === undefined || stored.founders.length === 0) {
    throw nothingToRecover();
  }

  const foundations = await openFoundations(env, { peerAddress: '' }, stored, signal);
  const recovery = await recover(env, foundations, signal).finally(() => foundations.host.close());

  await writeIdentity(env.disk, { ...stored, clusterId: recovery.clusterId, isRecovering: undefined });

  return recovery;
}

function nothingToRecover(): TowpathError {
  return new TowpathError(
    'CANNOT_START',
    'The data directory holds no cluster to go on from. Give that of another survivor, or restore a backup.',
  );
}

async function recover(env: Env, foundations: Foundations, signal: AbortSignal): Promise<Recovery> {
  const { identity, host, metadata } = foundations;
  const { state, group } = metadata;
  const { nodeId } = identity.current;
  const metadataDamaged = group.standing === 'incomplete';
  const epoch = Math.max(state.roster.epoch, group.membership.epoch) + LEAP;
  const newTerm = (): number =>
    metadata.termAfterLoss(host.votes.groups.map((id) => host.votes.get(id).term + LEAP));

  if (group.end.lastIndex === 0) {
    throw nothingToRecover();
  }

  await writeIdentity(env.disk, { ...identity.current, isRecovering: true });

  if (!host.votes.isComplete) {
    await host.restoreVotes(new Map());
  }

  await goOnAlone(host, group, newTerm(), { voters: [nodeId], learners: [], epoch }, signal);

  // Only now has all that is in its log been applied.
  if (state.clusterId === '') {
    throw nothingToRecover();
  }

  const term = newTerm();
  const before = allTargets(state);
  const droppedNodes = [...state.nodes.keys()].filter((node) => node !== nodeId);
  const { groups: folders } = await findReplicaFolders(env.disk);
  const unknown = folders.filter(
    (id) => state.placementOf(id) === undefined && !state.isDeleted(topicIdOf(id)),
  );
  const setAside = await setFoldersAside(env, host, unknown);
  const replicas = new Replicas(
    { ...env, clock: foundations.clock },
    identity.current,
    host,
    metadata,
    new Meters(state),
    new Accounts(env.clock, state),
    new DiskGuard(env, foundations.mesh, undefined),
    () => NO_PEERS,
  );
  const clusterId = randomId(env.random);

  // Now, since a replica that is alone clears itself by winning.
  const suspects = new Set(folders.filter((id) => host.votes.get(id).floor !== undefined));

  await metadata.found({ ...survivorsState(state, identity.current, epoch, term), clusterId }, signal);
  await replicas.load(signal);
  await replicas.startCreating(signal);

  const partitions = await Promise.all(
    before.map(async ({ topic, partition, group: id, placement }): Promise<RecoveredPartition> => {
      const replica = replicas.running(id);
      const isSound = placement.replicas.includes(nodeId) && replica.group.standing !== 'incomplete';
      const isOnlyOne = placement.replicas.length === 1 && placement.move === undefined && !suspects.has(id);

      await goOnAlone(host, replica.group, term, replica.group.membership.wanted(), signal);

      return {
        topic: topic.name,
        partition,
        copy: !folders.includes(id) ? 'none' : !isSound ? 'partial' : isOnlyOne ? 'whole' : 'recent',
        endOffset: replica.group.endOffset,
        lastAppendTimeMs: replica.lastAppendTimeMs,
      };
    }),
  );

  return { nodeId, clusterId, droppedNodes, metadataDamaged, partitions, setAside };
}

async function goOnAlone(
  host: GroupHost,
  group: Group,
  term: number,
  configuration: Configuration,
  signal: AbortSignal,
): Promise<void> {
  if (!(await host.fence(group, term)) || !group.step((raft) => raft.force(term, configuration))) {
    throw group.notLeading();
  }

  await group.until(() => group.decidingTerm !== undefined, signal);
}

/** Once their ids count as used, a node would take them for deleted. */
async function setFoldersAside({ disk }: Env, host: GroupHost, groups: readonly number[]): Promise<string[]> {
  const renamed = (group: number): string => `${folderOf(group)}.unclaimed`;

  for (const group of groups) {
    await disk.rename(folderOf(group), renamed(group));
    host.votes.forget(group);
  }

  await disk.syncDirectory(REPLICAS_FOLDER);

  return groups.map(renamed);
}

/** Topics keep their number of replicas, and get the copies back as nodes join. */
function survivorsState(
  state: MetadataState,
  { nodeId, directoryId }: Identity,
  epoch: number,
  term: number,
): MetadataSnapshot {
  const whole = state.whole();
  const own = { ...(state.nodes.get(nodeId) ?? create(StoredNodeSchema, { id: nodeId })), directoryId };
  const nodes = [{ ...own, state: NodeState.ACTIVE, isDead: false }];

  return {
    ...whole,
    roster: create(StoredRosterSchema, { nodes, voters: [nodeId], epoch }),
    nextTopicId: whole.nextTopicId + LEAP,
    nextSubscriptionId: whole.nextSubscriptionId + LEAP,
    nextPrincipalId: whole.nextPrincipalId + LEAP,
    topics: whole.topics.map((topic) => ({
      ...topic,
      revision: topic.revision + LEAP,
      placements: topic.placements.map((placement) =>
        create(PlacementSchema, {
          replicas: [nodeId],
          founders: foundersOf(placement),
          epoch: placement.epoch + LEAP,
          floor: { term: BigInt(term) },
        }),
      ),
    })),
    subscriptions: whole.subscriptions.map((subscription) => ({
      ...subscription,
      members: [],
      assignments: [],
      epoch: subscription.epoch + BigInt(LEAP),
      seekNumber: subscription.seekNumber + LEAP,
    })),
  };
}
