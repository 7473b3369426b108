// Calls about one partition that a node makes on its own account. Each is one attempt, and all but a paced read end by
// themselves.

import { TowpathError } from '../base/error.js';
import { type GroupId, groupIdOf, type NodeId, partitionOf, topicIdOf } from '../base/ids.js';
import { GROUPS_TOPIC } from '../base/topic-name.js';
import { SECOND_MS } from '../base/units.js';
import { abortable, throwIfAborted, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { MetadataState } from '../metadata/state.js';
import type { ReplicaPeers } from '../partition/replica.js';
import type { CallName, PeerCalls, RequestInitOf, ResponseOf } from '../peer/calls.js';
import { partitionForKey } from '../record/partitioner.js';
import type { Routes } from './routes.js';
import { type Target, targetOf } from './target.js';

const TIMEOUT_MS = 5 * SECOND_MS;

type Request<Name extends CallName> = Omit<RequestInitOf<Name>, '$typeName' | 'group'>;

function alone(): Promise<never> {
  return Promise.reject(new TowpathError('UNAVAILABLE', 'The node is being recovered, and makes no calls.'));
}

/** For replicas that are opened while the node is not running. */
export const NO_PEERS: ReplicaPeers = {
  readAttachment: alone,
  compactedOn: alone,
  claimKeys: alone,
  findKeys: alone,
  joinTransaction: alone,
  findOutcome: alone,
};

export class PartitionCalls {
  constructor(
    private readonly clock: Clock,
    private readonly nodeId: NodeId,
    private readonly state: MetadataState,
    private readonly routes: Routes,
    private readonly calls: PeerCalls,
  ) {}

  async onLeader<Name extends CallName>(
    group: GroupId,
    name: Name,
    request: Request<Name>,
    signal?: AbortSignal,
  ): Promise<ResponseOf<Name>> {
    return this.routes.onLeader(this.targetOf(group), (node) => this.on(node, group, name, request, signal));
  }

  async onAnyReplica<Name extends CallName>(
    group: GroupId,
    name: Name,
    request: Request<Name>,
    signal: AbortSignal,
  ): Promise<ResponseOf<Name>> {
    return this.routes.onAnyReplica(this.targetOf(group), (node) =>
      this.on(node, group, name, request, signal),
    );
  }

  /** What a replica here asks of the rest of the cluster. */
  peersOf(group: GroupId): ReplicaPeers {
    const sibling = (partition: number): GroupId => groupIdOf(topicIdOf(group), partition);

    return {
      readAttachment: async (node, id, index, signal) => {
        const request = { group: BigInt(group), node: this.nodeId, id: BigInt(id), index: BigInt(index) };

        return (await abortable(this.calls.call(node, 'readAttachment', request, signal), signal)).entries;
      },
      compactedOn: async (node) => Number((await this.on(node, group, 'compact', {})).offset),
      claimKeys: async (keys) =>
        (await this.onLeader(sibling(0), 'claimKeys', { keys: [...keys], partition: partitionOf(group) }))
          .taken,
      findKeys: async (partition, keys) =>
        (await this.onLeader(sibling(partition), 'findKeys', { keys: [...keys] })).taken,
      joinTransaction: async (producerId, claim, endedSerial) =>
        (
          await this.onLeader(this.coordinatorOf(claim.transactionalId), 'joinTransaction', {
            claim,
            producerId,
            partition: BigInt(group),
            endedSerial,
          })
        ).serial,
      findOutcome: async (opening) =>
        (await this.onLeader(this.coordinatorOf(opening.transactionalId), 'findOutcome', { opening })).phase,
    };
  }

  private on<Name extends CallName>(
    node: NodeId,
    group: GroupId,
    name: Name,
    request: Request<Name>,
    signal?: AbortSignal,
  ): Promise<ResponseOf<Name>> {
    const whole = { ...request, group: BigInt(group) } as unknown as RequestInitOf<Name>;

    return withTimeout(this.clock, TIMEOUT_MS, [signal], (limit) =>
      abortable(this.calls.call(node, name, whole, limit), limit).catch((error: unknown) => {
        throwIfAborted(signal);

        throw limit.aborted
          ? new TowpathError('BUSY', `Node ${node} is slow to answer. Check its disk.`, {
              outcome: 'unknown',
            })
          : error;
      }),
    );
  }

  private coordinatorOf(transactionalId: string): GroupId {
    const topic = this.state.topicsByName.get(GROUPS_TOPIC);

    if (topic === undefined) {
      throw new TowpathError(
        'UNAVAILABLE',
        'No coordinator of transactions is known yet. Call InitTransactions first.',
      );
    }

    return groupIdOf(topic.id, partitionForKey(transactionalId, topic.placements.length));
  }

  private targetOf(group: GroupId): Target {
    const topic = this.state.topicsById.get(topicIdOf(group));

    if (topic?.placements[partitionOf(group)] === undefined) {
      throw this.state.isDeleted(topicIdOf(group))
        ? new TowpathError('TOPIC_NOT_FOUND', 'The topic has just been deleted.')
        : new TowpathError(
            'UNAVAILABLE',
            `Node ${this.nodeId} has not yet heard of a new partition. Try again.`,
          );
    }

    return targetOf(topic, partitionOf(group));
  }
}
