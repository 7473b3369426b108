// The Subscribe streams of this node.

import { quote, TowpathError } from '../../base/error.js';
import { abortable } from '../../base/wait.js';
import type { Join, SubscribeRequest } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import { type Follower, followMetadata } from '../../metadata/follow.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import type { MemberConnection } from './in-flight.js';
import type { MemberParts } from './parts.js';
import { MemberSession } from './session.js';

const MAX_RECORDS = 50_000;
const MAX_DELIVERIES = 1024;
const DEFAULT_DELIVERIES = 16;
const MAX_NAME_BYTES = 255;
const REVIEW_INTERVAL_MS = 250;

/** Each check throws if the caller may not be a member. */
export interface Admission {
  /** Called before the subscription is looked up. */
  checkTopic(topic: string): void;
  checkSubscription(subscription: SubscriptionInfo): void;
}

/** Returns the join with its defaults filled in. */
function checkJoin({ kind }: SubscribeRequest): Join {
  if (kind.case !== 'join') {
    throw new TowpathError('INVALID_ARGUMENT', 'The first request of a Subscribe stream must be a join.');
  }

  const { maxRecords, maxDeliveries, memberName, previousMemberId } = kind.value;

  if (maxRecords > MAX_RECORDS || maxDeliveries > MAX_DELIVERIES) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A member can take at most ${MAX_DELIVERIES} deliveries of at most ${MAX_RECORDS} records. Ask for fewer.`,
    );
  }

  if (Buffer.byteLength(memberName) > MAX_NAME_BYTES || previousMemberId.length > MAX_NAME_BYTES) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A member's name or id can have at most ${MAX_NAME_BYTES} bytes. Shorten it.`,
    );
  }

  return { ...kind.value, maxRecords: maxRecords || 1, maxDeliveries: maxDeliveries || DEFAULT_DELIVERIES };
}

export class Members {
  /** The sessions, by member id. */
  private readonly sessions = new Map<string, MemberSession>();
  private callCount = 0;
  private isFollowing = false;

  constructor(private readonly parts: MemberParts) {}

  /** Whether no member is joining, leaving or holding anything. */
  get areIdle(): boolean {
    return this.callCount === this.sessions.size && [...this.sessions.values()].every(({ isIdle }) => isIdle);
  }

  /** A subscription that is being created may be about to get a member. */
  expecting<T>(creation: Promise<T>): Promise<T> {
    this.callCount += 1;

    return creation.finally(() => (this.callCount -= 1));
  }

  has(memberId: string): boolean {
    return this.sessions.has(memberId);
  }

  async serve(
    stream: AsyncIterable<SubscribeRequest>,
    connection: MemberConnection,
    signal: AbortSignal,
    admission: Admission,
  ): Promise<void> {
    const requests = stream[Symbol.asyncIterator]();
    const first = await abortable(requests.next(), signal);

    if (first.done) {
      return;
    }

    const join = checkJoin(first.value);
    let session: MemberSession | undefined;

    admission.checkTopic(join.topic);
    this.callCount += 1;

    try {
      const { metadata } = this.parts;
      const { subscription, isStale } = await metadata.subscription(
        { topic: join.topic, name: join.subscription },
        signal,
      );

      if (isStale) {
        throw metadata.group.notLeading();
      }

      admission.checkSubscription(subscription);

      if (subscription.type !== DeliveryType.PULL) {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          `Subscription ${quote(subscription.name)} is pushed by the broker, and has no members. Create another for them.`,
        );
      }

      session = new MemberSession(this.parts, subscription, join, connection);
      this.sessions.set(session.member.id, session);
      this.follow();
      await session.run(requests, signal);
    } finally {
      this.callCount -= 1;
      this.sessions.delete(session?.member.id ?? '');
    }
  }

  /** Follows the metadata from the first member on, until the node shuts down, which ends the sessions too. */
  private follow(): void {
    if (this.isFollowing) {
      return;
    }

    const { clock, metadata, closed } = this.parts;
    const follower: Follower = {
      onChange: ({ members }) => members.forEach((id) => this.sessions.get(id)?.noteChange()),
      interval: { ms: REVIEW_INTERVAL_MS, call: () => this.sessions.forEach((session) => session.review()) },
    };

    this.isFollowing = true;
    followMetadata(clock, metadata, follower, closed).catch(() => {});
  }
}
