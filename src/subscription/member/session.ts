// One Subscribe stream. The node is the group member on the client's behalf: it joins, runs a feed for each partition
// that it is assigned, passes settlements on, and leaves.

import { create } from '@bufbuild/protobuf';
import { storableError } from '../../masking/error-text.js';
import { isDenial, quote, TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { type GroupId, randomId } from '../../base/ids.js';
import { retry } from '../../base/retry.js';
import { Limiter } from '../../base/scheduling.js';
import { SECOND_MS } from '../../base/units.js';
import {
  abortable,
  abortReason,
  Condition,
  DEFAULT_TIMEOUT_MS,
  linkSignals,
  withTimeout,
} from '../../base/wait.js';
import { MemberChangeSchema } from '../../gen/towpath/internal/v1/peer_pb.js';
import { Disposition } from '../../gen/towpath/internal/v1/window_pb.js';
import {
  type AssignedPartition,
  AssignedPartitionSchema,
  type Join,
  type Settlement,
  type SubscribeRequest,
  SubscriptionState,
} from '../../gen/towpath/v1/broker_pb.js';
import { type Member, MemberSchema } from '../../gen/towpath/v1/subscription_pb.js';
import { stateOf, type SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import { MAX_ACK_DEADLINE_MS } from '../../settings/subscription.js';
import { Feed } from './feed.js';
import { InFlight, type MemberConnection } from './in-flight.js';
import type { MemberParts } from './parts.js';
import { sourceOf } from '../source.js';
import { inspectWindow } from '../window-calls.js';

const DISPOSITIONS = { ack: Disposition.ACKED, nack: Disposition.FAILED, release: Disposition.RELEASED };
const HANDED_BACK_ERROR = 'A member began on it and handed it back, more than once.';

/** The stream is not read while this many settlements are unanswered. */
const MAX_UNANSWERED = 1024;

/** How long each step of leaving may take. What is left undone falls to the reconciler. */
const LEAVE_TIMEOUT_MS = 5 * SECOND_MS;

export class MemberSession {
  readonly member: Member;

  private readonly inFlight: InFlight;
  private readonly feeds = new Map<string, Feed>();

  /** This scope outlives the call, so that a client's last words still reach the windows. */
  private readonly life: ReturnType<typeof linkSignals>;
  private readonly announcements = new Limiter(1);
  private readonly answered = new Condition();
  private unanswered = 0;

  /** With `stop_at_end`, each partition's end at the join, until it is reached. */
  private ends: Map<GroupId, bigint> | undefined;
  private hasFeeds = false;
  private hasCrashed = false;

  /** Whether the metadata has changed for this member since it last looked. Others' joins and leaves need not. */
  private isOutdated = false;
  private readonly news = new Condition();

  constructor(
    private readonly parts: MemberParts,
    private subscription: SubscriptionInfo,
    private readonly join: Join,
    private readonly connection: MemberConnection,
  ) {
    const { clock, random, nodeId, closed } = parts;

    this.life = linkSignals([closed]);
    this.member = create(MemberSchema, {
      id: randomId(random),
      name: join.memberName,
      node: nodeId,
      joinTimeMs: BigInt(clock.wallMs()),
    });
    this.inFlight = new InFlight({
      clock,
      ...connection,
      maxDeliveries: join.maxDeliveries,
      subscription: () => this.subscription,
      tracer: parts.tracer,
      storableError: (topic, error) => storableError(parts.metadata.state, topic, error),
      readBudget: parts.readBudget,
      announce: (stalled) => this.announce(stalled),
    });
  }

  /** Whether the member holds nothing, and every feed waits for its window. */
  get isIdle(): boolean {
    return (
      this.hasFeeds && this.inFlight.isEmpty && [...this.feeds.values()].every(({ isWaiting }) => isWaiting)
    );
  }

  noteChange(): void {
    this.isOutdated = true;
    this.news.notify();
  }

  /** An expiry and the loss of a quorum change nothing in the metadata. */
  review(): void {
    this.news.notify();
  }

  async run(requests: AsyncIterator<SubscribeRequest>, signal: AbortSignal): Promise<void> {
    const { scope, release } = linkSignals([signal]);

    try {
      await withTimeout(this.parts.clock, DEFAULT_TIMEOUT_MS, [signal], (limit) => this.enter(limit));
      await Promise.race([
        this.receive(requests, scope.signal),
        this.follow(scope.signal),
        this.reachEnd(scope.signal),
      ]);
    } finally {
      // A member that loses its grant has not crashed, and its messages are not to blame.
      this.hasCrashed ||= signal.aborted && !isDenial(abortReason(signal));
      release();
      await this.leave();
    }
  }

  private async enter(signal: AbortSignal): Promise<void> {
    const { metadata, permits } = this.parts;
    const { previousMemberId, stopAtEnd } = this.join;

    if (stopAtEnd) {
      const ends = metadata.state
        .sourcesOf(this.subscription)
        .filter(
          (group) =>
            !permits.whyBlocked(this.subscription, sourceOf(metadata.state, group)?.topic || undefined),
        )
        .map(async (group) => [group, await this.endOf(group, signal)] as const);

      this.ends = new Map(await Promise.all(ends));
    }

    await this.changeMembers({ member: this.member, joins: true, leavingIds: [previousMemberId] }, signal);
  }

  /** Returns when the client leaves. */
  private async receive(requests: AsyncIterator<SubscribeRequest>, signal: AbortSignal): Promise<void> {
    for (;;) {
      // A stream that fails, like one that ends unasked, is a crash.
      const next = await abortable(requests.next(), signal).catch((error: unknown) => {
        this.hasCrashed ||= !signal.aborted;
        throw error;
      });

      if (next.done) {
        this.hasCrashed = true;

        return;
      }

      const { kind } = next.value;

      if (kind.case === 'leave') {
        return;
      }

      if (kind.case === undefined || kind.case === 'join') {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          'After the join, a request must be an ack, nack, release, extend, readiness or leave.',
        );
      }

      if (kind.case === 'extend') {
        this.inFlight.extend(
          Number(kind.value.deliveryId),
          Math.min(kind.value.durationMs, MAX_ACK_DEADLINE_MS),
        );
      } else if (kind.case === 'readiness') {
        this.inFlight.noteReadiness(kind.value.stalled);
      } else if (kind.case === 'release' && kind.value.begun) {
        void this.settle({ ...kind.value, error: HANDED_BACK_ERROR }, Disposition.HANDED_BACK);
      } else {
        void this.settle(kind.value, DISPOSITIONS[kind.case]);
      }

      await this.answered.until(() => this.unanswered < MAX_UNANSWERED, signal);
    }
  }

  private async settle(settlement: Settlement, disposition: Disposition): Promise<void> {
    const { deliveryId, confirmationId: id } = settlement;

    this.unanswered += 1;

    const refusal = await this.passOn(settlement, disposition).catch((failure: unknown) =>
      errorToWire(TowpathError.from(failure)),
    );

    if (refusal || id !== 0n) {
      await this.connection.send({
        case: 'confirmation',
        value: { id, deliveryId, error: refusal || undefined },
      });
    }

    this.unanswered -= 1;
    this.answered.notify();
  }

  private async passOn(settlement: Settlement, disposition: Disposition): Promise<void> {
    const { deliveryId, records, error, confirmationId } = settlement;
    const isNack = disposition === Disposition.FAILED;
    const isUrgent = confirmationId !== 0n || isNack || disposition === Disposition.HANDED_BACK;
    const delayMs = isNack ? settlement.delayMs : undefined;

    if (delayMs !== undefined) {
      await this.parts.metadata.requireLevel(FeatureLevel.two, 'A nack with a delay', undefined);
    }

    await this.inFlight.settle(Number(deliveryId), records, { disposition, isUrgent, error, delayMs });
  }

  /** Follows the member's assignment, and returns only with `stop_at_end`, once the subscription stops delivering. */
  private async follow(signal: AbortSignal): Promise<void> {
    const { clock, metadata, nodeId } = this.parts;
    const { state, group } = metadata;
    let told = '';

    for (;;) {
      this.isOutdated = false;

      const subscription = (this.subscription = state.latestOfSubscription(this.subscription));
      const standing = stateOf(subscription, clock.wallMs());
      const listed = subscription.stored.members.find(({ id }) => id === this.member.id);

      if (group.isStale || listed === undefined) {
        this.life.release();

        throw new TowpathError(
          'UNAVAILABLE',
          `Node ${nodeId} has lost touch with the group of subscription ${quote(subscription.name)}. Join again, through any node.`,
        );
      }

      const partitions = this.runFeeds();
      const { ackDeadlineMs } = subscription.settings;
      const news = [standing, ackDeadlineMs, listed.stalled, ...this.feeds.keys()].join();

      if (news !== told) {
        told = news;
        await this.connection.send({
          case: 'membership',
          value: {
            memberId: this.member.id,
            partitions,
            state: standing,
            ackDeadlineMs,
            stalled: listed.stalled,
          },
        });
      }

      if (this.join.stopAtEnd && standing !== SubscriptionState.ACTIVE) {
        return;
      }

      await this.news.until(
        () => this.isOutdated || group.isStale || stateOf(subscription, clock.wallMs()) !== standing,
        signal,
      );
    }
  }

  /** Starts and revokes feeds, and returns the partitions that the member now has. */
  private runFeeds(): AssignedPartition[] {
    const { id: subscriptionId, stored } = this.subscription;
    const former = new Map(this.feeds);
    const own = stored.assignments.filter(({ member }) => stored.members[member]?.id === this.member.id);

    this.feeds.clear();
    this.hasFeeds = true;

    const partitions = own.flatMap(({ group: wireGroup, epoch }) => {
      const group = Number(wireGroup);
      const names = sourceOf(this.parts.metadata.state, group);

      if (names === undefined) {
        return [];
      }

      const key = `${group} ${epoch}`;
      const source = create(AssignedPartitionSchema, { ...names, epoch });
      const endOffset = this.ends && (this.ends.get(group) ?? 0n);
      const plan = { subscriptionId, group, source, endOffset, maxRecords: this.join.maxRecords };

      this.feeds.set(
        key,
        former.get(key) ?? new Feed(this.parts, this.inFlight, plan, this.life.scope.signal),
      );
      former.delete(key);

      return [source];
    });

    former.forEach((feed) => feed.revoke());

    return partitions;
  }

  /** Resolves once every cursor has reached its end. Without `stop_at_end`, it never resolves. */
  private async reachEnd(signal: AbortSignal): Promise<void> {
    const { clock, atWindow } = this.parts;

    if (this.ends === undefined) {
      return this.answered.until(() => false, signal);
    }

    const waits = [...this.ends].map(([group, offset]) =>
      retry(clock, signal, () =>
        atWindow(this.subscription.id, group, (calls, window) =>
          calls.awaitCursor({ window, offset }, signal),
        ),
      )
        .catch(unlessTopicIsGone)
        .then(() => this.noteEndReached(group)),
    );

    await Promise.all(waits);
  }

  /** A member that only waits for the others must not keep later records from them. */
  private noteEndReached(group: GroupId): void {
    const { members, assignments } = this.subscription.stored;
    const own = assignments.filter(({ member }) => members[member]?.id === this.member.id);

    this.ends?.delete(group);

    if (this.ends?.size && !own.some((assignment) => this.ends?.has(Number(assignment.group)))) {
      this.inFlight.noteReadiness(true);
    }
  }

  private async endOf(group: GroupId, signal: AbortSignal): Promise<bigint> {
    const inspected = await inspectWindow(this.parts, this.subscription.id, group, signal).catch(
      unlessTopicIsGone,
    );

    return inspected?.progress?.endOffset ?? 0n;
  }

  private announce(stalled: boolean): Promise<void> {
    return this.announcements
      .run(() => this.changeMembers({ member: { ...this.member, stalled } }, this.life.scope.signal))
      .catch(() => {});
  }

  /** A node that shuts down or has lost touch leaves its member listed, for the client to take over from another. */
  private async leave(): Promise<void> {
    const { clock, closed } = this.parts;

    if (this.life.scope.signal.aborted) {
      return;
    }

    const briefly = (work: (signal: AbortSignal) => Promise<unknown>): Promise<unknown> =>
      withTimeout(clock, LEAVE_TIMEOUT_MS, [closed], (signal) => abortable(work(signal), signal)).catch(
        () => {},
      );

    this.feeds.forEach((feed) => feed.revoke());

    await briefly(async (signal) => {
      await this.inFlight.abandon(this.hasCrashed);
      await this.answered.until(() => this.unanswered === 0, signal);
    });

    this.life.release();
    await briefly((signal) => this.changeMembers({ leavingIds: [this.member.id] }, signal));
  }

  private async changeMembers(
    change: { member?: Member; joins?: boolean; leavingIds?: string[] },
    signal: AbortSignal,
  ): Promise<void> {
    const value = create(MemberChangeSchema, { ...change, subscriptionId: this.subscription.id });

    await this.parts.change({ case: 'changeMembers', value }, signal);
  }
}

function unlessTopicIsGone(error: unknown): undefined {
  if (TowpathError.from(error).reason !== 'TOPIC_NOT_FOUND') {
    throw error;
  }

  return undefined;
}
