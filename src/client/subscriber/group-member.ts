// One member of a group, from its join to its leave, carried from node to node as streams break.

import { differencesOf } from '../../base/differences.js';
import { TowpathError } from '../../base/error.js';
import { isTransient, retryDelayMs } from '../../base/retry.js';
import { SECOND_MS } from '../../base/units.js';
import {
  abortable,
  linkSignals,
  onAbort,
  sharedAbortController,
  sleep,
  throwIfAborted,
  timedOut,
  withTimeout,
} from '../../base/wait.js';
import type { Membership } from '../../gen/towpath/v1/broker_pb.js';
import { methods } from '../../protocol/methods.js';
import { type Handler, HandlerPool } from './handler-pool.js';
import type { CallOptions } from '../options.js';
import type { OptionalSchema } from '../schema/standard-schema.js';
import type { Router } from '../connection/router.js';
import type { SubscribeOptions } from './subscribe-options.js';
import { SubscribeStream } from './subscribe-stream.js';
import { SUBSCRIPTION_SETTINGS } from '../../settings/subscription.js';
import { type NewSubscription, stateFromWire } from '../admin/subscription.js';
import type { SubscriptionAdmin } from '../admin/subscription-admin.js';

const DEFAULT_BATCH_SIZE = { eachMessage: 500, eachBatch: 30_000 };

/** Deliveries that are fetched ahead, so that a handler which returns finds work. */
const SPARE_DELIVERIES = 3;

const MAX_ABANDONED = 16;

/** A loop that closes its own client would otherwise wait for itself until the client's timeout. */
const ITERATION_DRAIN_MS = 5 * SECOND_MS;

/** A node that has no quorum says so sooner than this. */
const JOIN_TIMEOUT_MS = 10 * SECOND_MS;
const LEAVE_TIMEOUT_MS = 5 * SECOND_MS;

export interface MemberPlan {
  readonly topic: string;
  readonly name: string;
  readonly options: SubscribeOptions<OptionalSchema>;
  readonly handler: Handler;

  /** A loop has only one body, so it takes nothing more while that is overdue. */
  readonly isIteration?: boolean;

  /** Whether the program has begun on what the handler holds. Default: it has. */
  readonly hasBegun?: () => boolean;

  /** Hears which settings of `create` the subscription has otherwise, before the first delivery. */
  readonly onDifferences: (settings: readonly string[]) => void;
}

export class GroupMember {
  /** Resolves once the member has left or reached the end, and rejects if it cannot go on. */
  readonly ended: Promise<void>;

  private readonly pool: HandlerPool;

  /** The first ends the search for a node. The second also breaks the stream. */
  private readonly stopping = new AbortController();
  private readonly life: ReturnType<typeof linkSignals>;
  private stream: SubscribeStream | undefined;
  private memberId = '';

  /** Aborted when a stop will wait for the handlers no longer. */
  private readonly drainEnded = sharedAbortController();

  /** Since when no node has served the member. */
  private outage: { readonly sinceMs: number; failures: number } | undefined;

  constructor(
    private readonly router: Router,
    private readonly admin: SubscriptionAdmin,
    private readonly plan: MemberPlan,
  ) {
    this.pool = new HandlerPool(router.clock, {
      subscription: plan.name,
      handler: plan.handler,
      schema: plan.options.schema,
      concurrency: plan.options.concurrency ?? 1,
      maxAbandoned: plan.isIteration ? 0 : MAX_ABANDONED,
      onStall: () => this.stream?.tellReadiness(),
    });
    this.life = linkSignals([router.closed]);
    this.ended = this.run();
  }

  /** Lets the handlers at work finish, for as long as the options allow, and leaves. It never rejects. */
  async stop(options: CallOptions = {}): Promise<void> {
    this.stopping.abort();
    await this.drain(options);
    this.stream?.leave(this.plan.hasBegun?.() ?? true);
    await withTimeout(this.router.linkClock, LEAVE_TIMEOUT_MS, [], (signal) =>
      abortable(this.ended, signal),
    ).catch(() => {});
    this.life.release();
  }

  private async run(): Promise<void> {
    const stopListening = onAbort(this.plan.options.signal, () =>
      queueMicrotask(() => void this.stop({ timeoutMs: this.router.timeoutMs })),
    );

    try {
      while (!(await this.tryToServe())) {
        await sleep(this.router.clock, retryDelayMs(this.outage?.failures ?? 1), this.stopping.signal);
      }
    } catch (error) {
      if (!this.stopping.signal.aborted) {
        throw error;
      }
    } finally {
      stopListening();
      await this.drain({});
      this.pool.endSpans();
      this.life.release();
    }
  }

  /** Returns whether the member's work is over, and false if it is to try again. */
  private async tryToServe(): Promise<boolean> {
    const { clock } = this.router;
    const { timeoutMs = this.router.timeoutMs, create = true } = this.plan.options;

    this.outage ??= { sinceMs: clock.monotonicMs(), failures: 0 };

    try {
      if (typeof create === 'object' && this.memberId === '') {
        await this.compare(create, timeoutMs);
      }

      await this.serve();

      return true;
    } catch (error) {
      const failure = TowpathError.from(error).withOutcome('not-written');
      const outage = (this.outage ??= { sinceMs: clock.monotonicMs(), failures: 0 });

      // One that is not durable goes when its only member's stream breaks. Any other was deleted on purpose.
      const mayCreate =
        create !== false && (this.memberId === '' || (create !== true && create.durable === false));

      if (failure.reason === 'SUBSCRIPTION_NOT_FOUND' && mayCreate) {
        await this.create(create === true ? {} : create, timeoutMs);
      } else if (!isTransient(failure)) {
        throw failure;
      } else if (clock.monotonicMs() - outage.sinceMs >= timeoutMs) {
        throw timedOut(failure);
      }

      outage.failures += 1;

      return false;
    }
  }

  private async create(
    settings: Exclude<SubscribeOptions['create'], boolean | undefined>,
    timeoutMs: number,
  ): Promise<void> {
    const { topic, name } = this.plan;
    const wanted = { ...settings, from: settings.from ?? 'start', topic, name, ifNotExists: true };

    await this.admin.createSubscription(wanted, { timeoutMs, signal: this.stopping.signal });
  }

  /** A list needs no partition to answer, as a create or a describe would. */
  private async compare(wanted: NewSubscription, timeoutMs: number): Promise<void> {
    const { topic, name } = this.plan;
    const comparable = (settings: NewSubscription): object => ({
      ...SUBSCRIPTION_SETTINGS.fromSdk(settings),
      expireTime: settings.expireTime,
    });

    if (Object.values(comparable(wanted)).every((value) => value === undefined)) {
      return;
    }

    const listed = await this.admin.listSubscriptions({
      topic,
      prefix: name,
      timeoutMs,
      signal: this.stopping.signal,
    });
    const found = listed.find((other) => other.topic === topic && other.name === name);

    if (found !== undefined) {
      this.plan.onDifferences(differencesOf(comparable(wanted), comparable(found as NewSubscription)));
    }
  }

  private async serve(): Promise<void> {
    const { router, plan } = this;
    const { concurrency = 1, batchSize, memberName, stopAtEnd } = plan.options;
    const { signal } = this.stopping;

    // The first failure may be only that the subscription had to be created, or that the stream before has broken.
    const nearby =
      (this.outage?.failures ?? 0) <= 1 ? await router.connectInZone(plan.topic, { signal }) : undefined;
    const connection = nearby ?? (await abortable(router.connect(), signal));

    throwIfAborted(this.stopping.signal);

    const { scope, release } = linkSignals([this.life.scope.signal]);
    const noAnswer = new TowpathError('UNAVAILABLE', `${connection.address} does not answer the join.`);
    const silence = router.linkClock.after(JOIN_TIMEOUT_MS, () => scope.abort(noAnswer));
    const join = {
      topic: plan.topic,
      subscription: plan.name,
      memberName,
      stopAtEnd,
      previousMemberId: this.memberId,
      maxRecords: batchSize ?? DEFAULT_BATCH_SIZE['eachBatch' in plan.handler ? 'eachBatch' : 'eachMessage'],
      maxDeliveries: concurrency + SPARE_DELIVERIES,
    };

    try {
      this.stream = new SubscribeStream(
        router.clock,
        connection.channel.duplex(methods.subscribe, scope.signal),
        this.pool,
        router.linkClock,
      );
      await this.stream.run(join, (membership) => {
        silence.cancel();
        this.noteMembership(membership);
      });
    } catch (error) {
      router.noteFailure(connection, error);
      throw error;
    } finally {
      this.stream = undefined;
      silence.cancel();
      release();
    }
  }

  private noteMembership({ memberId, state, partitions }: Membership): void {
    this.memberId = memberId;
    this.outage = undefined;
    this.plan.options.onAssignment?.({
      memberId,
      state: stateFromWire(state),
      partitions: partitions.map(({ topic, partition, epoch }) => ({
        topic: topic || null,
        partition,
        epoch: Number(epoch),
      })),
    });
  }

  private async drain({ signal, timeoutMs }: CallOptions): Promise<void> {
    const { router, plan, drainEnded } = this;
    const limitMs = timeoutMs ?? (plan.isIteration ? ITERATION_DRAIN_MS : router.timeoutMs);

    await withTimeout(router.clock, limitMs, [signal, drainEnded.signal, router.closed], (limit) =>
      this.pool.drain(limit),
    ).catch(() => drainEnded.abort());
  }
}
