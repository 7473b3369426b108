// The admin calls that change a subscription.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { differencesOf } from '../../base/differences.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName } from '../../base/topic-name.js';
import type { Clock } from '../../env/clock.js';
import type { Random } from '../../env/random.js';
import {
  type ChangeResponse,
  type SubscriptionChange,
  SubscriptionChangeSchema,
} from '../../gen/towpath/internal/v1/peer_pb.js';
import type { Position } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import * as wire from '../../gen/towpath/v1/subscription_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { initialSettings, updatedSettings } from '../../metadata/subscriptions/decide-subscription.js';
import { hasHeaders, HEADERS_FEATURE, withKeptValues } from '../../metadata/subscriptions/push-headers.js';
import { type SubscriptionInfo, subscriptionKey } from '../../metadata/subscriptions/subscription-info.js';
import { SUBSCRIPTION_SETTINGS, type SubscriptionSettings } from '../../settings/subscription.js';
import { formatSecret } from '../../push/signing.js';
import type { PushTargets } from '../../push/targets.js';
import { type AtWindow, inspectWindow } from '../../subscription/window-calls.js';
import type { Context } from '../rpc/handler.js';
import type { MetadataChanges } from '../metadata-changes.js';
import type { Target } from '../target.js';
import { mapTargets, savedButUnsettled } from './fan-out.js';
import { END, type SeekPlanner, type Step, targetsOfSeek } from './subscription-plan.js';
import { describeSubscription } from './subscription-report.js';

const SECRET_BYTES = 32;

type Request = Exclude<SubscriptionChange['request'], { case: undefined }>;

/**
 * The leader refuses a change whose basis has another expiry than the subscription, so none can come between this check
 * and the renewal. A retry finds the expiry that it asks for.
 */
function checkExpectedExpiry(
  { name, description }: SubscriptionInfo,
  { expectedExpireTimeMs, expireTimeMs = 0n }: wire.RenewSubscriptionRequest,
): void {
  const actualMs = description.expireTimeMs ?? 0n;

  if (expectedExpireTimeMs !== undefined && actualMs !== expectedExpireTimeMs && actualMs !== expireTimeMs) {
    throw new TowpathError(
      'CONFLICT',
      `The expiry of subscription ${quote(name)} has changed since it was read. Read it again.`,
    );
  }
}

export class SubscriptionAdmin {
  constructor(
    private readonly clock: Clock,
    private readonly random: Random,
    private readonly metadata: Metadata,
    private readonly changes: MetadataChanges,
    private readonly planner: SeekPlanner,
    private readonly atWindow: AtWindow,
    private readonly pushTargets: PushTargets,
  ) {}

  async create(
    request: wire.CreateSubscriptionRequest,
    context: Context,
  ): Promise<wire.CreateSubscriptionResponse> {
    const { signal } = context;
    const { metadata } = this;
    const name = checkSubscriptionName(request.name);
    const settings = initialSettings(metadata.state, request);

    this.pushTargets.check(settings);
    await this.requireLevelFor(settings, signal);

    const topic = (await metadata.topic(request.topic, signal)).topic.name;
    const from = request.from?.at.case ? request.from : END;

    // An offset that is out of range would tell the name and the size of a topic that the caller may not see.
    const fromIn = (target: Target): Position =>
      from.at.case === 'edge' || from.at.case === 'timeMs' || context.caller.permit.maySee(target.topic.name)
        ? from
        : END;
    const steps = await this.planner
      .planSteps(this.planner.targetsIn(topic, settings.scope), fromIn, signal)
      .catch((error: unknown) => {
        // The position is of no account if the subscription is there. The leader says what that means.
        if (!metadata.state.subscriptionsByKey.has(subscriptionKey({ topic, name }))) {
          throw error;
        }

        return [];
      });
    const outcome = await this.change({ request: { case: 'create', value: request }, steps }, context);

    const subscription = await this.settle(outcome, request, signal);
    const found = metadata.state.latestOfSubscription(subscription);
    const secret = outcome.changed ? found.stored.secret : undefined;
    const wanted = {
      ...SUBSCRIPTION_SETTINGS.fromWire(request.settings),
      headers: request.settings?.headers && withKeptValues(settings.headers, found.settings.headers),
      expireTimeMs: request.expireTimeMs === undefined ? undefined : Number(request.expireTimeMs),
    };

    return create(wire.CreateSubscriptionResponseSchema, {
      subscription,
      created: outcome.changed,
      secret: secret?.length ? formatSecret(secret) : '',
      differences: outcome.changed
        ? []
        : differencesOf(wanted, { ...found.settings, expireTimeMs: found.expireTimeMs }),
    });
  }

  async update(
    request: wire.UpdateSubscriptionRequest,
    context: Context,
  ): Promise<wire.UpdateSubscriptionResponse> {
    const { signal } = context;
    const subscription = await this.replan({ case: 'update', value: request }, context, async (current) => {
      const covered = new Set(this.metadata.state.sourcesOf(current));
      const settings = updatedSettings(current, request);
      const wanted = this.planner.targetsIn(current.topic, settings.scope);

      if (settings.url !== current.settings.url) {
        this.pushTargets.check(settings);
      }

      await this.requireLevelFor(settings, signal);

      return this.planner.planSteps(
        wanted.filter(({ group }) => !covered.has(group)),
        () => END,
        signal,
      );
    });

    return create(wire.UpdateSubscriptionResponseSchema, { subscription });
  }

  async renew(
    request: wire.RenewSubscriptionRequest,
    context: Context,
  ): Promise<wire.RenewSubscriptionResponse> {
    const { signal } = context;
    const subscription = await this.replan({ case: 'renew', value: request }, context, (current) => {
      checkExpectedExpiry(current, request);

      return this.planner.planRenewal(current, signal);
    });

    return create(wire.RenewSubscriptionResponseSchema, { subscription });
  }

  async seek(
    request: wire.SeekSubscriptionRequest,
    context: Context,
  ): Promise<wire.SeekSubscriptionResponse> {
    const { signal } = context;
    const { clock, metadata, atWindow } = this;
    const response = create(wire.SeekSubscriptionResponseSchema);

    const planFor = async (current: SubscriptionInfo): Promise<Step[]> => {
      const covered = this.planner.targetsIn(current.topic, current.settings.scope);
      const targets = targetsOfSeek(
        current,
        covered.filter(({ topic }) => context.caller.permit.maySee(topic.name)),
        request,
      );
      const steps = await this.planner.planSteps(
        targets,
        () => present(request.to, 'a seek has a position'),
        signal,
      );

      response.moves = await mapTargets(
        targets.map((target, place) => ({ ...target, toOffset: steps[place]?.toOffset })),
        async ({ topic, partition, group, toOffset }) => {
          const { progress, seekEffect: effect } = await inspectWindow(
            { clock, atWindow },
            current.id,
            group,
            signal,
            toOffset,
          );

          return create(wire.CursorMoveSchema, {
            topic: topic.name,
            partition,
            fromOffset: progress?.cursor,
            toOffset,
            effect,
          });
        },
      );

      return steps;
    };

    await (request.dryRun
      ? planFor((await metadata.subscription(request, signal)).subscription)
      : this.replan({ case: 'seek', value: request }, context, planFor));

    return response;
  }

  async rotateSecret(
    request: wire.RotateSubscriptionSecretRequest,
    context: Context,
  ): Promise<wire.RotateSubscriptionSecretResponse> {
    const { subjectId: id } = await this.change(
      { request: { case: 'rotateSecret', value: request }, steps: [] },
      context,
    );
    const { secret, overlapEndTimeMs } = this.metadata.state.latestOfSubscription({
      ...request,
      id,
    }).stored;

    return create(wire.RotateSubscriptionSecretResponseSchema, {
      secret: formatSecret(secret),
      overlapEndTimeMs,
    });
  }

  async test(
    request: wire.TestSubscriptionRequest,
    context: Context,
  ): Promise<wire.TestSubscriptionResponse> {
    const { signal } = context;
    const { clock, metadata, pushTargets } = this;
    const { subscription } = await metadata.subscription(request, signal);

    if (subscription.type === DeliveryType.PULL) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `Subscription ${quote(subscription.name)} is pulled, so there is nothing to test. Try "towpath consume -g".`,
      );
    }

    const startMs = clock.monotonicMs();
    const { error, status } = await pushTargets.sendSample(subscription, signal);

    return create(wire.TestSubscriptionResponseSchema, {
      delivered: error === undefined,
      status,
      error,
      durationMs: Math.round(clock.monotonicMs() - startMs),
    });
  }

  async delete(
    request: wire.DeleteSubscriptionRequest,
    context: Context,
  ): Promise<wire.DeleteSubscriptionResponse> {
    await this.change({ request: { case: 'delete', value: request }, steps: [] }, context);

    return create(wire.DeleteSubscriptionResponseSchema);
  }

  private async requireLevelFor(settings: SubscriptionSettings, signal: AbortSignal): Promise<void> {
    if (hasHeaders(settings)) {
      await this.metadata.requireLevel(FeatureLevel.two, HEADERS_FEATURE, signal);
    }
  }

  /** Plans a change and makes it, and plans it again if another change got in between, until the call's deadline. */
  private async replan(
    request: Request,
    context: Context,
    planFor: (current: SubscriptionInfo) => Promise<Step[]>,
  ): Promise<wire.Subscription> {
    const { signal } = context;

    for (;;) {
      const { subscription } = await this.metadata.subscription(request.value, signal);
      const steps = await planFor(subscription);

      try {
        return await this.settle(
          await this.change({ request, steps, basis: subscription.description }, context),
          request.value,
          signal,
        );
      } catch (error) {
        if (TowpathError.from(error).reason !== 'CONFLICT') {
          throw error;
        }
      }
    }
  }

  private change(
    { request, steps, basis }: { request: Request; steps: Step[]; basis?: wire.Subscription },
    { caller, signal }: Context,
  ): Promise<ChangeResponse> {
    const { topic, requestId } = request.value;
    const value = create(SubscriptionChangeSchema, {
      request,
      basis,
      seekPlan: { steps },
      secret: this.random.bytes(SECRET_BYTES),
    });
    const author = caller.authorFor(checkTopicName(topic));

    return this.changes.makeEverywhere({ case: 'subscription', value }, signal, { requestId, author });
  }

  /** Waits until every partition has committed its position. */
  private async settle(
    { subjectId: id }: ChangeResponse,
    { topic, name }: { readonly topic: string; readonly name: string },
    signal: AbortSignal,
  ): Promise<wire.Subscription> {
    const { clock, metadata } = this;
    const latest = (): SubscriptionInfo => metadata.state.latestOfSubscription({ id, topic, name });

    try {
      const { seekNumber } = latest().stored;

      await metadata.group.until(
        () => latest().stored.pendingSeek === undefined || latest().stored.seekNumber > seekNumber,
        signal,
      );

      return describeSubscription(latest(), clock.wallMs());
    } catch (error) {
      throw savedButUnsettled(`Subscription ${quote(name)}`, error, 'SUBSCRIPTION_NOT_FOUND');
    }
  }
}
