// The Pull, Ack and Nack calls: a subscription for callers that keep no stream open. They pass the checks that a member does.

import { MemberCheck } from '../../access/member-check.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import type { AckRequest, PullRequest } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { checkDelayMs, type RecordOutcome } from '../../subscription/window/outcome.js';
import { CallRates } from '../rpc/call-rates.js';
import { MAX_FETCH_WAIT_MS } from '../rpc/fetch.js';
import type { Context, Handlers } from '../rpc/handler.js';
import type { Services } from '../rpc/services.js';
import { Finder } from './finder.js';
import { type Admitted, Pull } from './pull.js';
import { Settler } from './settler.js';

/** In one pull, ack or nack. */
const MAX_MESSAGES = 1000;

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', message);
}

export function pullHandlers(services: Services): Handlers<'pull' | 'ack' | 'nack'> {
  const { clock, random, metadata, calls, everyNode, readBudget, meters, subscriptions } = services;
  const finder = new Finder({ clock, random }, metadata, calls, everyNode);
  const settler = new Settler(clock, metadata, subscriptions.atWindow);
  const rates = new CallRates(clock);

  async function settle(
    request: Omit<AckRequest, '$typeName'>,
    outcome: RecordOutcome,
    context: Context,
  ): Promise<void> {
    const { receipts } = request;

    if (receipts.length > MAX_MESSAGES) {
      throw invalid(`A call can have at most ${MAX_MESSAGES} receipts. Send fewer at a time.`);
    }

    checkDelayMs(outcome.delayMs);

    const { subscription } = await admit(metadata, request, context);
    const refusedRecords = await settler.settle(subscription, receipts, outcome, context.signal);

    if (refusedRecords.length > 0) {
      throw new TowpathError(
        'DELIVERY_RECALLED',
        `${refusedRecords.length} of ${receipts.length} receipts no longer hold: they were nacked before, their deadline ` +
          'has passed, or there was a failover or a seek. The others count. What is not settled is delivered again.',
        { refusedRecords },
      );
    }
  }

  return {
    async pull(request, context) {
      const { max = 1, waitMs } = request;

      if (max < 1 || max > MAX_MESSAGES || waitMs > MAX_FETCH_WAIT_MS) {
        throw invalid(
          `A pull takes a max from 1 to ${MAX_MESSAGES}, and a waitMs of at most ${MAX_FETCH_WAIT_MS}.`,
        );
      }

      const admitted = await admit(metadata, request, context);

      await rates.untilMayRead(context);

      const pull = new Pull({ clock, metadata, readBudget, meters, finder, settler }, admitted, max, context);

      return { deliveries: await pull.run(waitMs) };
    },

    ack: (request, context) => settle(request, { disposition: Disposition.ACKED }, context),

    nack: ({ error, delayMs, untried, ...request }, context) =>
      settle(
        request,
        { disposition: untried ? Disposition.RELEASED : Disposition.FAILED, error, delayMs },
        context,
      ),
  };
}

async function admit(
  metadata: Metadata,
  { topic, subscription: name }: Pick<PullRequest, 'topic' | 'subscription'>,
  { caller, signal }: Context,
): Promise<Admitted> {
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
