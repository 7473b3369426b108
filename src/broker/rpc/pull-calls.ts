// The Pull, Ack and Nack calls: a subscription for callers that keep no stream open. They pass the checks that a member does.

import { MemberCheck } from '../../access/member-check.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import type { NodeId } from '../../base/ids.js';
import { RangeSet } from '../../base/range-set.js';
import type { ReadClaim } from '../../base/read-budget.js';
import { retry } from '../../base/retry.js';
import { Limiter } from '../../base/scheduling.js';
import { SECOND_MS } from '../../base/units.js';
import { onAbort, throwIfAborted, withTimeout } from '../../base/wait.js';
import type { RawPulledDelivery } from '../../gen/towpath/internal/v1/raw_pb.js';
import { Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import type { AckRequest, PullRequest } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import { bytesOfBatches, weightOfBatches } from '../../record/select.js';
import { parseReceipt, type Receipt } from '../../subscription/lease/receipt.js';
import { checkDelay, type RecordOutcome } from '../../subscription/window/outcome.js';
import { MAX_DELIVERY_BYTES } from '../../subscription/window/window.js';
import { CallRates } from './call-rates.js';
import { MAX_FETCH_WAIT_MS } from './fetch.js';
import type { Context, Handlers } from './handler.js';
import { Puller } from './puller.js';
import type { Services } from './services.js';

/** In one pull, ack or nack. */
const MAX_MESSAGES = 1000;
const LEASES_AT_ONCE = 32;

/** A pull that does not wait still goes on for this long while the nodes say that they have more to look through. */
const MAX_SEARCH_MS = SECOND_MS;
const GIVE_BACK_TIMEOUT_MS = 5 * SECOND_MS;

/** A wait ends this long before its call would, with no messages rather than an error. */
const DEADLINE_MARGIN_MS = 100;

type Parts = Pick<
  Services,
  'clock' | 'random' | 'metadata' | 'calls' | 'everyNode' | 'readBudget' | 'meters' | 'subscriptions'
>;

interface Admitted {
  readonly subscription: SubscriptionInfo;
  readonly check: MemberCheck;
}

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', message);
}

export class PullCalls {
  private readonly puller: Puller;
  private readonly rates: CallRates;

  constructor(private readonly parts: Parts) {
    this.puller = new Puller(parts, parts.metadata, parts.calls, parts.everyNode);
    this.rates = new CallRates(parts.clock);
  }

  get handlers(): Handlers<'pull' | 'ack' | 'nack'> {
    return {
      pull: async (request, context) => ({ deliveries: await this.pull(request, context) }),
      ack: (request, context) => this.settle(request, { disposition: Disposition.ACKED }, context),
      nack: ({ error, delayMs, untried, ...request }, context) =>
        this.settle(
          request,
          { disposition: untried ? Disposition.RELEASED : Disposition.FAILED, error, delayMs },
          context,
        ),
    };
  }

  private async pull(request: PullRequest, context: Context): Promise<RawPulledDelivery[]> {
    const { clock, metadata } = this.parts;
    const { max = 1, waitMs } = request;
    const { caller, signal, deadlineMs } = context;

    if (max < 1 || max > MAX_MESSAGES || waitMs > MAX_FETCH_WAIT_MS) {
      throw invalid(
        `A pull takes a max from 1 to ${MAX_MESSAGES}, and a waitMs of at most ${MAX_FETCH_WAIT_MS}.`,
      );
    }

    const admitted = await this.admit(request, context);

    await this.rates.untilMayRead(context);

    const startMs = clock.monotonicMs();
    const leftOf = (durationMs: number): number =>
      Math.floor(Math.min(startMs + durationMs, deadlineMs - DEADLINE_MARGIN_MS) - clock.monotonicMs());
    const take = (): Promise<RawPulledDelivery[]> =>
      this.take(admitted, max, () => leftOf(MAX_SEARCH_MS) > 0, context);
    let deliveries = await take();

    while (deliveries.length === 0 && leftOf(waitMs) > 0) {
      const subscription = metadata.state.latestOfSubscription(admitted.subscription);

      if (metadata.group.isStale) {
        throw metadata.group.notLeading();
      }

      caller.readmit();
      admitted.check.checkSubscription(subscription);
      deliveries = (await this.puller.whenReady(subscription, leftOf(waitMs), signal, take)) ?? [];
    }

    return deliveries;
  }

  private async take(
    admitted: Admitted,
    maxRecords: number,
    mayGoOn: () => boolean,
    context: Context,
  ): Promise<RawPulledDelivery[]> {
    const { subscription } = admitted;
    const { caller, signal, answered } = context;
    const claim = this.parts.readBudget.claim(caller.account.readRate.fit(MAX_DELIVERY_BYTES));
    const stopListening = onAbort(answered, claim.release);

    do {
      const ready = await this.puller.probe(subscription, signal);

      if (ready.length === 0) {
        break;
      }

      const deliveries = await this.leaseWithin(claim, subscription, { ready, maxRecords }, signal);

      if (deliveries.length > 0) {
        return this.handOver(admitted, deliveries, context);
      }
    } while (mayGoOn());

    stopListening();
    claim.release();

    return [];
  }

  /** A record that the node has no room for is given back, and it resolves with nothing once there is room. */
  private async leaseWithin(
    claim: ReadClaim,
    subscription: SubscriptionInfo,
    { ready, maxRecords }: { readonly ready: readonly NodeId[]; readonly maxRecords: number },
    signal: AbortSignal,
  ): Promise<RawPulledDelivery[]> {
    const deliveries = await this.puller.lease(
      subscription,
      ready,
      { maxRecords, maxBytes: claim.maxBytes },
      signal,
    );
    const batches = deliveries.flatMap((delivery) => delivery.batches);
    const room = claim.admit(bytesOfBatches(batches), signal);

    // The wait is returned and not awaited, since this frame would keep the record in memory meanwhile.
    if (room !== undefined) {
      return Promise.all([room, this.giveBack(subscription, deliveries)]).then(() => []);
    }

    claim.resize(weightOfBatches(batches));

    return deliveries;
  }

  /** What the caller cannot be given, since it has left or lost a grant, goes back. */
  private handOver(
    { subscription, check }: Admitted,
    deliveries: RawPulledDelivery[],
    { caller, signal }: Context,
  ): RawPulledDelivery[] {
    const batches = deliveries.flatMap((delivery) => delivery.batches);

    try {
      throwIfAborted(signal);
      caller.readmit();
      check.checkDelivery(batches);
    } catch (error) {
      void this.giveBack(subscription, deliveries);
      throw error;
    }

    this.parts.meters.noteSent(batches, subscription.id);
    caller.account.readRate.charge(bytesOfBatches(batches));

    return deliveries;
  }

  /** Uncharged. It never rejects, since the deadline takes back what it cannot. */
  private giveBack(
    subscription: SubscriptionInfo,
    deliveries: readonly RawPulledDelivery[],
  ): Promise<unknown> {
    const receipts = deliveries.flatMap((delivery) => delivery.receipts);

    return withTimeout(this.parts.clock, GIVE_BACK_TIMEOUT_MS, [], (signal) =>
      this.report(subscription, receipts, { disposition: Disposition.RELEASED }, signal),
    ).catch(() => {});
  }

  private async settle(
    request: Omit<AckRequest, '$typeName'>,
    outcome: RecordOutcome,
    context: Context,
  ): Promise<void> {
    if (request.receipts.length > MAX_MESSAGES) {
      throw invalid(`A call can have at most ${MAX_MESSAGES} receipts. Send fewer at a time.`);
    }

    checkDelay(new RangeSet(), outcome);

    const { subscription } = await this.admit(request, context);
    const refusedRecords = await this.report(subscription, request.receipts, outcome, context.signal);

    if (refusedRecords.length > 0) {
      throw new TowpathError(
        'DELIVERY_RECALLED',
        `${refusedRecords.length} of ${request.receipts.length} receipts no longer hold: they were used before, their deadline ` +
          'has passed, or there was a failover or a seek. The others count. What is not settled is delivered again.',
        { refusedRecords },
      );
    }
  }

  /** Resolves, once all is committed, with the places of the receipts that came too late. */
  private async report(
    subscription: SubscriptionInfo,
    texts: readonly string[],
    outcome: RecordOutcome,
    signal: AbortSignal,
  ): Promise<number[]> {
    const { clock, metadata, subscriptions } = this.parts;
    const receipts = receiptsOf(subscription, texts);
    const sources = new Set(metadata.state.sourcesOf(subscription));
    const turns = new Limiter(LEASES_AT_ONCE);
    const recalled = new Set(receipts.filter(({ group }) => !sources.has(group)));
    const byLease = new Map<string, Receipt[]>();

    for (const receipt of receipts.filter((each) => !recalled.has(each))) {
      const key = `${receipt.group} ${receipt.leaseId}`;

      byLease
        .set(key, byLease.get(key) ?? [])
        .get(key)
        ?.push(receipt);
    }

    async function reportTogether(together: readonly Receipt[]): Promise<void> {
      const { subscriptionId, group, leaseId } = together[0] as Receipt;
      const request = { ...outcome, leaseId, offsets: together.map(({ offset }) => BigInt(offset)) };
      const { recalledOffsets } = await retry(clock, signal, () =>
        subscriptions.atWindow(subscriptionId, group, (calls, window) =>
          calls.settleLease({ ...request, window }, signal),
        ),
      );
      const late = new Set(recalledOffsets.map(Number));

      together.filter(({ offset }) => late.has(offset)).forEach((receipt) => recalled.add(receipt));
    }

    await Promise.all([...byLease.values()].map((together) => turns.run(() => reportTogether(together))));

    return receipts.flatMap((receipt, place) => (recalled.has(receipt) ? place : []));
  }

  private async admit(
    { topic, subscription: name }: Pick<PullRequest, 'topic' | 'subscription'>,
    { caller, signal }: Context,
  ): Promise<Admitted> {
    const { metadata } = this.parts;
    const { subscription, isStale } = await metadata.subscription({ topic, name }, signal);
    const check = new MemberCheck(caller.permits, caller.permit);

    if (isStale) {
      throw metadata.group.notLeading();
    }

    check.checkSubscription(subscription);

    if (subscription.type !== DeliveryType.PULL) {
      throw invalid(`Subscription ${quote(name)} is pushed by the broker. Create another to pull from.`);
    }

    if (!subscription.settings.durable) {
      throw invalid(
        `Subscription ${quote(name)} lasts only while it has members. Create a durable one to pull from.`,
      );
    }

    await metadata.requireLevel(FeatureLevel.two, 'A pull', signal);

    return { subscription, check };
  }
}

function receiptsOf({ id, name }: SubscriptionInfo, texts: readonly string[]): Receipt[] {
  return texts.map((text) => {
    const receipt = parseReceipt(text);

    if (receipt?.subscriptionId !== id) {
      throw invalid(
        `${quote(text)} is not a receipt of subscription ${quote(name)}. Send each as a pull gave it. None was settled.`,
      );
    }

    return receipt;
  });
}
