// What a member of a subscription may be given. The subscription reads as its creator, so a member must be allowed
// all that the creator is: otherwise joining would be a way round its own grants.

import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { filterTagsOf, type SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import { findRecords } from '../record/select.js';
import { type Permit, refuse } from './permit.js';
import type { Permits } from './permits.js';

export class MemberCheck {
  /** All that the last verdict rested on. */
  private basis = '';

  constructor(
    private readonly permits: Permits,
    private readonly member: Permit,
  ) {}

  /** Throws unless the member may be in the group. It is cheap while nothing has changed. */
  checkSubscription(subscription: SubscriptionInfo): void {
    const { permits, member } = this;
    const { topic: root, settings, stored } = subscription;
    const basis = [permits.state.topicsVersion, stored.creatorId, settings.scope, settings.filterTag].join();

    if (basis === this.basis) {
      return;
    }

    const topics = permits.state.topicsIn(root, settings.scope).map(({ name }) => name);
    const delivered = topics.filter((name) => permits.whyBlocked(subscription, name) === undefined);

    refuse(permits.whyNotUse(member, subscription));
    [root, ...delivered].forEach((name) => refuse(member.whyNotRead(name, filterTagsOf(settings))));

    // A member would otherwise wait for ever, and not be told why.
    refuse(delivered.length === 0 ? permits.whyBlocked(subscription, root) : undefined);
    this.basis = basis;
  }

  /** A redriven letter, or a delivery that crossed a change, need not fit the subscription as it is now. */
  checkDelivery(batches: readonly Pick<RawDeliveredBatch, 'topic' | 'batch'>[]): void {
    const { member } = this;

    for (const { topic, batch } of batches) {
      const [barred] = member.mayReadAll(topic)
        ? []
        : findRecords(batch, (record) => member.whyNotReadRecord(topic, record) !== undefined, 1);

      refuse(barred && member.whyNotReadRecord(topic, barred.record));
    }
  }
}
