// How far a read has come in each partition, so that it can go on from another node with nothing missed or repeated.

import { create } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../base/error.js';
import type { RawReadResponse } from '../gen/towpath/internal/v1/raw_pb.js';
import { type ReadRequest, ReadRequestSchema } from '../gen/towpath/v1/broker_pb.js';
import { type Position, positionToWire } from './position.js';

export interface ReadPlan {
  readonly topic: string;
  readonly from: Position;
  readonly partition: number | undefined;
  readonly stopAtEnd: boolean;
}

interface Cursor {
  offset: number;
  readonly endOffset: bigint;

  /** A read from the start or from a time passes over expired messages until its first delivery. */
  skipsExpired: boolean;

  /** Of the last batch delivered, or 0. By it a node can tell that the record has since been lost and replaced. */
  previousTerm: bigint;
}

export class ReadProgress {
  private readonly cursors = new Map<number, Cursor>();
  private topicId: number | undefined;

  constructor(private readonly plan: ReadPlan) {}

  /** Whether a node has fixed the starting position. */
  get hasBegun(): boolean {
    return this.topicId !== undefined;
  }

  /** The request that goes on from here. */
  nextRequest(): ReadRequest {
    const { topic, from, partition, stopAtEnd } = this.plan;
    const { hasBegun } = this;
    const chosen = partition === undefined ? [] : [partition];

    return create(ReadRequestSchema, {
      topic,
      stopAtEnd,

      // Once the read has begun, a partition without a cursor is one that was added since.
      from: positionToWire(hasBegun ? 'start' : from),
      partitions: hasBegun && stopAtEnd ? [...this.cursors.keys()] : chosen,
      cursors: [...this.cursors].map(([id, { offset, endOffset, skipsExpired, previousTerm }]) => ({
        partition: id,
        from: {
          at: {
            case: skipsExpired ? ('offsetOrStart' as const) : ('offset' as const),
            value: BigInt(offset),
          },
          previousTerm,
        },
        endOffset: stopAtEnd ? endOffset : undefined,
      })),
    });
  }

  noteResponse({ topicId, opened }: RawReadResponse): void {
    const { topic, from } = this.plan;
    const skipsExpired = this.hasBegun || from === 'start' || from instanceof Date;

    if (topicId !== (this.topicId ??= topicId)) {
      throw new TowpathError(
        'TOPIC_NOT_FOUND',
        `Topic ${quote(topic)} was deleted during the read. Start a new one.`,
      );
    }

    for (const { partition, startOffset, endOffset } of opened) {
      if (!this.cursors.has(partition)) {
        this.cursors.set(partition, {
          offset: Number(startOffset),
          endOffset,
          skipsExpired,
          previousTerm: 0n,
        });
      }
    }
  }

  noteDelivery(partition: number, lastOffset: number, term: bigint): void {
    const cursor = this.cursors.get(partition);

    if (cursor !== undefined) {
      cursor.offset = lastOffset + 1;
      cursor.skipsExpired = false;
      cursor.previousTerm = term;
    }
  }
}
