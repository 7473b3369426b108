// Keeps a pusher running for each push subscription in each partition that this node leads.

import { type GroupId, topicIdOf } from '../base/ids.js';
import type { ReadBudget } from '../base/read-budget.js';
import { SECOND_MS } from '../base/units.js';
import type { Env } from '../env/env.js';
import { DeliveryType } from '../gen/towpath/v1/record_pb.js';
import { type Follower, followMetadata } from '../metadata/follow.js';
import type { Metadata } from '../metadata/metadata.js';
import type { SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import type { Windows } from '../subscription/window/windows.js';
import { Pusher, type PusherParts } from './pusher.js';
import { MAX_MAILS_IN_FLIGHT, MAX_POSTS_IN_FLIGHT, Throttle } from './throttle.js';

/** How soon a new leader begins to push, and a wait for an overloaded receiver is seen to have ended. */
const PASS_INTERVAL_MS = SECOND_MS / 4;

export interface PushersParts extends Omit<PusherParts, 'ownership' | 'throttle'> {
  readonly metadata: Metadata;
  readonly windows: Windows;
  readonly readBudget: ReadBudget;
  readonly leads: (group: GroupId) => boolean;

  /** Has the other nodes call `wait`. The announcement may fail to reach any of them. */
  readonly announceWait: (subscriptionId: number, waitMs: number) => void;
}

/** One subscription's pushing from this node. */
interface PushState {
  readonly throttle: Throttle;
  readonly running: Set<GroupId>;
  subscription: SubscriptionInfo;

  /** Those that it delivers from. */
  groups: readonly GroupId[];
}

export class Pushers {
  /** The state of each push subscription, by its id. */
  private readonly pushStates = new Map<number, PushState>();

  constructor(
    private readonly env: Pick<Env, 'clock' | 'logger'>,
    private readonly parts: PushersParts,
  ) {}

  /** Runs until the signal is aborted. */
  run(signal: AbortSignal): Promise<void> {
    const follower: Follower = {
      onChange: ({ subscriptions }) => subscriptions.forEach((id) => this.follow(id)),
      interval: { ms: PASS_INTERVAL_MS, call: () => this.pass() },
    };

    return followMetadata(this.env.clock, this.parts.metadata, follower, signal);
  }

  /** Every node waits, also one that leads none of the partitions now, since it may before the wait is over. 0 ends a wait. */
  wait(subscriptionId: number, waitMs: number): void {
    const throttle = this.pushStates.get(subscriptionId)?.throttle;

    if (waitMs > 0) {
      throttle?.overload.wait(waitMs);
    } else {
      throttle?.overload.forget();
    }

    throttle?.review();
  }

  /** The wall time until which a subscription sends nothing to its overloaded receiver, if there is one. */
  waitEndTimeMs(subscriptionId: number): number | undefined {
    const overload = this.pushStates.get(subscriptionId)?.throttle.overload;

    return overload?.isWaiting ? overload.end.wallMs : undefined;
  }

  /** Brings the pushers in step with the leaders and the time. */
  pass(): void {
    this.pushStates.forEach((pushState) => this.reconcile(pushState));
  }

  private follow(id: number): void {
    const { state } = this.parts.metadata;
    const subscription = state.subscriptionsById.get(id);

    if (subscription === undefined || subscription.type === DeliveryType.PULL || state.isRestoring) {
      this.pushStates.delete(id);

      return;
    }

    const pushState = this.pushStates.get(subscription.id) ?? {
      throttle: new Throttle(
        this.env.clock,
        subscription.type === DeliveryType.MAIL ? MAX_MAILS_IN_FLIGHT : MAX_POSTS_IN_FLIGHT,
        this.parts.readBudget,
        (waitMs) => this.parts.announceWait(subscription.id, waitMs),
      ),
      subscription,
      running: new Set(),
      groups: [],
    };

    // Pausing is how an operator ends a wait that is too long.
    if (
      (['url', 'mail', 'paused'] as const).some(
        (name) => pushState.subscription.settings[name] !== subscription.settings[name],
      )
    ) {
      pushState.throttle.overload.forget();
    }

    pushState.subscription = subscription;
    pushState.groups = state.sourcesOf(subscription);
    this.pushStates.set(id, pushState);
    this.reconcile(pushState);
  }

  private reconcile(pushState: PushState): void {
    const { metadata, leads } = this.parts;
    const { subscription, groups } = pushState;
    const deadLettersId = metadata.state.deadLettersOf(subscription)?.id;
    const real = groups.filter((group) => topicIdOf(group) !== deadLettersId);

    // The rate is shared out by partition, which takes no word between nodes.
    pushState.throttle.ratePerSecond =
      (subscription.settings.ratePerSecond * (real.filter(leads).length || 1)) / (real.length || 1);
    pushState.throttle.review();

    for (const group of groups.filter((one) => !pushState.running.has(one) && leads(one))) {
      pushState.running.add(group);
      void this.push(subscription, group, pushState.throttle).finally(() => pushState.running.delete(group));
    }
  }

  private async push({ id, name }: SubscriptionInfo, group: GroupId, throttle: Throttle): Promise<void> {
    try {
      await new Pusher({
        ...this.parts,
        throttle,
        ownership: this.parts.windows.ownershipOf(group, id),
      }).run();
    } catch (error) {
      this.env.logger.debug({ subscription: name, err: error }, 'A pusher has ended');
    }
  }
}
