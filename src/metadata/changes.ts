// What applying commands has touched, noted for each follower until it looks. See `followMetadata`.

import type { SubscriptionInfo } from './subscriptions/subscription-info.js';
import type { TopicInfo } from './topics/topic-tree.js';

/** Each thing named may have been made, changed or deleted. The state says which. */
export class Changes {
  /** Everything is named, and things may be gone that the state never had. */
  isWhole = false;

  /** By id, each as it last was. */
  readonly topics = new Map<number, TopicInfo>();

  /** The ids of those whose settings, partitions or rights may differ. A join or a leave does not count. */
  readonly subscriptions = new Set<number>();

  /** The ids of those whose standing, assignments or subscription's settings may differ. */
  readonly members = new Set<string>();

  get isEmpty(): boolean {
    return !this.isWhole && this.topics.size + this.subscriptions.size + this.members.size === 0;
  }

  addWithMembers({ id, stored }: SubscriptionInfo): void {
    this.subscriptions.add(id);
    stored.members.forEach((member) => this.members.add(member.id));
  }
}

/** Its follower takes the changes by putting new ones in their place. */
export interface Inbox {
  changes: Changes;
}
