// Answers a request that asks one thing of each of several partitions' leaders.

import { throwIfAborted } from '../base/wait.js';
import type { Replica } from '../partition/replica.js';
import type { Context, Parts } from './api.js';
import { Failure } from './errors.js';
import { findTopics, ledReplica, type Need, withTopics } from './topics.js';

interface AskedPartition {
  readonly index: number;
  readonly currentLeaderEpoch?: number;
}

/** The committed offsets that can be read. */
export interface Bounds {
  readonly startOffset: number;
  readonly endOffset: number;
}

/** The work begins once a majority has confirmed the leader, so that it sees all that was acknowledged before. */
export async function askEachLeader<Asked extends AskedPartition, Answer extends object>(
  parts: Pick<Parts, 'metadata' | 'replicas'>,
  context: Context,
  {
    topics,
    need,
  }: { topics: readonly { readonly name: string; readonly partitions: readonly Asked[] }[]; need: Need },
  work: (replica: Replica, asked: Asked, bounds: Bounds) => Promise<Answer | Failure>,
): Promise<{ name: string; partitions: ({ index: number } & (Answer | { errorCode: number }))[] }[]> {
  const { signal } = context.client;
  const found = await findTopics(parts.metadata, context, topics, need);

  async function ask(replica: Replica, asked: Asked): Promise<Answer | Failure> {
    try {
      const { offset: startOffset, endOffset, isStale } = await replica.reader.seek({ at: 'start' }, signal);

      return isStale
        ? new Failure('NOT_LEADER_OR_FOLLOWER')
        : await work(replica, asked, { startOffset, endOffset });
    } catch (error) {
      throwIfAborted(signal);

      return Failure.of(error);
    }
  }

  return Promise.all(
    withTopics(topics, found).map(async ([{ name, partitions }, topic]) => ({
      name,
      partitions: await Promise.all(
        partitions.map(async (asked) => {
          const replica = ledReplica(parts, topic, asked.index, asked.currentLeaderEpoch);
          const answer = replica instanceof Failure ? replica : await ask(replica, asked);

          return {
            index: asked.index,
            ...(answer instanceof Failure ? { errorCode: answer.errorCode } : answer),
          };
        }),
      ),
    })),
  );
}
