// The subscriptions of the cluster's metadata, and the ways to find some without looking at all.

import { PrefixMap } from '../../base/prefix-map.js';
import { namesAbove, ROOT } from '../../base/topic-name.js';
import { deadLetterTopicName, type SubscriptionInfo, subscriptionKey } from './subscription-info.js';

/** Begins as a subscription's key does, but with the topic that it forwards to. */
function forwardingKey({ id, settings }: SubscriptionInfo): string {
  return `${settings.toTopic} ${id}`;
}

function countOf({ stored }: SubscriptionInfo): number {
  return stored.members.length + stored.assignments.length;
}

export class SubscriptionTable {
  readonly byId = new Map<number, SubscriptionInfo>();
  readonly byKey = new PrefixMap<SubscriptionInfo>();
  readonly forwarding = new PrefixMap<SubscriptionInfo>();
  memberAndAssignmentCount = 0;

  private readonly byDeadLetterTopic = new Map<string, SubscriptionInfo>();

  put(subscription: SubscriptionInfo): void {
    const before = this.byId.get(subscription.id);

    if (before !== undefined) {
      this.memberAndAssignmentCount -= countOf(before);
      this.forwarding.delete(forwardingKey(before));
    }

    this.memberAndAssignmentCount += countOf(subscription);
    this.byId.set(subscription.id, subscription);
    this.byKey.set(subscriptionKey(subscription), subscription);
    this.byDeadLetterTopic.set(deadLetterTopicName(subscription.id), subscription);

    if (subscription.settings.toTopic !== '') {
      this.forwarding.set(forwardingKey(subscription), subscription);
    }
  }

  delete(subscription: SubscriptionInfo): void {
    this.memberAndAssignmentCount -= countOf(subscription);
    this.byId.delete(subscription.id);
    this.byKey.delete(subscriptionKey(subscription));
    this.byDeadLetterTopic.delete(deadLetterTopicName(subscription.id));
    this.forwarding.delete(forwardingKey(subscription));
  }

  /** Those that were made on this topic. */
  on(topic: string): SubscriptionInfo[] {
    return this.byKey.startingWith(`${topic} `);
  }

  atOrBelow(topic: string): SubscriptionInfo[] {
    return [...this.on(topic), ...this.byKey.startingWith(`${topic}.`)];
  }

  /** Those that may read from, or write to, the part of the tree at and below a name. */
  touching(name: string): SubscriptionInfo[] {
    if (name === ROOT) {
      return [...this.byId.values()];
    }

    return [
      ...[...namesAbove([name])].map((above) => this.on(above)),
      this.atOrBelow(name),
      this.forwarding.startingWith(`${name} `),
      this.forwarding.startingWith(`${name}.`),
      this.byDeadLetterTopic.get(name) ?? [],
    ].flat();
  }
}
