// Copies one partition, a turn at a time. The target's end says where to go on, so a turn that fails leaves nothing to undo.

import { TowpathError } from '../../base/error.js';
import { readAhead } from '../../base/scheduling.js';
import { MIB } from '../../base/units.js';
import type { ImportBatchesResponse, SourceRecord } from '../../gen/towpath/v1/import_pb.js';
import type { Call } from '../backup/job.js';
import { committedIn, type Range, rangesOf } from './committed.js';
import { type Bounds, type Source, type SourcePartition, titleOf } from './source.js';

const RANGES_IN_FLIGHT = 3;

/** After this much the others get their turns, so that a large partition does not let theirs expire. */
const TURN_BYTES = 256 * MIB;

export interface CopyParts {
  readonly source: Source;
  readonly call: Call;
  readonly allowExpired: boolean | undefined;
}

export class PartitionCopy {
  /** The target's, as last heard. */
  endOffset = 0;

  /** What this run has appended. */
  recordCount = 0;

  /** The source's, as last seen. */
  bounds: Bounds | undefined;

  /** When the source's end was first seen, on the monotonic clock, and where it was. */
  firstSeenMs = 0;
  private firstEnd: number | undefined;

  /** Where this run began. */
  private firstOffset: number | undefined;
  private lastRecord: SourceRecord | undefined;

  /** The source's leader epoch in which the target's records were last found to be there. */
  private checkedEpoch: number | undefined;

  constructor(
    private readonly parts: CopyParts,
    private readonly place: { readonly topic: string; readonly topicId: number; readonly partition: number },
  ) {}

  /** In offsets. */
  get progress(): { done: number; left: number } {
    const { startOffset = 0, stableOffset = 0 } = this.bounds ?? {};
    const offset = Math.max(this.endOffset, startOffset);

    return {
      done: Math.max(offset - (this.firstOffset ?? offset), 0),
      left: Math.max(stableOffset - offset, 0),
    };
  }

  /** Whether it has got a record that the source had not yet when it was first seen. */
  get hasLateRecords(): boolean {
    return (this.lastRecord?.offset ?? -1) >= (this.firstEnd ?? 0);
  }

  /** Learns where the target stands, unless it has been asked before. */
  async look(bounds: Bounds): Promise<void> {
    this.bounds = bounds;

    if (this.firstEnd === undefined) {
      this.note(await this.parts.call('importBatches', this.place));
      this.firstOffset = Math.max(this.endOffset, bounds.startOffset);
      this.firstEnd = bounds.endOffset;
      this.firstSeenMs = performance.now();
    }
  }

  /** Goes towards the last stable offset, for one turn. */
  async catchUp(partition: SourcePartition, bounds: Bounds, hasFailed: () => boolean): Promise<void> {
    await this.look(bounds);
    await this.checkNotTruncated(partition, bounds);

    if (this.endOffset < bounds.stableOffset) {
      await this.takeTurn(partition, bounds, hasFailed);
    }
  }

  private async checkNotTruncated(partition: SourcePartition, bounds: Bounds): Promise<void> {
    const { source } = this.parts;
    const { endOffset, lastRecord } = this;

    // Another importer may have seen a later end than this one has.
    const isShorter =
      endOffset > bounds.endOffset && endOffset > (await source.boundsOf([partition]))(partition).endOffset;
    const isNewEpoch = this.checkedEpoch !== partition.leaderEpoch;

    if (
      isShorter ||
      (isNewEpoch &&
        lastRecord &&
        lastRecord.leaderEpoch >= 0 &&
        (await source.hasLost(partition, lastRecord)))
    ) {
      throw new TowpathError(
        'OFFSET_REUSED',
        `The source has lost records of ${titleOf(partition)} that were copied, before offset ${endOffset}. ` +
          'Delete the topic here and import it again, or keep what it has with "towpath kafka open".',
      );
    }

    this.checkedEpoch = partition.leaderEpoch;
  }

  /** It makes the next range while the last few are on their way. */
  private async takeTurn(
    partition: SourcePartition,
    bounds: Bounds,
    hasFailed: () => boolean,
  ): Promise<void> {
    const sent: { range: Range; answer: Promise<void> }[] = [];
    const send = async ({ fromOffset, endOffset, batches }: Range): Promise<void> =>
      this.note(
        await this.parts.call('importBatches', {
          ...this.place,
          fromOffset: BigInt(fromOffset),
          endOffset: BigInt(endOffset),
          startOffset: BigInt(bounds.startOffset),
          batches: [...batches],
          allowExpired: this.parts.allowExpired,
        }),
      );

    /** A range may have overtaken the one before it, or have been taken only in part. False if the target has gone back. */
    const settleOldest = async (): Promise<boolean> => {
      const { range, answer } = sent.shift() as (typeof sent)[number];

      await answer;

      for (let before = -1; this.endOffset < range.endOffset;) {
        if (this.endOffset === before) {
          // Only an answer by itself is sure to be the latest.
          await Promise.allSettled(sent.splice(0).map((each) => each.answer));
          this.endOffset = Number((await this.parts.call('importBatches', this.place)).endOffset);

          return false;
        }

        before = this.endOffset;
        await send(range);
      }

      return true;
    };

    try {
      for await (const range of readAhead(this.rangesDue(partition, bounds))) {
        const answer = send(range);

        // It may fail before its turn.
        answer.catch(() => {});
        sent.push({ range, answer });

        if (hasFailed() || (sent.length === RANGES_IN_FLIGHT && !(await settleOldest()))) {
          return;
        }
      }

      while (sent.length > 0) {
        await settleOldest();
      }
    } finally {
      await Promise.allSettled(sent.map(({ answer }) => answer));
    }
  }

  private async *rangesDue(
    partition: SourcePartition,
    { startOffset, stableOffset }: Bounds,
  ): AsyncGenerator<Range, void> {
    let fromOffset = this.endOffset;

    if (fromOffset < startOffset) {
      yield { fromOffset, endOffset: startOffset, batches: [] };
      fromOffset = startOffset;
    }

    for (let bytes = 0; fromOffset < stableOffset && bytes < TURN_BYTES;) {
      const fetched = await this.parts.source.fetch(partition, fromOffset);
      const { batches, nextOffset: endOffset } = committedIn(fetched, fromOffset, titleOf(partition));

      if (endOffset === fromOffset) {
        throw new TowpathError(
          'BUSY',
          `The source sends nothing of ${titleOf(partition)} from offset ${fromOffset}. Check its quotas.`,
        );
      }

      yield* rangesOf(batches, { fromOffset, endOffset });
      bytes += fetched.records?.length ?? 0;
      fromOffset = endOffset;
    }
  }

  /** Answers may come in any order. */
  private note({ endOffset, recordCount, lastRecord }: ImportBatchesResponse): void {
    this.recordCount += recordCount;

    if (endOffset >= this.endOffset) {
      this.endOffset = Number(endOffset);
      this.lastRecord = lastRecord;
    }
  }
}
