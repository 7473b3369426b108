// Reads one replica's committed records. It hands out none that is past its retention time, whether or not retention
// has removed it yet.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { messageIdPrefix, partitionOf } from '../base/ids.js';
import { KIB } from '../base/units.js';
import { throwIfAborted, withTimeout } from '../base/wait.js';
import type { ClusterTime } from '../env/clock.js';
import {
  type RawDeliveredBatch,
  RawDeliveredBatchSchema,
  type RawFetchResponse,
  RawFetchResponseSchema,
} from '../gen/towpath/internal/v1/raw_pb.js';
import { Edge, type Position } from '../gen/towpath/v1/broker_pb.js';
import { sliceBatch } from '../record/scan.js';
import { bytesOfBatches } from '../record/select.js';
import type { Group } from '../replication/group.js';
import type { Entry } from '../storage/entry.js';
import { oldestLiveTimeMs } from './retention.js';
import type { PartitionState } from './state.js';
import type { TopicView } from './topic-view.js';

/** About what a delivered batch takes beside its records and its topic's name. */
const ENVELOPE_BYTES = 64;

/** How much a delivery may keep alive of what was read beside it, if that is also more than its own size. */
const MAX_SPARE_BYTES = 64 * KIB;

export interface SeekResult {
  readonly offset: number;
  readonly endOffset: number;
  readonly isStale: boolean;
}

export interface Pull {
  readonly offset: number;

  /** Whether to move on to the start if retention has passed the offset, rather than fail. */
  readonly skipExpired: boolean;

  /** The offset to stop before. May be infinite. */
  readonly endOffset: number;
  readonly maxBytes: number;

  /** 0 only waits for a record. */
  readonly maxRecords: number;
  readonly maxWaitMs: number;
}

/** A slow consumer holds a batch for long, and a view of a few records would hold all of a large entry. */
function detached(batches: RawDeliveredBatch[], entries: readonly Entry[]): RawDeliveredBatch[] {
  const usedBytes = bytesOfBatches(batches);
  const spareBytes = entries.reduce((total, { payload }) => total + payload.length, 0) - usedBytes;

  return spareBytes > Math.max(usedBytes, MAX_SPARE_BYTES)
    ? batches.map((view) => ({ ...view, batch: Buffer.from(view.batch) }))
    : batches;
}

export class PartitionReader {
  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: Pick<PartitionState, 'nonces'>,
    private readonly topic: () => TopicView,
  ) {}

  /** Waits until the replica has every write that was acknowledged before the call, and resolves a position. */
  async seek(position: Position | undefined, signal: AbortSignal): Promise<SeekResult> {
    this.refuseIfHealing();

    const isStale = (await this.group.catchUp(signal)) === 'stale';
    const at = position?.at;
    const fromTimeMs = at?.case === 'timeMs' ? Number(at.value) : -Infinity;
    const shownFromMs = oldestLiveTimeMs(this.topic().settings.retentionMs, this.clock.presumedMs());
    const start = await this.firstOffsetSince(Math.max(fromTimeMs, shownFromMs));
    const { endOffset } = this;

    if (at?.case !== 'offset' && at?.case !== 'offsetOrStart') {
      return { offset: at?.case === 'edge' && at.value === Edge.END ? endOffset : start, endOffset, isStale };
    }

    const offset = at.case === 'offset' ? Number(at.value) : Math.max(Number(at.value), start);

    // Another replica may have served that offset. Only a leader can say that it does not exist.
    if (offset > endOffset && isStale) {
      throw this.group.notLeading();
    }

    if (offset > endOffset && position?.previousTerm) {
      throw this.reused(offset - 1);
    }

    if (offset < start || offset > endOffset) {
      throw this.outOfRange(offset, start);
    }

    if (position?.previousTerm && offset > 0) {
      await this.checkNotReused(offset - 1, Number(position.previousTerm), signal);
    }

    return { offset, endOffset, isStale };
  }

  /** The oldest offset that retention has surely not passed, as far as this replica knows. */
  startOffset(): Promise<number> {
    return this.firstOffsetSince(-Infinity);
  }

  async pull(pull: Pull, signal: AbortSignal): Promise<RawFetchResponse> {
    let { offset } = pull;
    let batches: RawDeliveredBatch[] | undefined;

    await this.waitForRecord(pull, signal);

    while (
      batches === undefined &&
      pull.maxRecords > 0 &&
      offset < Math.min(this.endOffset, pull.endOffset)
    ) {
      const entries = await this.readEntries(offset, pull.maxBytes, signal);
      const isRecent = (entries[0]?.records?.appendTimeMs ?? -Infinity) >= this.oldestLiveTimeMs;

      // A record that a slow clock has stamped lives for as long as one before it does.
      const firstLive = isRecent ? offset : await this.passExpired(offset, pull.skipExpired);

      if (firstLive === offset && entries.length > 0) {
        ({ batches, nextOffset: offset } = this.deliver(entries, { ...pull, offset }));
      } else {
        offset = firstLive;
      }
    }

    return create(RawFetchResponseSchema, {
      batches,
      nextOffset: BigInt(offset),
      endOffset: BigInt(this.endOffset),
      stale: this.group.isStale,
    });
  }

  /** While a snapshot is being installed, the log's start is ahead of the applied state. */
  private get endOffset(): number {
    return Math.max(this.group.endOffset, this.group.log.startOffset);
  }

  private get oldestLiveTimeMs(): number {
    return oldestLiveTimeMs(this.topic().settings.retentionMs, this.clock.earliestMs());
  }

  /** The first record that has not expired and was appended at or after the time, or else the end. */
  private async firstOffsetSince(timeMs: number): Promise<number> {
    const { log, appliedIndex, endOffset } = this.group;
    const found = await this.fromLog(
      log.reader.offsetAtTime(Math.max(timeMs, this.oldestLiveTimeMs), appliedIndex, this.clock.latestMs()),
    );

    return Math.max(Math.min(found ?? endOffset, endOffset), log.startOffset);
  }

  /** Also ends when the replica turns stale or fresh, so that a waiting reader hears of it. */
  private async waitForRecord({ offset, endOffset, maxWaitMs }: Pull, signal: AbortSignal): Promise<void> {
    const { group } = this;
    const { isStale } = group;
    const isOver = (): boolean => group.endOffset > offset || group.isStale !== isStale;

    if (group.stopped || (isStale && !isOver() && endOffset !== Infinity)) {
      throw group.notLeading();
    }

    if (maxWaitMs > 0 && !isOver()) {
      await withTimeout(this.clock, maxWaitMs, [signal], (scope) => group.until(isOver, scope)).catch(
        (error: unknown) => {
          throwIfAborted(signal);

          if (TowpathError.from(error).reason !== 'TIMED_OUT') {
            throw error;
          }
        },
      );
    }
  }

  /** A replica that is being refilled may take long to catch up, and another can serve the read now. */
  private refuseIfHealing(): void {
    const { standing, leader } = this.group;

    if (standing === 'incomplete' || (standing === 'suspect' && leader !== undefined)) {
      throw this.group.notLeading();
    }
  }

  private async checkNotReused(offset: number, term: number, signal: AbortSignal): Promise<void> {
    const [entry] = await this.readEntries(offset, 1, signal);

    if (entry !== undefined && entry.term !== term) {
      throw this.reused(offset);
    }
  }

  private reused(offset: number): TowpathError {
    return new TowpathError(
      'OFFSET_REUSED',
      `${this.group.name} has lost the record that was read at offset ${offset}, and gives its offset to another. ` +
        'Read again from an earlier offset or time.',
    );
  }

  private async readEntries(offset: number, maxBytes: number, signal: AbortSignal): Promise<Entry[]> {
    const { log, appliedIndex } = this.group;
    const entries = await this.fromLog(
      log.reader.readForConsumer({ offset }, appliedIndex, maxBytes, signal),
    );

    throwIfAborted(signal);

    return entries;
  }

  /** Damage stops the replica, to be repaired, with an error that sends the read on to another. */
  private async fromLog<T>(read: Promise<T>): Promise<T> {
    try {
      return await read;
    } catch (error) {
      this.group.fail(error);
      throw this.group.notLeading();
    }
  }

  private async passExpired(offset: number, maySkip: boolean): Promise<number> {
    const start = await this.startOffset();

    if (start > offset && !maySkip) {
      throw this.outOfRange(offset, start);
    }

    return Math.max(offset, start);
  }

  private deliver(
    entries: readonly Entry[],
    pull: Pull,
  ): { batches: RawDeliveredBatch[]; nextOffset: number } {
    const topic = this.topic().name;
    const endOffset = Math.min(pull.endOffset, pull.offset + pull.maxRecords);
    const batches: RawDeliveredBatch[] = [];
    let nextOffset = pull.offset;
    let bytesLeft = pull.maxBytes;

    for (const { records, payload, term } of entries) {
      if (records === undefined) {
        continue;
      }

      if (nextOffset >= endOffset || (batches.length > 0 && payload.length > bytesLeft)) {
        break;
      }

      const skip = nextOffset - records.baseOffset;
      const maxRecords = endOffset - nextOffset;
      const isWhole = skip === 0 && records.recordCount <= maxRecords && payload.length <= bytesLeft;
      const { bytes, recordCount } = isWhole
        ? { bytes: payload, recordCount: records.recordCount }
        : sliceBatch(payload, { skip, maxRecords, maxBytes: bytesLeft });

      batches.push(
        create(RawDeliveredBatchSchema, {
          topic,
          partition: partitionOf(this.group.id),
          baseOffset: BigInt(nextOffset),
          appendTimeMs: BigInt(records.appendTimeMs),
          batch: bytes,
          term: BigInt(term),
          idPrefix: messageIdPrefix(this.group.id, this.state.nonces.at(nextOffset)),
        }),
      );
      nextOffset += recordCount;
      bytesLeft -= bytes.length + topic.length + ENVELOPE_BYTES;

      if (skip + recordCount < records.recordCount) {
        break;
      }
    }

    return { batches: detached(batches, entries), nextOffset };
  }

  private outOfRange(offset: number, startOffset: number): TowpathError {
    const { endOffset } = this;
    const cause = offset < startOffset ? 'retention has removed it' : 'it is past the end';

    return new TowpathError(
      'OFFSET_OUT_OF_RANGE',
      `${this.group.name} has no offset ${offset}: ${cause}. Choose an offset from ${startOffset} to ${endOffset}.`,
      { validRange: { partition: partitionOf(this.group.id), startOffset, endOffset } },
    );
  }
}
