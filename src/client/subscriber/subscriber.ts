// The ways to take part in a subscription: with a handler, or by iterating.

import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { Limiter } from '../../base/scheduling.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName } from '../../base/topic-name.js';
import { Condition } from '../../base/wait.js';
import type { DeliveredBatch } from './delivered-batch.js';
import type { DeliveredMessage } from './delivered-message.js';
import { GroupMember, type MemberPlan } from './group-member.js';
import type { Handler } from './handler-pool.js';
import type { RawValue } from '../message.js';
import type { OptionalSchema } from '../schema/standard-schema.js';
import { CALL_RULES, type CallOptions, checkObject, checkOptions } from '../options.js';
import { clientClosed, type Router } from '../connection/router.js';
import { RUN_RULES, type RunOptions, SUBSCRIBE_RULES, type SubscribeOptions } from './subscribe-options.js';
import { NEW_SUBSCRIPTION_RULES } from '../admin/subscription.js';
import type { SubscriptionAdmin } from '../admin/subscription-admin.js';

/** @internal */
export interface SubscriberHome {
  readonly router: Router;
  readonly admin: SubscriptionAdmin;

  /** All of the client's, for its close. */
  readonly members: Set<GroupMember>;
  readonly isClosing: () => boolean;
}

/**
 * Run it with a handler, or iterate it. Asking for the next message acknowledges the one before. Leaving the loop hands
 * the message back, unless it was acked. That is free once for each message, and after that it is a failed attempt.
 */
export class Subscriber<Value = RawValue> implements AsyncIterable<DeliveredMessage<Value>>, AsyncDisposable {
  /**
   * The settings in `create` that differ from an existing subscription's, such as `filterTag`. The subscription keeps
   * its own. It is filled before `onAssignment` or a handler is first called.
   */
  differences: readonly string[] = [];

  private readonly members = new Set<GroupMember>();
  private isClosed = false;

  /** @internal */
  constructor(
    private readonly home: SubscriberHome,
    private readonly names: { readonly topic: string; readonly name: string },
    private readonly options: SubscribeOptions<OptionalSchema>,
  ) {}

  /** Joins, and calls the handler until the subscriber or the client is closed. It resolves only then. */
  async run<Schema extends OptionalSchema = undefined>(options: RunOptions<Schema, Value>): Promise<void> {
    checkObject('run', options, '{ eachMessage }');
    checkOptions('run', options, RUN_RULES);

    const { eachMessage, eachBatch } = options;
    const handler = eachMessage ? { eachMessage } : eachBatch && { eachBatch };

    if (handler === undefined || (eachMessage && eachBatch)) {
      throw new TowpathError('INVALID_ARGUMENT', 'run needs one handler. Give eachMessage or eachBatch.');
    }

    await this.join({ handler: handler as Handler, options }).ended;
  }

  [Symbol.asyncIterator](): AsyncIterator<DeliveredMessage<Value>> {
    return this.iterate<DeliveredMessage<Value>>((eachMessage) => ({ eachMessage }) as Handler);
  }

  /** Iterates many messages at a time. */
  batches(): AsyncIterableIterator<DeliveredBatch<Value>> {
    return this.iterate<DeliveredBatch<Value>>((eachBatch) => ({ eachBatch }) as Handler);
  }

  /**
   * For the command line, which only passes messages on: that its output has closed is never their fault.
   * @internal
   */
  relayedBatches(): AsyncIterableIterator<DeliveredBatch> {
    return this.iterate<DeliveredBatch>((eachBatch) => ({ eachBatch }), true);
  }

  /** Lets the handlers at work finish, gives back the rest, and leaves the group for good. */
  async close(options?: CallOptions): Promise<void> {
    checkOptions('close', options, CALL_RULES);
    this.isClosed = true;
    await Promise.all([...this.members].map((member) => member.stop(options)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private join(plan: Omit<MemberPlan, 'topic' | 'name' | 'onDifferences'>): GroupMember {
    const { router, admin, members, isClosing } = this.home;
    const names = { topic: checkTopicName(this.names.topic), name: checkSubscriptionName(this.names.name) };

    checkOptions('subscribe', this.options, SUBSCRIBE_RULES);

    const given = Object.entries(plan.options).filter(([, value]) => value !== undefined);
    const options: SubscribeOptions<OptionalSchema> = { ...this.options, ...Object.fromEntries(given) };

    if (typeof options.create === 'object') {
      checkOptions('create', options.create, NEW_SUBSCRIPTION_RULES);
    }

    if (isClosing()) {
      throw clientClosed();
    }

    const member = new GroupMember(router, admin, {
      ...plan,
      ...names,
      options,
      onDifferences: (settings) => (this.differences = settings),
    });
    const forget = (): void => [members, this.members].forEach((all) => all.delete(member));

    [members, this.members].forEach((all) => all.add(member));
    member.ended.then(forget, forget);

    if (this.isClosed) {
      void member.stop();
    }

    return member;
  }

  /** The handler hands its item to the loop, and returns when the loop comes back for more. */
  private iterate<Item extends { readonly signal: AbortSignal }>(
    handlerOf: (handle: (item: Item) => Promise<void>) => Handler,
    isRelay = false,
  ): AsyncIterableIterator<Item> {
    const turns = new Limiter(1);
    const changed = new Condition();
    let offered: { readonly item: Item; readonly done: Deferred } | undefined;
    let taken: Deferred | undefined;
    let member: GroupMember | undefined;
    let isOver = false;

    const handle = (item: Item): Promise<void> => {
      offered = { item, done: new Deferred() };
      changed.notify();

      return offered.done.promise;
    };
    const end = (): void => {
      isOver = true;
      changed.notify();
    };

    const next = async (): Promise<IteratorResult<Item>> => {
      if (member === undefined && !isOver) {
        member = this.join({
          handler: handlerOf(handle),
          options: { concurrency: 1 },
          isIteration: true,
          hasBegun: () => !isRelay && offered === undefined,
        });
        member.ended.then(end, end);
      }

      for (;;) {
        taken?.resolve();
        await changed.until(() => isOver || offered !== undefined);

        if (isOver || offered === undefined) {
          await member?.ended;

          return { done: true, value: undefined };
        }

        const { item, done } = offered;

        offered = undefined;
        taken = done;

        if (!item.signal.aborted) {
          return { done: false, value: item };
        }
      }
    };

    const iterator: AsyncIterableIterator<Item> = {
      next: () => turns.run(next),
      async return() {
        taken = undefined;
        end();
        await member?.stop({ timeoutMs: 0 });

        return { done: true, value: undefined };
      },
      [Symbol.asyncIterator]: () => iterator,
    };

    return iterator;
  }
}
