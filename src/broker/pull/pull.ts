// One pull: it looks for messages and waits for them, within the node's budget for reads and its caller's grants.

import type { MemberCheck } from '../../access/member-check.js';
import { quote, TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import type { ReadClaim } from '../../base/read-budget.js';
import { SECOND_MS } from '../../base/units.js';
import { onAbort, throwIfAborted } from '../../base/wait.js';
import type { RawPulledDelivery } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import { bytesOfBatches, weightOfBatches } from '../../record/select.js';
import { MAX_DELIVERY_BYTES } from '../../subscription/window/window.js';
import type { Context } from '../rpc/handler.js';
import type { Services } from '../rpc/services.js';
import type { Finder } from './finder.js';
import type { Settler } from './settler.js';

/**
 * However short its wait, a pull goes on for this long before it says that there is nothing, while a partition has no
 * leader or has more to look through.
 */
const MAX_SEARCH_MS = 5 * SECOND_MS;

/** A wait ends this long before its call would, with no messages rather than an error. */
const DEADLINE_MARGIN_MS = 100;

interface PullParts extends Pick<Services, 'clock' | 'metadata' | 'readBudget' | 'meters'> {
  readonly finder: Finder;
  readonly settler: Settler;
}

export interface Admitted {
  readonly subscription: SubscriptionInfo;
  readonly check: MemberCheck;
}

export class Pull {
  private readonly startMs: number;

  /** Whether the leader of every partition answered the last probe. */
  private isWhole = true;

  constructor(
    private readonly parts: PullParts,
    private readonly admitted: Admitted,
    private readonly maxRecords: number,
    private readonly context: Context,
  ) {
    this.startMs = parts.clock.monotonicMs();
  }

  async run(waitMs: number): Promise<RawPulledDelivery[]> {
    const leftMs = (): number => this.leftOf(this.isWhole ? waitMs : Math.max(waitMs, MAX_SEARCH_MS));
    let deliveries = await this.take();

    while (deliveries.length === 0 && leftMs() > 0) {
      const taken = await this.parts.finder.whenReady(this.readmit(), leftMs(), this.context.signal, () =>
        this.take(),
      );

      deliveries = taken ?? (this.isWhole && leftMs() > 0 ? [] : await this.take());
    }

    // A script that pulls until there is nothing must not take this for the end.
    if (deliveries.length === 0 && !this.isWhole) {
      throw new TowpathError(
        'NO_LEADER',
        `A partition of subscription ${quote(this.admitted.subscription.name)} has no leader that answers, and the others ` +
          'have nothing to deliver. Try again, and check the cluster with "towpath cluster health".',
      );
    }

    return deliveries;
  }

  private leftOf(durationMs: number): number {
    const endMs = Math.min(this.startMs + durationMs, this.context.deadlineMs - DEADLINE_MARGIN_MS);

    return Math.floor(endMs - this.parts.clock.monotonicMs());
  }

  /** Throws unless the caller may still pull. Returns the subscription as it is now. */
  private readmit(): SubscriptionInfo {
    const { state, group } = this.parts.metadata;
    const subscription = state.latestOfSubscription(this.admitted.subscription);

    if (group.isStale) {
      throw group.notLeading();
    }

    this.context.caller.readmit();
    this.admitted.check.checkSubscription(subscription);

    return subscription;
  }

  private async take(): Promise<RawPulledDelivery[]> {
    const { finder, readBudget } = this.parts;
    const { caller, signal, answered } = this.context;

    do {
      const { ready, isWhole } = await finder.probe(this.readmit(), signal);

      this.isWhole = isWhole;

      if (ready.length === 0) {
        break;
      }

      const claim = readBudget.claim(caller.account.readRate.fit(MAX_DELIVERY_BYTES));
      const stopListening = onAbort(answered, claim.release);
      const deliveries = await this.leaseWithin(claim, ready);

      if (deliveries.length > 0) {
        return this.handOver(deliveries);
      }

      stopListening();
      claim.release();
    } while (this.leftOf(MAX_SEARCH_MS) > 0);

    return [];
  }

  /** A record that the node has no room for is given back, and taken again when it has. */
  private async leaseWithin(claim: ReadClaim, ready: readonly NodeId[]): Promise<RawPulledDelivery[]> {
    const { finder, settler } = this.parts;
    const { subscription } = this.admitted;
    const { signal } = this.context;
    const deliveries = await finder.lease(
      subscription,
      ready,
      { maxRecords: this.maxRecords, maxBytes: claim.maxBytes },
      signal,
    );
    const batches = deliveries.flatMap((delivery) => delivery.batches);
    const room = claim.admit(bytesOfBatches(batches), signal);

    // The wait is returned and not awaited, since this frame would keep the record in memory meanwhile.
    if (room !== undefined) {
      return Promise.all([room, settler.giveBack(subscription, deliveries)]).then(() =>
        this.leaseWithin(claim, ready),
      );
    }

    claim.resize(weightOfBatches(batches));

    return deliveries;
  }

  /** What the caller cannot be given, since it has left or lost a grant, goes back. */
  private handOver(deliveries: RawPulledDelivery[]): RawPulledDelivery[] {
    const { subscription, check } = this.admitted;
    const { caller, signal } = this.context;
    const batches = deliveries.flatMap((delivery) => delivery.batches);

    try {
      throwIfAborted(signal);
      this.readmit();
      check.checkDelivery(batches);
    } catch (error) {
      void this.parts.settler.giveBack(subscription, deliveries);
      throw error;
    }

    this.parts.meters.noteSent(batches, subscription.id);
    caller.account.readRate.charge(bytesOfBatches(batches));

    return deliveries;
  }
}
