// How a call of a backup or a restore reaches its partition: by the topic's id, on metadata that is current.

import { TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { retry } from '../../base/retry.js';
import type { Clock } from '../../env/clock.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';

export interface Place {
  readonly topicId: number;
  readonly partition: number;
}

type PartitionCall<T> = (node: NodeId, target: Target) => Promise<T>;

/** A node that is cut off refuses, so that the client turns to another. */
export async function requireCurrent(metadata: Metadata, signal: AbortSignal): Promise<void> {
  if ((await metadata.refresh(signal)).isStale) {
    throw metadata.group.notLeading();
  }
}

/** Each method repeats its call through a failover. The metadata must have been current during the client's call. */
export class BackupRoute {
  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly routes: Routes,
  ) {}

  onLeader<T>(place: Place, signal: AbortSignal, call: PartitionCall<T>): Promise<T> {
    return this.retry(place, signal, (target) => this.routes.onLeader(target, (node) => call(node, target)));
  }

  onAnyReplica<T>(place: Place, signal: AbortSignal, call: PartitionCall<T>): Promise<T> {
    return this.retry(place, signal, (target) =>
      this.routes.onAnyReplica(target, (node) => call(node, target)),
    );
  }

  private retry<T>(
    { topicId, partition }: Place,
    signal: AbortSignal,
    attempt: (target: Target) => Promise<T>,
  ): Promise<T> {
    const { clock, metadata } = this;

    async function lookUpAndAttempt(): Promise<T> {
      const topic = metadata.state.topicsById.get(topicId);

      if (topic === undefined) {
        throw new TowpathError(
          'TOPIC_NOT_FOUND',
          `No topic has the id ${topicId}. It may have been deleted.`,
        );
      }

      return attempt(targetOf(topic, partition));
    }

    return retry(clock, signal, lookUpAndAttempt, () => !metadata.group.isStale);
  }
}
