// The admin call that retries a subscription's waiting messages now, in each of its partitions.

import { TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { retry } from '../../base/retry.js';
import { SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { REDRIVE_PARTITION } from '../../metadata/subscriptions/subscription-info.js';
import type { AtWindow } from '../../subscription/window-calls.js';
import type { EveryNode } from '../every-node.js';
import type { Handlers } from '../rpc/handler.js';
import { targetOf, targetsOf } from '../target.js';
import { mapTargets } from './fan-out.js';
import { describeSubscription } from './subscription-report.js';

/** A node that takes longer to hear that a receiver's wait is over keeps its own until that runs out. */
const END_WAIT_TIMEOUT_MS = 3 * SECOND_MS;

export function retryHandlers(
  clock: Clock,
  metadata: Metadata,
  atWindow: AtWindow,
  everyNode: EveryNode,
): Handlers<'retrySubscription'> {
  return {
    async retrySubscription(request, { caller: { permit }, signal }) {
      const { state } = metadata;
      const { subscription } = await metadata.subscription(request, signal);
      const { id, topic, settings, type } = subscription;

      await metadata.requireLevel(FeatureLevel.two, 'Retrying now', signal);

      const letters = state.deadLettersOf(subscription);
      const targets = [
        ...state
          .topicsIn(topic, settings.scope)
          .filter(({ name }) => permit.maySee(name))
          .flatMap(targetsOf),
        ...(letters === undefined ? [] : [targetOf(letters, REDRIVE_PARTITION)]),
      ];

      // This comes first, or it would also end the wait that a receiver asks for in answer to the retries.
      if (type !== DeliveryType.PULL) {
        await everyNode.ask('delayPushes', { subscriptionId: id, waitMs: 0 }, END_WAIT_TIMEOUT_MS, signal);
      }

      const answers = await mapTargets(targets, ({ group }) =>
        retry(clock, signal, () =>
          atWindow(id, group, (calls, window) => calls.retryNow({ window }, signal)),
        ),
      ).catch((error: unknown) => {
        // The other partitions may have done their part.
        throw TowpathError.from(error).withOutcome('unknown');
      });

      return {
        subscription: describeSubscription(subscription, clock.wallMs()),
        count: BigInt(answers.reduce((total, { count }) => total + count, 0)),
      };
    },
  };
}
