// All that a history says about one partition, and which of its losses the promise allows.

import type { Excuse, FinalReplica, History, Miss, ReadSession, Send, TopicFacts } from './history.js';

/** Whether the acknowledgement promised that the write outlasts a failover. */
export function isPromised({ ending, acks, claim }: Send): boolean {
  return (
    ending === 'acknowledged' && (acks === -1 || claim?.holders === 'majority' || claim?.holders === 'all')
  );
}

export class PartitionStory {
  readonly name: string;
  readonly facts: TopicFacts;

  /** In the order of sending. Those at acks 0 have no place, and are not here. */
  readonly acknowledged: Send[] = [];
  readonly sessions: ReadSession[] = [];
  readonly replicas: FinalReplica[] = [];
  readonly excuses: Excuse[] = [];
  readonly misses: Miss[] = [];

  /** By offset: the record that a replica, a delivery or a promise showed to be there for good. */
  readonly log = new Map<number, Send>();

  /** The offset after the last in `log`. */
  endOffset = 0;
  private largestBytes = 0;

  constructor(
    history: History,
    readonly topic: string,
    readonly partition: number,
  ) {
    this.name = `${topic}/${partition}`;
    this.facts = history.topics.get(topic) ?? {};
  }

  place(offset: number, send: Send): void {
    this.log.set(offset, send);
    this.endOffset = Math.max(this.endOffset, offset + 1);
    this.largestBytes = Math.max(this.largestBytes, send.storedBytes);
  }

  /** For the loss of this record from this offset, whether it was acknowledged there or read there. */
  excuseFor(send: Send, offset = send.offset): Excuse | undefined {
    const isFlushed = offset === send.offset && send.claim?.flushed;

    return this.excuses.find(
      ({ records, onlyUnflushed }) =>
        !(onlyUnflushed && isFlushed) &&
        records.some((record) => record.offset === offset && record.value === send.value),
    );
  }

  /** Whether retention could by then have removed everything before this offset. Needs a complete `log`. */
  couldStartAt(startOffset: number, atMs: number): boolean {
    return startOffset === 0 || this.hasExpired(startOffset, atMs) || this.keepsEnough(startOffset, atMs);
  }

  /** A record expires only after all before it, so the newest record that is known to have gone decides. */
  private hasExpired(startOffset: number, atMs: number): boolean {
    const retentionMs = this.facts.retention?.ms;

    if (retentionMs === undefined) {
      return false;
    }

    for (let offset = Math.min(startOffset, this.endOffset) - 1; offset >= 0; offset -= 1) {
      const send = this.log.get(offset);

      // One that was sent later has the offset of a lost record, and says nothing of that one's age.
      if (send !== undefined && send.sentMs <= atMs) {
        return atMs - send.sentMs >= retentionMs;
      }
    }

    return true;
  }

  /** A record that nobody saw counts as the largest that anybody did. */
  private keepsEnough(startOffset: number, atMs: number): boolean {
    const retentionBytes = this.facts.retention?.bytes;

    if (retentionBytes === undefined) {
      return false;
    }

    let keptBytes = (this.facts.bookkeeping ?? [])
      .filter(
        ({ partition, offset, writtenMs }) =>
          partition === this.partition && offset >= startOffset && writtenMs <= atMs,
      )
      .reduce((total, { storedBytes }) => total + storedBytes, 0);

    for (let offset = startOffset; offset < this.endOffset && keptBytes < retentionBytes; offset += 1) {
      const send = this.log.get(offset);

      if (send === undefined || send.sentMs <= atMs) {
        keptBytes += send?.storedBytes ?? this.largestBytes;
      }
    }

    return keptBytes >= retentionBytes;
  }
}

export function partitionStories(history: History): PartitionStory[] {
  const topics = new Map<string, Map<number, PartitionStory>>();

  function storyOf({ topic, partition }: { topic: string; partition: number }): PartitionStory {
    const partitions = topics.get(topic) ?? new Map<number, PartitionStory>();
    let story = partitions.get(partition);

    if (story === undefined) {
      story = new PartitionStory(history, topic, partition);
      topics.set(topic, partitions.set(partition, story));
    }

    return story;
  }

  for (const send of history.sends.values()) {
    if (send.offset >= 0) {
      storyOf(send).acknowledged.push(send);
    }
  }

  history.sessions.forEach((session) => storyOf(session).sessions.push(session));
  history.replicas.forEach((replica) => storyOf(replica).replicas.push(replica));
  history.misses.forEach((miss) => storyOf(miss).misses.push(miss));
  history.excuses.forEach((excuse) => storyOf(excuse).excuses.push(excuse));

  return [...topics.values()].flatMap((partitions) => [...partitions.values()]);
}
