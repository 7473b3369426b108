// The admin calls that change a subscription. Positions are turned into offsets here, before the metadata is asked, so
// that a change which is interrupted is finished at the same offsets, and a bad position changes nothing.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { retry } from '../base/retry.js';
import { checkSubscriptionName } from '../base/subscription-name.js';
import type { TreeScope } from '../base/topic-name.js';
import { SECOND_MS } from '../base/units.js';
import { withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { MoveStepSchema } from '../gen/towpath/internal/v1/metadata_pb.js';
import {
  type ChangeResponse,
  type SubscriptionChange,
  SubscriptionChangeSchema,
} from '../gen/towpath/internal/v1/peer_pb.js';
import { Edge, type Position, PositionSchema } from '../gen/towpath/v1/broker_pb.js';
import * as wire from '../gen/towpath/v1/subscription_pb.js';
import { initialSettings, updatedSettings } from '../metadata/decide-subscription.js';
import type { Metadata } from '../metadata/metadata.js';
import { subscriptionKey } from '../metadata/subscription-info.js';
import type { PeerCalls } from '../peer/calls.js';
import type { AtWindow } from '../subscription/member-parts.js';
import { seek } from './cursor.js';
import type { MetadataChanges } from './metadata-changes.js';
import type { Routes } from './routes.js';
import { describeSubscription } from './subscription-report.js';
import { type Target, targetsOf } from './target.js';

const END = create(PositionSchema, { at: { case: 'edge', value: Edge.END } });

/** How long a change waits for the other nodes to learn of it. One that is slower follows by itself. */
const SPREAD_TIMEOUT_MS = SECOND_MS;

type Step = MessageInitShape<typeof MoveStepSchema> & { toOffset: bigint };
type Request = Exclude<SubscriptionChange['request'], { case: undefined }>;

export interface SubscriptionAdminParts {
  readonly clock: Clock;
  readonly metadata: Metadata;
  readonly changes: MetadataChanges;
  readonly routes: Routes;
  readonly calls: PeerCalls;
  readonly atWindow: AtWindow;
}

export class SubscriptionAdmin {
  constructor(private readonly parts: SubscriptionAdminParts) {}

  async create(
    request: wire.CreateSubscriptionRequest,
    principal: string,
    signal: AbortSignal,
  ): Promise<wire.CreateSubscriptionResponse> {
    const { metadata } = this.parts;
    const name = checkSubscriptionName(request.name);
    const { scope } = initialSettings(request);
    const topic = (await metadata.topic(request.topic, signal)).topic.name;
    const steps = await this.plan(this.targetsIn(topic, scope), request.from ?? END, signal).catch(
      (error: unknown) => {
        // The position is of no account if the subscription is there. The leader says what that means.
        if (!metadata.state.subscriptionsByKey.has(subscriptionKey({ topic, name }))) {
          throw error;
        }

        return [];
      },
    );
    const outcome = await this.change({ case: 'create', value: request }, steps, signal, principal);

    return create(wire.CreateSubscriptionResponseSchema, {
      subscription: await this.settle(outcome, request, signal),
      created: outcome.changed,
    });
  }

  async update(
    request: wire.UpdateSubscriptionRequest,
    signal: AbortSignal,
  ): Promise<wire.UpdateSubscriptionResponse> {
    const { subscription } = await this.parts.metadata.subscription(request, signal);
    const covered = new Set(this.parts.metadata.state.sourcesOf(subscription));
    const { scope } = updatedSettings(subscription, request);
    const added = this.targetsIn(subscription.topic, scope).filter(({ group }) => !covered.has(group));
    const outcome = await this.change(
      { case: 'update', value: request },
      await this.plan(added, END, signal),
      signal,
    );

    return create(wire.UpdateSubscriptionResponseSchema, {
      subscription: await this.settle(outcome, request, signal),
    });
  }

  async renew(
    request: wire.RenewSubscriptionRequest,
    signal: AbortSignal,
  ): Promise<wire.RenewSubscriptionResponse> {
    const { topic, settings, expireTimeMs } = (await this.parts.metadata.subscription(request, signal))
      .subscription;
    const lapsed = expireTimeMs <= this.parts.clock.wallMs() ? this.targetsIn(topic, settings.scope) : [];
    const skips = lapsed.map(async (target) => {
      const expiry = create(PositionSchema, { at: { case: 'timeMs', value: BigInt(expireTimeMs) } });
      const { offset, endOffset } = await this.resolve(target, expiry, signal);

      return { group: BigInt(target.group), skipFromOffset: offset, toOffset: endOffset };
    });
    const outcome = await this.change({ case: 'renew', value: request }, await Promise.all(skips), signal);

    return create(wire.RenewSubscriptionResponseSchema, {
      subscription: await this.settle(outcome, request, signal),
    });
  }

  async seek(
    request: wire.SeekSubscriptionRequest,
    signal: AbortSignal,
  ): Promise<wire.SeekSubscriptionResponse> {
    const { clock, metadata, atWindow } = this.parts;
    const { id, name, topic, settings } = (await metadata.subscription(request, signal)).subscription;
    const targets = this.targetsIn(topic, settings.scope).filter(
      ({ partition }) => partition === (request.partition ?? partition),
    );

    if (request.to?.at.case === undefined) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        'A seek needs a position. Give the start, the end, an offset or a time.',
      );
    }

    if (targets.length === 0 && request.partition !== undefined) {
      throw new TowpathError(
        'PARTITION_NOT_FOUND',
        `Subscription ${quote(name)} has no partition ${request.partition}. See "towpath sub describe" for those that it has.`,
      );
    }

    const steps = await this.plan(targets, request.to, signal);
    const moves = await Promise.all(
      targets.map(async ({ topic: source, partition, group }, position) => {
        const { progress } = await retry(clock, signal, () =>
          atWindow(id, group, (calls, window) => calls.inspect({ window }, signal)),
        );

        return {
          topic: source.name,
          partition,
          fromOffset: progress?.cursor,
          toOffset: steps[position]?.toOffset,
        };
      }),
    );

    if (!request.dryRun) {
      await this.settle(await this.change({ case: 'seek', value: request }, steps, signal), request, signal);
    }

    return create(wire.SeekSubscriptionResponseSchema, { moves });
  }

  async delete(
    request: wire.DeleteSubscriptionRequest,
    signal: AbortSignal,
  ): Promise<wire.DeleteSubscriptionResponse> {
    await this.change({ case: 'delete', value: request }, [], signal);

    return create(wire.DeleteSubscriptionResponseSchema);
  }

  private targetsIn(topic: string, scope: TreeScope): Target[] {
    return this.parts.metadata.state.topicsIn(topic, scope).flatMap(targetsOf);
  }

  private plan(targets: readonly Target[], position: Position, signal: AbortSignal): Promise<Step[]> {
    return Promise.all(
      targets.map(async (target) => ({
        group: BigInt(target.group),
        toOffset: (await this.resolve(target, position, signal)).offset,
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

  private async change(
    request: Request,
    steps: Step[],
    signal: AbortSignal,
    principal = '',
  ): Promise<ChangeResponse> {
    const { clock, metadata, changes, calls } = this.parts;
    const value = create(SubscriptionChangeSchema, { request, principal, move: { steps } });
    const outcome = await changes.make({ case: 'subscription', value }, signal, request.value.requestId);
    const tell = (node: NodeId, limit: AbortSignal): Promise<unknown> =>
      calls.call(node, 'awaitMetadata', { index: outcome.index }, limit);

    await withTimeout(clock, SPREAD_TIMEOUT_MS, [signal], (limit) =>
      Promise.allSettled([...metadata.state.nodes.keys()].map((node) => tell(node, limit))),
    );

    return outcome;
  }

  /** Waits until every partition has committed its position. */
  private async settle(
    { subjectId: id }: ChangeResponse,
    { topic, name }: { readonly topic: string; readonly name: string },
    signal: AbortSignal,
  ): Promise<wire.Subscription> {
    const { clock, metadata } = this.parts;
    const latest = (): ReturnType<typeof metadata.state.latestOfSubscription> =>
      metadata.state.latestOfSubscription({ id, topic, name });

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
