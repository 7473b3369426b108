// How a call of a backup or a restore reaches its partition: by the topic's id, on metadata that is current.

import { TowpathError } from '../../base/error.js';
import { retry } from '../../base/retry.js';
import type { Clock } from '../../env/clock.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';

export interface BackupParts {
  readonly clock: Clock;
  readonly metadata: Metadata;
  readonly routes: Routes;
  readonly calls: PeerCalls;
}

/** A node that is cut off refuses, so that the client turns to another. */
export async function requireCurrent(metadata: Metadata, signal: AbortSignal): Promise<void> {
  if ((await metadata.refresh(signal)).isStale) {
    throw metadata.group.notLeading();
  }
}

/** Repeats the attempt through a failover. The metadata must have been current during the call. */
export function atPartition<T>(
  { clock, metadata }: BackupParts,
  { topicId, partition }: { readonly topicId: number; readonly partition: number },
  signal: AbortSignal,
  attempt: (target: Target) => Promise<T>,
): Promise<T> {
  async function lookUpAndAttempt(): Promise<T> {
    const topic = metadata.state.topicsById.get(topicId);

    if (topic === undefined) {
      throw new TowpathError('TOPIC_NOT_FOUND', `No topic has the id ${topicId}. It may have been deleted.`);
    }

    return attempt(targetOf(topic, partition));
  }

  return retry(clock, signal, lookUpAndAttempt, () => !metadata.group.isStale);
}
