// Takes receipts to the leaders of their partitions.

import { quote, TowpathError } from '../../base/error.js';
import { retry } from '../../base/retry.js';
import { Limiter } from '../../base/scheduling.js';
import { SECOND_MS } from '../../base/units.js';
import { withTimeout } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { RawPulledDelivery } from '../../gen/towpath/internal/v1/raw_pb.js';
import { Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import { parseReceipt, type Receipt } from '../../subscription/lease/receipt.js';
import type { AtWindow } from '../../subscription/window-calls.js';
import type { RecordOutcome } from '../../subscription/window/outcome.js';

const LEASES_AT_ONCE = 32;
const GIVE_BACK_TIMEOUT_MS = 5 * SECOND_MS;

export class Settler {
  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly atWindow: AtWindow,
  ) {}

  /** Resolves, once all is committed, with the places of the receipts that came too late. */
  async settle(
    subscription: SubscriptionInfo,
    texts: readonly string[],
    outcome: RecordOutcome,
    signal: AbortSignal,
  ): Promise<number[]> {
    const receipts = texts.map((text) => receiptOf(subscription, text));
    const turns = new Limiter(LEASES_AT_ONCE);
    const reports = byLease(await this.inScope(subscription, receipts, signal)).map((together) =>
      turns.run(() => this.report(together, outcome, signal)),
    );
    const counted = new Set((await Promise.all(reports)).flat());

    return receipts.flatMap((receipt, place) => (counted.has(receipt) ? [] : place));
  }

  /** Uncharged. It never rejects, since the deadline takes back what it cannot. */
  giveBack(subscription: SubscriptionInfo, deliveries: readonly RawPulledDelivery[]): Promise<unknown> {
    const receipts = deliveries.flatMap((delivery) => delivery.receipts);

    return withTimeout(this.clock, GIVE_BACK_TIMEOUT_MS, [], (signal) =>
      this.settle(subscription, receipts, { disposition: Disposition.RELEASED }, signal),
    ).catch(() => {});
  }

  /** Those of partitions that the subscription delivers from. The node that served the pull may have known of a newer one. */
  private async inScope(
    subscription: SubscriptionInfo,
    receipts: readonly Receipt[],
    signal: AbortSignal,
  ): Promise<Receipt[]> {
    const { metadata } = this;
    const known = (): Receipt[] => {
      const sources = new Set(metadata.state.sourcesOf(metadata.state.latestOfSubscription(subscription)));

      return receipts.filter(({ group }) => sources.has(group));
    };
    const found = known();

    return found.length === receipts.length ? found : metadata.becomeCurrent(signal).then(known);
  }

  /** For receipts of one lease and one partition. Resolves with those that counted. */
  private async report(
    together: readonly Receipt[],
    outcome: RecordOutcome,
    signal: AbortSignal,
  ): Promise<Receipt[]> {
    const { subscriptionId, group, leaseId } = together[0] as Receipt;
    const request = { ...outcome, leaseId, offsets: together.map(({ offset }) => BigInt(offset)) };
    const { recalledOffsets } = await retry(this.clock, signal, () =>
      this.atWindow(subscriptionId, group, (calls, window) =>
        calls.settleLease({ ...request, window }, signal),
      ),
    );
    const recalled = new Set(recalledOffsets.map(Number));

    return together.filter(({ offset }) => !recalled.has(offset));
  }
}

function receiptOf({ id, name }: SubscriptionInfo, text: string): Receipt {
  const receipt = parseReceipt(text);

  if (receipt?.subscriptionId !== id) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `${quote(text)} is not a receipt of subscription ${quote(name)}. Send each as a pull gave it. None was settled.`,
    );
  }

  return receipt;
}

function byLease(receipts: readonly Receipt[]): Receipt[][] {
  const lists = new Map<string, Receipt[]>();

  for (const receipt of receipts) {
    const key = `${receipt.group} ${receipt.leaseId}`;
    const list = lists.get(key) ?? [];

    list.push(receipt);
    lists.set(key, list);
  }

  return [...lists.values()];
}
