// The Read and Fetch calls.

import { create } from '@bufbuild/protobuf';
import { Limiter } from '../base/scheduling.js';
import { KIB, MIB, MINUTE_MS } from '../base/units.js';
import { throwIfAborted } from '../base/wait.js';
import {
  type RawDeliveredBatch,
  type RawFetchResponse,
  type RawReadResponse,
  RawReadResponseSchema,
} from '../gen/towpath/internal/v1/raw_pb.js';
import type { FetchRequest, ReadRequest } from '../gen/towpath/v1/broker_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import type { TopicInfo } from '../metadata/state.js';
import type { Sink } from './call.js';
import { Cursor, type CursorParts, type PullLimits } from './cursor.js';
import { targetOf } from './target.js';

const NO_RECORD_LIMIT = 2 ** 32 - 1;
const TAKE: PullLimits = { maxBytes: 512 * KIB, maxRecords: NO_RECORD_LIMIT, maxWaitMs: 0 };
const WAIT: PullLimits = { maxBytes: 0, maxRecords: 0, maxWaitMs: MINUTE_MS };

/** However many partitions a stream has, it holds at most this many responses in memory. */
const RESPONSES_IN_HAND = 4;

export interface ReadParts extends CursorParts {
  readonly metadata: Metadata;
}

export const MAX_FETCH_WAIT_MS = MINUTE_MS;

export async function fetch(
  parts: ReadParts,
  request: FetchRequest,
  signal: AbortSignal,
  deadlineMs: number,
): Promise<RawFetchResponse> {
  const { topic } = await parts.metadata.topic(request.topic, signal, [request.partition]);
  const cursor = await Cursor.open(parts, targetOf(topic, request.partition), request.from, signal);

  // A wait that would outlast the call ends just before it, with no records rather than an error.
  const timeLeftMs = Math.max(Math.floor(deadlineMs - parts.clock.monotonicMs()) - 50, 0);

  return cursor.pull({
    maxBytes: Math.min(request.maxBytes || MIB, 3 * MIB),
    maxRecords: request.maxRecords || NO_RECORD_LIMIT,
    maxWaitMs: Math.min(request.maxWaitMs, MAX_FETCH_WAIT_MS, timeLeftMs),
  });
}

export class ReadSession {
  private readonly turns = new Limiter(RESPONSES_IN_HAND);
  private readonly staleCursors = new Set<Cursor>();

  /** The signal must be aborted once `run` has ended, to stop the partitions that have not. */
  constructor(
    private readonly parts: ReadParts,
    private readonly request: ReadRequest,
    private readonly responses: Sink<RawReadResponse>,
    private readonly signal: AbortSignal,
  ) {}

  async run(): Promise<void> {
    const { partitions, stopAtEnd, cursors, from } = this.request;
    const wanted = [...partitions, ...cursors.map(({ partition }) => partition)];
    const { topic } = await this.parts.metadata.topic(this.request.topic, this.signal, wanted);
    const chosen = partitions.length > 0 ? [...new Set(partitions)] : [...topic.placements.keys()];
    const given = new Map(cursors.map((cursor) => [targetOf(topic, cursor.partition).partition, cursor]));
    const targets = chosen.map((partition) => targetOf(topic, partition));

    const opened = await Promise.all(
      targets.map(async (target) => {
        const own = given.get(target.partition);
        const cursor = await Cursor.open(this.parts, target, own?.from ?? from, this.signal);

        cursor.stopOffset = stopAtEnd
          ? Math.min(Number(own?.endOffset ?? cursor.endOffset), Number.MAX_SAFE_INTEGER)
          : undefined;

        return cursor;
      }),
    );

    await this.send(topic, [], opened);

    const streams = opened.map((cursor) => this.stream(topic, cursor));

    await Promise.all(stopAtEnd || partitions.length > 0 ? streams : [...streams, this.followGrowth(topic)]);
  }

  /** Streams the partitions that are added to the topic, from their start. It ends only by failing. */
  private async followGrowth(known: TopicInfo): Promise<void> {
    const { state, group } = this.parts.metadata;

    await group.until(() => state.latestOf(known).placements.length > known.placements.length, this.signal);

    const topic = state.latestOf(known);
    const added = [...topic.placements.keys()].slice(known.placements.length).map(async (partition) => {
      const cursor = await Cursor.open(this.parts, targetOf(topic, partition), undefined, this.signal);

      await this.send(topic, [], [cursor]);
      await this.stream(topic, cursor);
    });

    await Promise.all([...added, this.followGrowth(topic)]);
  }

  private async stream(topic: TopicInfo, cursor: Cursor): Promise<void> {
    while (!cursor.isDone) {
      throwIfAborted(this.signal);

      if (cursor.offset >= cursor.endOffset) {
        await cursor.pull(WAIT);
      }

      await this.turns.run(async () => {
        const batches = cursor.offset < cursor.endOffset ? (await cursor.pull(TAKE)).batches : [];

        if (this.noteFreshness(cursor) || batches.length > 0) {
          await this.send(topic, batches, []);
        }
      });
    }
  }

  /** Returns whether it changed. */
  private noteFreshness(cursor: Cursor): boolean {
    const wasStale = this.staleCursors.delete(cursor);

    if (cursor.isStale) {
      this.staleCursors.add(cursor);
    }

    return wasStale !== cursor.isStale;
  }

  private send(topic: TopicInfo, batches: RawDeliveredBatch[], opened: readonly Cursor[]): Promise<void> {
    opened.forEach((cursor) => this.noteFreshness(cursor));

    return this.responses.send(
      create(RawReadResponseSchema, {
        batches,
        topicId: topic.id,
        stale: this.staleCursors.size > 0,
        opened: opened.map(({ target, offset, endOffset, stopOffset = endOffset }) => ({
          partition: target.partition,
          startOffset: BigInt(offset),
          endOffset: BigInt(stopOffset),
        })),
      }),
    );
  }
}
