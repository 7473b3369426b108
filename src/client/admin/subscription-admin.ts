// The admin calls for subscriptions and their dead letters.

import { create } from '@bufbuild/protobuf';
import { randomId } from '../../base/ids.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName } from '../../base/topic-name.js';
import type { Random } from '../../env/random.js';
import * as wire from '../../gen/towpath/v1/subscription_pb.js';
import { methods } from '../../protocol/methods.js';
import {
  DEAD_LETTER_RULES,
  type DeadLetter,
  deadLetterFromWire,
  type DeadLetterOptions,
  filterToWire,
} from './dead-letter.js';
import { allPages, LIST_RULES, type ListOptions, MAX_PAGE_SIZE } from './listing.js';
import { CALL_RULES, type CallOptions, checkObject, checkOptions, checkValue, RULES } from '../options.js';
import { type Position, POSITION_RULE, positionToWire } from '../position.js';
import { ROTATE_RULES, type RotateSecretOptions } from './rotation.js';
import type { Router } from '../connection/router.js';
import {
  EXPIRY_RULE,
  NEW_SUBSCRIPTION_RULES,
  type NewSubscription,
  SETTING_RULES,
  type Subscription,
  subscriptionFromWire,
  type SubscriptionSettings,
  subscriptionSettingsToWire,
} from './subscription.js';
import {
  type CursorMove,
  descriptionFromWire,
  type SubscriptionDescription,
} from './subscription-description.js';

export interface ListSubscriptionsOptions extends ListOptions {
  /** Lists only those of this topic and its descendants. */
  readonly topic?: string | undefined;
}

export interface SeekOptions extends CallOptions {
  readonly to: Position;

  /** Moves only the partitions with this number. Default: all. */
  readonly partition?: number | undefined;

  /** Moves only the partitions of this one of its topics. Needed with an offset, if it covers several. */
  readonly sourceTopic?: string | undefined;

  /** Says what would change, and changes nothing. Default: false. */
  readonly dryRun?: boolean | undefined;
}

export interface TestOutcome {
  readonly delivered: boolean;

  /** The HTTP status or the SMTP reply code, if one came. */
  readonly status: number | null;
  readonly error: string | null;
  readonly durationMs: number;
}

interface Names {
  readonly topic: string;
  readonly name: string;
}

const NAME_RULES = { topic: RULES.text, name: RULES.text };
const SEEK_RULES = {
  to: POSITION_RULE,
  partition: RULES.partition,
  sourceTopic: RULES.text,
  dryRun: RULES.flag,
  ...CALL_RULES,
};
const EXAMPLE = "{ topic: 'orders', name: 'billing' }";

function namesOf(topic: string, name: string): Names {
  return { topic: checkTopicName(topic), name: checkSubscriptionName(name) };
}

function timeToWire(time: Date | null | undefined): bigint | undefined {
  return time ? BigInt(time.getTime()) : undefined;
}

export class SubscriptionAdmin {
  /** @internal */
  constructor(
    /** @internal */
    protected readonly router: Router,

    /** @internal */
    protected readonly random: Random,
  ) {}

  /**
   * Resolves once every partition has committed where it begins, by default at the end. With `ifNotExists`, an
   * existing one is returned unchanged, and `differences` names the given settings that differ from its own. A new one
   * with a URL comes with its signing secret, which is not shown again.
   */
  async createSubscription(
    wanted: NewSubscription & Names & { readonly ifNotExists?: boolean | undefined },
    options?: CallOptions,
  ): Promise<
    Subscription & {
      readonly created: boolean;
      readonly differences: readonly string[];
      readonly secret: string | null;
    }
  > {
    checkObject('createSubscription', wanted, EXAMPLE);
    checkOptions('createSubscription', wanted, {
      ...NAME_RULES,
      ...NEW_SUBSCRIPTION_RULES,
      ifNotExists: RULES.flag,
    });
    checkOptions('createSubscription', options, CALL_RULES);

    const request = create(wire.CreateSubscriptionRequestSchema, {
      ...this.changeOf(wanted.topic, wanted.name),
      settings: subscriptionSettingsToWire(wanted),
      from: positionToWire(wanted.from ?? 'end'),
      expireTimeMs: timeToWire(wanted.expireTime),
      ifNotExists: wanted.ifNotExists,
    });
    const { subscription, created, differences, secret } = await this.router.call(
      methods.createSubscription,
      request,
      options,
    );

    return {
      ...subscriptionFromWire(subscription),
      created,
      differences: differences.map((name) => (name === 'expireTimeMs' ? 'expireTime' : name)),
      secret: secret || null,
    };
  }

  /** Changes the settings that are given. `takeOver` makes the caller its creator, whose rights it delivers with. */
  async alterSubscription(
    wanted: SubscriptionSettings & Names & { readonly takeOver?: boolean | undefined },
    options?: CallOptions,
  ): Promise<Subscription> {
    checkObject('alterSubscription', wanted, EXAMPLE);
    checkOptions('alterSubscription', wanted, { ...NAME_RULES, ...SETTING_RULES, takeOver: RULES.flag });
    checkOptions('alterSubscription', options, CALL_RULES);

    const request = create(wire.UpdateSubscriptionRequestSchema, {
      ...this.changeOf(wanted.topic, wanted.name),
      settings: subscriptionSettingsToWire(wanted),
      takeOver: wanted.takeOver,
    });

    return subscriptionFromWire(
      (await this.router.call(methods.updateSubscription, request, options)).subscription,
    );
  }

  /** Stops new deliveries. Members stay connected, and the subscription keeps its place. */
  pauseSubscription(topic: string, name: string, options?: CallOptions): Promise<Subscription> {
    return this.alterSubscription({ topic, name, paused: true }, options);
  }

  resumeSubscription(topic: string, name: string, options?: CallOptions): Promise<Subscription> {
    return this.alterSubscription({ topic, name, paused: false }, options);
  }

  /** Sets a new expiry, or null for never. One that had expired skips what was published while it was. */
  async renewSubscription(
    topic: string,
    name: string,
    expireTime: Date | null,
    options?: CallOptions,
  ): Promise<Subscription> {
    checkValue('expireTime', expireTime, EXPIRY_RULE);
    checkOptions('renewSubscription', options, CALL_RULES);

    const request = create(wire.RenewSubscriptionRequestSchema, {
      ...this.changeOf(topic, name),
      expireTimeMs: timeToWire(expireTime),
    });

    return subscriptionFromWire(
      (await this.router.call(methods.renewSubscription, request, options)).subscription,
    );
  }

  /** Posts are signed with the secret before as well, for `overlapMs`. */
  async rotateSubscriptionSecret(
    topic: string,
    name: string,
    options: RotateSecretOptions = {},
  ): Promise<{ readonly secret: string; readonly overlapEndTime: Date }> {
    checkOptions('rotateSubscriptionSecret', options, ROTATE_RULES);

    const request = create(wire.RotateSubscriptionSecretRequestSchema, {
      ...this.changeOf(topic, name, options.requestId),
      overlapMs: options.overlapMs,
    });
    const { secret, overlapEndTimeMs } = await this.router.call(
      methods.rotateSubscriptionSecret,
      request,
      options,
    );

    return { secret, overlapEndTime: new Date(Number(overlapEndTimeMs)) };
  }

  /** Sends a sample to a push subscription's target, once. It resolves also if that fails. */
  async testSubscription(topic: string, name: string, options?: CallOptions): Promise<TestOutcome> {
    checkOptions('testSubscription', options, CALL_RULES);

    const request = create(wire.TestSubscriptionRequestSchema, namesOf(topic, name));
    const {
      delivered,
      status = null,
      error,
      durationMs,
    } = await this.router.call(methods.testSubscription, request, options);

    return { delivered, status, error: error || null, durationMs };
  }

  /** Moves the cursors, forgets the attempts, and recalls what members hold. */
  async seekSubscription(topic: string, name: string, options: SeekOptions): Promise<CursorMove[]> {
    checkObject('seekSubscription', options, "{ to: 'start' }");
    checkOptions('seekSubscription', options, SEEK_RULES);
    checkValue('to', options.to, POSITION_RULE);

    const { to, partition, sourceTopic, dryRun } = options;
    const request = create(wire.SeekSubscriptionRequestSchema, {
      ...this.changeOf(topic, name),
      to: positionToWire(to),
      partition,
      sourceTopic,
      dryRun,
    });
    const { moves } = await this.router.call(methods.seekSubscription, request, options);

    return moves.map((move) => ({
      topic: move.topic,
      partition: move.partition,
      fromOffset: Number(move.fromOffset),
      toOffset: Number(move.toOffset),
    }));
  }

  /**
   * Ends the wait of every message that waits for a retry, and any wait for an overloaded receiver. The messages keep
   * their attempts and their order. `count` says how many there were.
   */
  async retrySubscription(
    topic: string,
    name: string,
    options?: CallOptions,
  ): Promise<Subscription & { readonly count: number }> {
    checkOptions('retrySubscription', options, CALL_RULES);

    const request = create(wire.RetrySubscriptionRequestSchema, namesOf(topic, name));
    const { subscription, count } = await this.router.call(methods.retrySubscription, request, options);

    return { ...subscriptionFromWire(subscription), count: Number(count) };
  }

  /** The subscription, with its members, its partitions and its lag. */
  async describeSubscription(
    topic: string,
    name: string,
    options?: CallOptions,
  ): Promise<SubscriptionDescription> {
    checkOptions('describeSubscription', options, CALL_RULES);

    const request = create(wire.GetSubscriptionRequestSchema, namesOf(topic, name));

    return descriptionFromWire(await this.router.call(methods.getSubscription, request, options));
  }

  /** All pages, in order of topic and name. */
  async listSubscriptions(options: ListSubscriptionsOptions = {}): Promise<Subscription[]> {
    checkOptions('listSubscriptions', options, { topic: RULES.text, ...LIST_RULES });

    const { topic, prefix } = options;
    const pages = await allPages(options, (page) =>
      this.router.call(
        methods.listSubscriptions,
        create(wire.ListSubscriptionsRequestSchema, { ...page, topic, prefix }),
        options,
      ),
    );

    return pages.flatMap(({ subscriptions }) => subscriptions.map(subscriptionFromWire));
  }

  /** Deletes the subscription, its place and its dead letters for good. */
  async deleteSubscription(topic: string, name: string, options?: CallOptions): Promise<void> {
    checkOptions('deleteSubscription', options, CALL_RULES);

    const request = create(wire.DeleteSubscriptionRequestSchema, this.changeOf(topic, name));

    await this.router.call(methods.deleteSubscription, request, options);
  }

  /** Oldest first, a page at a time, as they may be many and large. */
  async *listDeadLetters(
    topic: string,
    name: string,
    options: DeadLetterOptions = {},
  ): AsyncGenerator<DeadLetter, void> {
    checkOptions('listDeadLetters', options, DEAD_LETTER_RULES);

    const wanted = { ...namesOf(topic, name), filter: filterToWire(options), pageSize: MAX_PAGE_SIZE };
    let pageToken = '';

    do {
      const request = create(wire.ListDeadLettersRequestSchema, { ...wanted, pageToken });
      const page = await this.router.call(methods.listDeadLetters, request, options);

      yield* page.deadLetters.map(deadLetterFromWire);
      pageToken = page.nextPageToken;
    } while (pageToken !== '');
  }

  /** Delivers dead letters again, to this subscription alone and with fresh attempts. */
  async redriveDeadLetters(
    topic: string,
    name: string,
    options: DeadLetterOptions = {},
  ): Promise<{ readonly count: number }> {
    checkOptions('redriveDeadLetters', options, DEAD_LETTER_RULES);

    const request = create(wire.RedriveDeadLettersRequestSchema, {
      ...namesOf(topic, name),
      filter: filterToWire(options),
    });

    return { count: Number((await this.router.call(methods.redriveDeadLetters, request, options)).count) };
  }

  /** Gives dead letters up for good. */
  async purgeDeadLetters(
    topic: string,
    name: string,
    options: DeadLetterOptions = {},
  ): Promise<{ readonly count: number }> {
    checkOptions('purgeDeadLetters', options, DEAD_LETTER_RULES);

    const request = create(wire.PurgeDeadLettersRequestSchema, {
      ...namesOf(topic, name),
      filter: filterToWire(options),
    });

    return { count: Number((await this.router.call(methods.purgeDeadLetters, request, options)).count) };
  }

  private changeOf(topic: string, name: string, requestId?: string): Names & { requestId: string } {
    return { ...namesOf(topic, name), requestId: requestId || randomId(this.random) };
  }
}
