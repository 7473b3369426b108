// What this node has counted since it started: for each topic, for each subscription, and in all. It is paid by the
// batch, or by the push.

import { isReserved } from '../../base/topic-name.js';
import type { RawDeliveredBatch } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { MetadataState } from '../../metadata/state.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import { countRecords } from '../../record/select.js';
import type { DeliveryMeter, Pushed } from '../../subscription/delivery-tracer.js';

export const COUNTED = [
  'messagesIn',
  'bytesIn',
  'messagesOut',
  'bytesOut',
  'pushSuccesses',
  'pushFailures',
  'pushDelayMs',
  'deadLetters',
] as const;

export type Counts = Record<(typeof COUNTED)[number], number>;

export function noCounts(): Counts {
  return Object.fromEntries(COUNTED.map((name) => [name, 0])) as Counts;
}

function countsIn(table: Map<number, Counts>, id: number): Counts {
  const counts = table.get(id) ?? noCounts();

  table.set(id, counts);

  return counts;
}

export class Meters implements DeliveryMeter {
  /** Without the broker's own topics, where a dead letter would count as a second message. */
  readonly node = noCounts();

  /** By id. A topic's pushes and dead letters are those of the subscriptions that belong to it. */
  readonly topics = new Map<number, Counts>();
  readonly subscriptions = new Map<number, Counts>();

  constructor(private readonly state: MetadataState) {}

  noteAppend(topicId: number, messages: number, bytes: number): void {
    const topic = this.state.topicsById.get(topicId)?.name ?? '';

    for (const counts of [...this.nodeCountsOf(topic), countsIn(this.topics, topicId)]) {
      counts.messagesIn += messages;
      counts.bytesIn += bytes;
    }
  }

  noteSent(batches: readonly RawDeliveredBatch[], subscriptionId?: number): void {
    for (const { topic, batch, offsets } of batches) {
      this.noteOut(topic, subscriptionId, offsets.length || countRecords(batch), batch.length);
    }
  }

  notePushed(subscription: SubscriptionInfo, { topic, messages, bytes, delayMs }: Pushed): void {
    this.noteOut(topic, subscription.id, messages, bytes);

    for (const counts of this.countsOf(subscription.topic, subscription.id)) {
      counts.pushSuccesses += messages;
      counts.pushDelayMs += messages * delayMs;
    }
  }

  notePushFailure({ topic, id }: SubscriptionInfo): void {
    this.countsOf(topic, id).forEach((counts) => (counts.pushFailures += 1));
  }

  noteDeadLetters({ topic, id }: SubscriptionInfo, letters: number): void {
    this.countsOf(topic, id).forEach((counts) => (counts.deadLetters += letters));
  }

  /** Keeps the tables within the cluster's limits. */
  forgetDeleted(): void {
    const { state, topics, subscriptions } = this;

    topics.forEach((_, id) => state.isDeleted(id) && topics.delete(id));
    subscriptions.forEach((_, id) => state.isSubscriptionDeleted(id) && subscriptions.delete(id));
  }

  noteOut(topic: string, subscriptionId: number | undefined, messages: number, bytes: number): void {
    for (const counts of this.countsOf(topic, subscriptionId)) {
      counts.messagesOut += messages;
      counts.bytesOut += bytes;
    }
  }

  private nodeCountsOf(topic: string): Counts[] {
    return isReserved(topic) ? [] : [this.node];
  }

  private countsOf(topic: string, subscriptionId: number | undefined): Counts[] {
    const topicId = this.state.topicsByName.get(topic)?.id;

    return [
      ...this.nodeCountsOf(topic),
      ...(topicId === undefined ? [] : [countsIn(this.topics, topicId)]),
      ...(subscriptionId === undefined ? [] : [countsIn(this.subscriptions, subscriptionId)]),
    ];
  }
}
