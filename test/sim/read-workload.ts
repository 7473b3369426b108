// Readers: some follow a partition through the faults, and fresh ones read from somewhere to its end.

import type { TowpathError } from '../../src/base/error.js';
import type { Client } from '../../src/client/client.js';
import type { ReadFacts } from '../checker/history.js';
import type { SimTopic, TopicWorkload, WorkloadParts } from './topic-workload.js';

const FOLLOWER_COUNT = 2;

export class ReadWorkload {
  private readonly stopped = new AbortController();

  constructor(
    private readonly parts: WorkloadParts,
    private readonly topics: TopicWorkload,
    private readonly clients: readonly Client[],
  ) {}

  /** Resolves once the readers have ended, after `stop`. */
  async run(): Promise<void> {
    const followers = Array.from({ length: FOLLOWER_COUNT }, () => this.keepReading(false, 500));

    await Promise.all([...followers, this.keepReading(true, 5000)]);
  }

  stop(): void {
    this.stopped.abort();
  }

  /** Resolves with whether the read reached its end, and was not stale. */
  async read(
    topic: SimTopic,
    partition: number,
    from: ReadFacts['from'],
    stopAtEnd: boolean,
    signal?: AbortSignal,
  ): Promise<boolean> {
    const { cluster, random, history, trace } = this.parts;
    const reader = `reader-${history.sessions.length}`;
    const openedMs = cluster.clock.monotonicMs();
    const session = history.openRead({ topic: topic.name, partition, reader, from });
    const batches = random
      .pick(this.clients)
      .read(topic.name, {
        partition,
        from: from === 'time' ? new Date(cluster.clock.wallMs() - random.below(10_000)) : from,
        stopAtEnd,
        signal,
        onStale: () => {
          history.markedStale(session);
          trace.count('read: stale', reader);
        },
      })
      .batches();

    trace.count(
      `read: ${stopAtEnd ? 'fresh' : 'following'}`,
      `${reader} ${topic.name} ${partition} from ${from}`,
    );

    try {
      for await (const { messages } of batches) {
        messages.forEach(({ offset, value }) => history.delivered(session, offset, String(value)));
        messages.forEach((message) => this.checkAppendTime(message));
        trace.note(`${reader} got ${messages[0].offset} to ${messages.at(-1).offset}`);
      }
    } catch (error) {
      if (!signal?.aborted) {
        this.judge(topic, partition, openedMs, trace.countError('read', error));
      }

      return false;
    }

    if (stopAtEnd) {
      history.reachedEnd(session);
    } else {
      trace.fail(`${reader} was following ${topic.name}, and ended with no error.`);
    }

    return !session.isStale;
  }

  private async keepReading(stopAtEnd: boolean, longestRestMs: number): Promise<void> {
    const { cluster, random, history } = this.parts;
    const { signal } = this.stopped;

    while (!signal.aborted) {
      const topic = this.topics.pick();
      const partition = random.below(topic.partitionCount);
      const seen = history.sessions.findLast(
        (session) => session.topic === topic.name && session.partition === partition,
      );
      const from = random.pick(['start', 'start', 'end', 'time', seen?.offsets.at(-1) ?? 'start'] as const);

      await this.read(topic, partition, from, stopAtEnd, signal);
      await cluster.sleep(random.below(longestRestMs));
    }
  }

  private checkAppendTime({ value, appendTime }): void {
    const { cluster, history, clocks, trace } = this.parts;
    const ageMs = cluster.clock.wallMs() - appendTime.getTime();
    const sentMs = history.sends.get(String(value))?.sentMs ?? 0;
    const earlyByMs = Math.floor(ageMs - (cluster.clock.monotonicMs() - sentMs)) - 1;

    const isWrong = (): boolean => earlyByMs > clocks.earlyByMs || -ageMs > clocks.lateByMs;

    // A node may have started since the clocks were last looked at.
    if (isWrong()) {
      clocks.look();
    }

    if (isWrong()) {
      trace.fail(`A record that was sent at ${sentMs} ms has an append time ${-earlyByMs} ms from then.`);
    }
  }

  private judge(
    topic: SimTopic,
    partition: number,
    openedMs: number,
    { reason, retryable, message }: TowpathError,
  ): void {
    const { damage, trace } = this.parts;
    const hasLoss = damage.hasLoss(topic.name);
    const isExplained = {
      TOPIC_NOT_FOUND: topic.isDeleted,
      OFFSET_REUSED: hasLoss,
      OFFSET_OUT_OF_RANGE: hasLoss || Math.min(topic.retentionMs, topic.retentionBytes) < Infinity,
      DATA_DAMAGED: damage.hasHarmedOnlyReplica(topic.name, openedMs, partition),
    }[reason];

    if (!retryable && !isExplained) {
      trace.fail(`A read of ${topic.name} failed with ${reason}: ${message}`);
    }
  }
}
