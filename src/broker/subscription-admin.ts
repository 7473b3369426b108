// The admin calls that change a subscription. Positions are turned into offsets here, before the metadata is asked, so
// that a change which is interrupted is finished at the same offsets, and a bad position changes nothing.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { quote, TowpathError } from '../base/error.js';
import { retry } from '../base/retry.js';
import { checkSubscriptionName } from '../base/subscription-name.js';
import { checkTopicName, type TreeScope } from '../base/topic-name.js';
import type { Clock } from '../env/clock.js';
import type { Random } from '../env/random.js';
import type { MoveStepSchema } from '../gen/towpath/internal/v1/metadata_pb.js';
import {
  type ChangeResponse,
  type SubscriptionChange,
  SubscriptionChangeSchema,
} from '../gen/towpath/internal/v1/peer_pb.js';
import { Edge, type Position, PositionSchema } from '../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../gen/towpath/v1/record_pb.js';
import * as wire from '../gen/towpath/v1/subscription_pb.js';
import { initialSettings, updatedSettings } from '../metadata/decide-subscription.js';
import type { Metadata } from '../metadata/metadata.js';
import { type SubscriptionInfo, subscriptionKey } from '../metadata/subscription-info.js';
import type { PeerCalls } from '../peer/calls.js';
import { formatSecret } from '../push/signing.js';
import type { PushTargets } from '../push/targets.js';
import { type AtWindow, inspectWindow } from '../subscription/window-calls.js';
import { seek } from './cursor.js';
import type { Context } from './handler.js';
import type { MetadataChanges } from './metadata-changes.js';
import type { Routes } from './routes.js';
import { describeSubscription } from './subscription-report.js';
import { type Target, targetsOf } from './target.js';

const END = create(PositionSchema, { at: { case: 'edge', value: Edge.END } });

const SECRET_BYTES = 32;

type Step = MessageInitShape<typeof MoveStepSchema> & { toOffset: bigint };
type Request = Exclude<SubscriptionChange['request'], { case: undefined }>;

export interface SubscriptionAdminParts {
  readonly clock: Clock;
  readonly metadata: Metadata;
  readonly changes: MetadataChanges;
  readonly routes: Routes;
  readonly calls: PeerCalls;
  readonly atWindow: AtWindow;
  readonly pushTargets: PushTargets;
}

/** The partitions that a seek means. */
function targetsOfSeek(
  { name }: SubscriptionInfo,
  covered: readonly Target[],
  { to, partition, sourceTopic }: wire.SeekSubscriptionRequest,
): Target[] {
  const source = sourceTopic === '' ? undefined : checkTopicName(sourceTopic);
  const targets = covered.filter(
    (target) =>
      target.partition === (partition ?? target.partition) &&
      target.topic.name === (source ?? target.topic.name),
  );

  if (to?.at.case === undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      'A seek needs a position. Give the start, the end, an offset or a time.',
    );
  }

  if (targets.length === 0 && (partition ?? source) !== undefined) {
    throw new TowpathError(
      'PARTITION_NOT_FOUND',
      `Subscription ${quote(name)} has no such partition. See "towpath sub describe" for those that it has.`,
    );
  }

  if (to.at.case.startsWith('offset') && new Set(targets.map(({ topic }) => topic.id)).size > 1) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `Subscription ${quote(name)} covers several topics, and an offset belongs to one. Name it with --source-topic.`,
    );
  }

  return targets;
}

export class SubscriptionAdmin {
  constructor(
    private readonly random: Random,
    private readonly parts: SubscriptionAdminParts,
  ) {}

  async create(
    request: wire.CreateSubscriptionRequest,
    context: Context,
  ): Promise<wire.CreateSubscriptionResponse> {
    const { signal } = context;
    const { metadata } = this.parts;
    const name = checkSubscriptionName(request.name);
    const settings = initialSettings(metadata.state, request);

    this.parts.pushTargets.check(settings);

    const topic = (await metadata.topic(request.topic, signal)).topic.name;
    const from = request.from?.at.case ? request.from : END;

    // An offset that is out of range would tell the name and the size of a topic that the caller may not see.
    const fromIn = (target: Target): Position =>
      from.at.case === 'edge' || from.at.case === 'timeMs' || context.caller.permit.maySee(target.topic.name)
        ? from
        : END;
    const steps = await this.plan(this.targetsIn(topic, settings.scope), fromIn, signal).catch(
      (error: unknown) => {
        // The position is of no account if the subscription is there. The leader says what that means.
        if (!metadata.state.subscriptionsByKey.has(subscriptionKey({ topic, name }))) {
          throw error;
        }

        return [];
      },
    );
    const outcome = await this.change({ request: { case: 'create', value: request }, steps }, context);

    const subscription = await this.settle(outcome, request, signal);
    const secret = outcome.changed
      ? metadata.state.subscriptionsById.get(subscription.id)?.stored.secret
      : undefined;

    return create(wire.CreateSubscriptionResponseSchema, {
      subscription,
      created: outcome.changed,
      secret: secret?.length ? formatSecret(secret) : '',
    });
  }

  async update(
    request: wire.UpdateSubscriptionRequest,
    context: Context,
  ): Promise<wire.UpdateSubscriptionResponse> {
    const { signal } = context;
    const subscription = await this.replan({ case: 'update', value: request }, context, (current) => {
      const covered = new Set(this.parts.metadata.state.sourcesOf(current));
      const settings = updatedSettings(current, request);
      const wanted = this.targetsIn(current.topic, settings.scope);

      if (settings.url !== current.settings.url) {
        this.parts.pushTargets.check(settings);
      }

      return this.plan(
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
    const subscription = await this.replan(
      { case: 'renew', value: request },
      context,
      ({ topic, settings, expireTimeMs }) => {
        const lapsed = expireTimeMs <= this.parts.clock.wallMs() ? this.targetsIn(topic, settings.scope) : [];
        const skips = lapsed.map(async (target) => {
          const expiry = create(PositionSchema, { at: { case: 'timeMs', value: BigInt(expireTimeMs) } });
          const { offset, endOffset } = await this.resolve(target, expiry, signal);

          return { group: BigInt(target.group), skipFromOffset: offset, toOffset: endOffset };
        });

        return Promise.all(skips);
      },
    );

    return create(wire.RenewSubscriptionResponseSchema, { subscription });
  }

  async seek(
    request: wire.SeekSubscriptionRequest,
    context: Context,
  ): Promise<wire.SeekSubscriptionResponse> {
    const { signal } = context;
    const { metadata } = this.parts;
    const response = create(wire.SeekSubscriptionResponseSchema);

    const planFor = async (current: SubscriptionInfo): Promise<Step[]> => {
      const covered = this.targetsIn(current.topic, current.settings.scope);
      const targets = targetsOfSeek(
        current,
        covered.filter(({ topic }) => context.caller.permit.maySee(topic.name)),
        request,
      );
      const steps = await this.plan(targets, () => present(request.to, 'a seek has a position'), signal);
      const moves = targets.map(async ({ topic, partition, group }, position) => {
        const { progress } = await inspectWindow(this.parts, current.id, group, signal);

        return create(wire.CursorMoveSchema, {
          topic: topic.name,
          partition,
          fromOffset: progress?.cursor,
          toOffset: steps[position]?.toOffset,
        });
      });

      response.moves = await Promise.all(moves);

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
    const { secret, overlapEndTimeMs } = this.parts.metadata.state.latestOfSubscription({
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
    const { clock, metadata, pushTargets } = this.parts;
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

  /** Plans a change and makes it, and plans it again if another change got in between. */
  private async replan(
    request: Request,
    context: Context,
    planFor: (current: SubscriptionInfo) => Promise<Step[]>,
  ): Promise<wire.Subscription> {
    const { signal } = context;

    for (;;) {
      const { subscription } = await this.parts.metadata.subscription(request.value, signal);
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

  private targetsIn(topic: string, scope: TreeScope): Target[] {
    return this.parts.metadata.state.topicsIn(topic, scope).flatMap(targetsOf);
  }

  private plan(
    targets: readonly Target[],
    positionIn: (target: Target) => Position,
    signal: AbortSignal,
  ): Promise<Step[]> {
    return Promise.all(
      targets.map(async (target) => ({
        group: BigInt(target.group),
        toOffset: (await this.resolve(target, positionIn(target), signal)).offset,
      })),
    );
  }

  /** Only an offset that a leader has confirmed will do. */
  private resolve(
    target: Target,
    position: Position,
    signal: AbortSignal,
  ): Promise<{ offset: bigint; endOffset: bigint }> {
    const { clock, metadata, routes, calls } = this.parts;

    return retry(clock, signal, async () => {
      if (metadata.state.isDeleted(target.topic.id)) {
        return { offset: 0n, endOffset: 0n };
      }

      const { sought } = await seek({ routes, calls }, target, position, signal);

      if (sought.stale) {
        throw new TowpathError(
          'NO_LEADER',
          `Partition ${target.partition} of topic ${quote(target.topic.name)} has no leader. Check "towpath cluster health".`,
        );
      }

      return sought;
    });
  }

  private change(
    { request, steps, basis }: { request: Request; steps: Step[]; basis?: wire.Subscription },
    { caller, signal }: Context,
  ): Promise<ChangeResponse> {
    const { topic, requestId } = request.value;
    const value = create(SubscriptionChangeSchema, {
      request,
      basis,
      move: { steps },
      secret: this.random.bytes(SECRET_BYTES),
    });
    const author = caller.authorFor(checkTopicName(topic));

    return this.parts.changes.makeEverywhere({ case: 'subscription', value }, signal, { requestId, author });
  }

  /** Waits until every partition has committed its position. */
  private async settle(
    { subjectId: id }: ChangeResponse,
    { topic, name }: { readonly topic: string; readonly name: string },
    signal: AbortSignal,
  ): Promise<wire.Subscription> {
    const { clock, metadata } = this.parts;
    const latest = (): SubscriptionInfo => metadata.state.latestOfSubscription({ id, topic, name });

    try {
      const { moveNumber } = latest().stored;

      await metadata.group.until(
        () => latest().stored.pendingMove === undefined || latest().stored.moveNumber > moveNumber,
        signal,
      );

      return describeSubscription(latest(), clock.wallMs());
    } catch (error) {
      const { reason, message } = TowpathError.from(error);
      const cause =
        reason === 'SUBSCRIPTION_NOT_FOUND'
          ? 'but it has been deleted since.'
          : `but not every partition is ready. ${message}`;

      throw new TowpathError(reason, `Subscription ${quote(name)} was saved, ${cause}`, {
        outcome: 'unknown',
      });
    }
  }
}
