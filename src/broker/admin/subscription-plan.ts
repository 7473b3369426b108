// Turns the positions in a change of a subscription into offsets. That is done before the metadata is asked, so that a
// change which is interrupted is finished at the same offsets, and a bad position changes nothing.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../../base/error.js';
import { retry } from '../../base/retry.js';
import { checkTopicName, type TreeScope } from '../../base/topic-name.js';
import type { ClusterTime } from '../../env/clock.js';
import type { SeekStepSchema } from '../../gen/towpath/internal/v1/metadata_pb.js';
import { Edge, type Position, PositionSchema } from '../../gen/towpath/v1/broker_pb.js';
import type * as wire from '../../gen/towpath/v1/subscription_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import { startFromWire } from '../../partition/read-codec.js';
import type { ReadPath } from '../read/read-path.js';
import { type Target, targetsOf } from '../target.js';
import { mapTargets } from './fan-out.js';

const START = create(PositionSchema, { at: { case: 'edge', value: Edge.START } });

export const END = create(PositionSchema, { at: { case: 'edge', value: Edge.END } });

export type Step = MessageInitShape<typeof SeekStepSchema> & { toOffset: bigint };

export class SeekPlanner {
  constructor(
    private readonly clock: ClusterTime,
    private readonly metadata: Metadata,
    private readonly reads: ReadPath,
  ) {}

  targetsIn(topic: string, scope: TreeScope): Target[] {
    return this.metadata.state.topicsIn(topic, scope).flatMap(targetsOf);
  }

  /** A step for each target, in their order. */
  planSteps(
    targets: readonly Target[],
    positionIn: (target: Target) => Position,
    signal: AbortSignal,
  ): Promise<Step[]> {
    return mapTargets(targets, async (target) => ({
      group: BigInt(target.group),
      toOffset: (await this.resolve(target, positionIn(target), signal)).offset,
    }));
  }

  /** Passes over what has been appended since the subscription expired, if it has. */
  planRenewal({ topic, settings, expireTimeMs }: SubscriptionInfo, signal: AbortSignal): Promise<Step[]> {
    const lapsed = expireTimeMs <= this.clock.earliestMs() ? this.targetsIn(topic, settings.scope) : [];

    return mapTargets(lapsed, async (target) => {
      const expiry = create(PositionSchema, { at: { case: 'timeMs', value: BigInt(expireTimeMs) } });
      const { offset, endOffset } = await this.resolve(target, expiry, signal);

      return { group: BigInt(target.group), skipFromOffset: offset, toOffset: endOffset };
    });
  }

  /** The offset itself, or else the edge of the partition that it lies beyond. */
  async nearest(target: Target, wanted: bigint, signal: AbortSignal): Promise<bigint> {
    const { offset: startOffset, endOffset } = await this.resolve(target, START, signal);

    return wanted < startOffset ? startOffset : wanted > endOffset ? endOffset : wanted;
  }

  /** Only an offset that a leader has confirmed will do. */
  private resolve(
    target: Target,
    position: Position,
    signal: AbortSignal,
  ): Promise<{ offset: bigint; endOffset: bigint }> {
    return retry(this.clock, signal, async () => {
      if (this.metadata.state.isDeleted(target.topic.id)) {
        return { offset: 0n, endOffset: 0n };
      }

      const { offset, endOffset, isStale } = await this.reads.seek(target, startFromWire(position), signal);

      if (isStale) {
        throw new TowpathError(
          'NO_LEADER',
          `Partition ${target.partition} of topic ${quote(target.topic.name)} has no leader. Check "towpath cluster health".`,
        );
      }

      return { offset: BigInt(offset), endOffset: BigInt(endOffset) };
    });
  }
}

/** The partitions that a seek means. */
export function targetsOfSeek(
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
