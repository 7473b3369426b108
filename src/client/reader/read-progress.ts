// How far a read has come in each partition, so that it can go on from another node with nothing missed or repeated.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { WIRE_SCOPES } from '../../base/scope-codec.js';
import type { RawReadResponse } from '../../gen/towpath/internal/v1/raw_pb.js';
import {
  type PartitionCursorSchema,
  type ReadRequest,
  ReadRequestSchema,
} from '../../gen/towpath/v1/broker_pb.js';
import { type Position, positionToWire } from '../position.js';
import type { Scope } from '../admin/subscription.js';

export interface ReadPlan {
  readonly topic: string;
  readonly scope: Scope;
  readonly tags: readonly string[];
  readonly from: Position;

  /** The partitions of the topic that begin elsewhere than `from`. */
  readonly fromByPartition?: ReadonlyMap<number, Position>;
  readonly partition: number | undefined;
  readonly stopAtEnd: boolean;
}

type WireCursor = MessageInitShape<typeof PartitionCursorSchema>;

interface Cursor {
  offset: number;

  /** Where a read that stops at the end does so. Compaction may move it on. */
  endOffset: bigint;

  /** A read from the start or from a time passes over expired messages until its first delivery. */
  skipsExpired: boolean;

  /** Of the record before the offset, or 0. By it a node can tell that the record has since been lost and replaced. */
  previousTerm: bigint;
}

interface TopicProgress {
  readonly id: number;
  readonly name: string;
  readonly cursors: Map<number, Cursor>;
}

export class ReadProgress {
  /** Whether a node has fixed the starting position. */
  hasBegun = false;

  private readonly topicsById = new Map<number, TopicProgress>();
  private readonly topicsByName = new Map<string, TopicProgress>();
  private deletionCount = 0;

  constructor(private readonly plan: ReadPlan) {}

  /** The request that goes on from here. */
  nextRequest(): ReadRequest {
    const { topic, scope, tags, from, partition, stopAtEnd } = this.plan;

    return create(ReadRequestSchema, {
      topic,
      scope: WIRE_SCOPES[scope],
      tags: [...tags],
      stopAtEnd,
      from: this.hasBegun ? undefined : positionToWire(from),
      partitions: partition === undefined ? [] : [partition],
      resume: this.hasBegun,
      deletionCount: this.deletionCount,
      cursors: this.hasBegun ? this.reachedCursors() : this.firstCursors(),
    });
  }

  /** Comes before the response's batches are delivered. */
  noteResponse({ opened, deletedTopicIds, deletionCount }: RawReadResponse): void {
    const { plan, hasBegun } = this;

    this.hasBegun = true;
    this.deletionCount = Math.max(this.deletionCount, deletionCount);
    deletedTopicIds.forEach((id) => this.forget(id));

    for (const { topic, topicId, partition, startOffset, endOffset } of opened) {
      const { cursors } = this.topicsById.get(topicId) ?? this.add(topicId, topic);
      const known = cursors.get(partition);

      if (known === undefined) {
        const from = plan.fromByPartition?.get(partition) ?? plan.from;
        const skipsExpired = hasBegun || from === 'start' || from instanceof Date;

        cursors.set(partition, { offset: Number(startOffset), endOffset, skipsExpired, previousTerm: 0n });
      } else {
        known.endOffset = endOffset;
      }
    }
  }

  noteDelivery(topic: string, partition: number, lastOffset: number, term: bigint): void {
    advance(this.topicsByName.get(topic)?.cursors.get(partition), lastOffset + 1, term);
  }

  /** Comes after the response's batches have been delivered, as what was left out lies beyond them. */
  notePassed({ passed }: RawReadResponse): void {
    for (const { topicId, partition, nextOffset, previousTerm } of passed) {
      advance(this.topicsById.get(topicId)?.cursors.get(partition), Number(nextOffset), previousTerm);
    }
  }

  private firstCursors(): WireCursor[] {
    return Array.from(this.plan.fromByPartition ?? [], ([partition, from]) => ({
      partition,
      from: positionToWire(from),
    }));
  }

  private reachedCursors(): WireCursor[] {
    const { stopAtEnd } = this.plan;

    return [...this.topicsById.values()].flatMap(({ id, cursors }) =>
      [...cursors]
        // A partition that is finished must not fail the rest, by being expired or out of reach.
        .filter(([, { offset, endOffset }]) => !stopAtEnd || offset < endOffset)
        .map(([number, { offset, endOffset, skipsExpired, previousTerm }]) => ({
          topicId: id,
          partition: number,
          from: {
            at: {
              case: skipsExpired ? ('offsetOrStart' as const) : ('offset' as const),
              value: BigInt(offset),
            },
            previousTerm,
          },
          endOffset: stopAtEnd ? endOffset : undefined,
        })),
    );
  }

  private add(id: number, name: string): TopicProgress {
    const topic = { id, name, cursors: new Map<number, Cursor>() };

    this.topicsById.set(id, topic);
    this.topicsByName.set(name, topic);

    return topic;
  }

  private forget(id: number): void {
    const topic = this.topicsById.get(id);

    if (topic !== undefined) {
      this.topicsById.delete(id);
      this.topicsByName.delete(topic.name);
    }
  }
}

function advance(cursor: Cursor | undefined, offset: number, previousTerm: bigint): void {
  if (cursor !== undefined) {
    cursor.offset = offset;
    cursor.skipsExpired = false;
    cursor.previousTerm = previousTerm;
  }
}
