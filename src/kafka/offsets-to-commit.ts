// The offsets of a commit, within a transaction or not. It takes a subscribe grant on each topic.

import { create } from '@bufbuild/protobuf';
import type { GroupId } from '../base/ids.js';
import { MAX_METADATA_LENGTH } from '../broker/consumer-groups.js';
import { type CommittedOffset, CommittedOffsetSchema } from '../gen/towpath/internal/v1/partition_pb.js';
import type { Context, Parts } from './api.js';
import * as t from './codec/types.js';
import { type CodeName, errorOf, Failure } from './errors.js';
import { findTopics, partitionIn, withTopics } from './topics.js';

export const COMMITTED_TOPICS = t.rows({
  name: t.string,
  partitions: t.rows({ index: t.int32, errorCode: t.int16 }),
});

interface AskedOffset {
  readonly index: number;
  readonly offset: number;
  readonly leaderEpoch: number;
  readonly metadata: string | null;
}

interface Topic<Partition> {
  readonly name: string;
  readonly partitions: readonly Partition[];
}

export class OffsetsToCommit {
  private constructor(
    private readonly topics: readonly Topic<AskedOffset & { readonly target: GroupId | Failure }>[],
  ) {}

  static async check(
    { metadata }: Pick<Parts, 'metadata'>,
    context: Context,
    asked: readonly Topic<AskedOffset>[],
  ): Promise<OffsetsToCommit> {
    const found = await findTopics(metadata, context, asked, 'subscribe');

    return new OffsetsToCommit(
      withTopics(asked, found).map(([{ name, partitions }, topic]) => ({
        name,
        partitions: partitions.map((each) => ({
          ...each,
          target:
            (each.metadata?.length ?? 0) > MAX_METADATA_LENGTH
              ? new Failure('OFFSET_METADATA_TOO_LARGE')
              : partitionIn(topic, each.index),
        })),
      })),
    );
  }

  /** Those that have passed. */
  get offsets(): CommittedOffset[] {
    return this.topics
      .flatMap(({ partitions }) => partitions)
      .flatMap(({ target, offset, leaderEpoch, metadata }) =>
        target instanceof Failure
          ? []
          : create(CommittedOffsetSchema, {
              partition: BigInt(target),
              offset: BigInt(offset),
              leaderEpoch,
              metadata: metadata ?? '',
            }),
      );
  }

  /** `refusal` is for those that had passed. */
  answer(refusal: Failure | CodeName | undefined): t.WrittenOf<typeof COMMITTED_TOPICS> {
    return this.topics.map(({ name, partitions }) => ({
      name,
      partitions: partitions.map(({ index, target }) => ({
        index,
        ...errorOf(target instanceof Failure ? target : refusal),
      })),
    }));
  }
}
