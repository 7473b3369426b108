// How a subscription is doing, as the SDK shows it.

import { asBuffer } from '../../base/bytes.js';
import type * as wire from '../../gen/towpath/v1/subscription_pb.js';
import { type Subscription, subscriptionFromWire } from './subscription.js';

export interface MemberDescription {
  readonly id: string;
  readonly name: string;

  /** The node that it is connected to. */
  readonly node: number;
  readonly joinTime: Date;

  /** True if it has missed a deadline and not answered since. It then gets partitions only if all members are. */
  readonly stalled: boolean;
}

export interface StuckMessage {
  readonly offset: number;

  /** The first 256 bytes. */
  readonly key: Buffer | undefined;

  /** How many have failed. */
  readonly attempts: number;
  readonly retryTime: Date;
  readonly lastError: string;
}

/** The numbers are null if the partition's leader did not answer. */
export interface SubscriptionPartition {
  /** Null for the queue of redriven dead letters. */
  readonly topic: string | null;
  readonly partition: number;

  /** The id of the member that it is assigned to. */
  readonly member: string | null;

  /** Rises each time the partition is assigned anew. */
  readonly epoch: number | null;

  /** The lowest offset that is not settled. Only a seek moves it back. */
  readonly cursor: number | null;
  readonly endOffset: number | null;

  /** How many messages are not settled. Those that the filter has not looked at yet are among them. */
  readonly lag: number | null;

  /** The age of the message at the cursor. */
  readonly lagSeconds: number | null;

  /** How long until that message is past its aging time. Null also if there is none, or it never is. */
  readonly retentionLeftSeconds: number | null;
  readonly inFlight: number | null;
  readonly retrying: number | null;

  /** How many messages have ever become dead letters. */
  readonly deadLettered: number | null;

  /** How many messages retention removed before they were settled. */
  readonly missed: number | null;

  /** The first 10 messages that have failed and are not settled. */
  readonly stuck: readonly StuckMessage[];

  /** Why messages wait, for people. */
  readonly obstacle: string | null;
}

export interface SubscriptionDescription extends Subscription {
  /** The sum and the most over the partitions. Null unless all of them answered, lest it be taken for caught up. */
  readonly lag: number | null;
  readonly lagSeconds: number | null;

  /** The least over the partitions that answered. */
  readonly retentionLeftSeconds: number | null;
  readonly members: readonly MemberDescription[];
  readonly partitions: readonly SubscriptionPartition[];

  /** True if a partition did not answer, or the settings and members may be out of date. */
  readonly stale: boolean;
}

export interface CursorMove {
  readonly topic: string;
  readonly partition: number;
  readonly fromOffset: number;
  readonly toOffset: number;
}

function count(value: bigint | number | undefined, per = 1): number | null {
  return value === undefined ? null : Number(value) / per;
}

function partitionFromWire({
  topic,
  partition,
  member,
  epoch,
  progress,
  obstacle,
}: wire.SubscriptionPartition): SubscriptionPartition {
  return {
    topic: topic || null,
    partition,
    member: member || null,
    epoch: Number(epoch) || null,
    cursor: count(progress?.cursor),
    endOffset: count(progress?.endOffset),
    lag: count(progress?.lag),
    lagSeconds: count(progress?.lagMs, 1000),
    retentionLeftSeconds: count(progress?.retentionLeftMs, 1000),
    inFlight: count(progress?.inFlight),
    retrying: count(progress?.retrying),
    deadLettered: count(progress?.deadLettered),
    missed: count(progress?.missed),
    stuck: (progress?.stuck ?? []).map(({ offset, key, attempts, retryTimeMs, lastError }) => ({
      offset: Number(offset),
      key: key && asBuffer(key),
      attempts,
      retryTime: new Date(Number(retryTimeMs)),
      lastError,
    })),
    obstacle: obstacle || null,
  };
}

/** @internal */
export function descriptionFromWire(response: wire.GetSubscriptionResponse): SubscriptionDescription {
  const partitions = response.partitions.map(partitionFromWire);
  const isPartial = partitions.some(({ cursor }) => cursor === null);
  const timesLeft = partitions.flatMap(({ retentionLeftSeconds }) => retentionLeftSeconds ?? []);

  return {
    ...subscriptionFromWire(response.subscription),
    lag: isPartial ? null : partitions.reduce((total, { lag }) => total + (lag ?? 0), 0),
    lagSeconds: isPartial ? null : Math.max(0, ...partitions.map(({ lagSeconds }) => lagSeconds ?? 0)),
    retentionLeftSeconds: timesLeft.length === 0 ? null : Math.min(...timesLeft),
    members: response.members.map(({ id, name, node, joinTimeMs, stalled }) => ({
      id,
      name,
      node,
      joinTime: new Date(Number(joinTimeMs)),
      stalled,
    })),
    partitions,
    stale: response.stale || isPartial,
  };
}
