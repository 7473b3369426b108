// Copies one partition, a turn at a time. The target's end says where to go on, so a turn that fails leaves nothing to undo.

import { quote, TowpathError } from '../../base/error.js';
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

interface Sent {
  readonly range: Range;
  readonly answer: Promise<void>;
}

export class PartitionCopy {
  /** The target's, as last heard. */
  endOffset = 0;

  /** What this run has appended. */
  recordCount = 0;

  /** The source's, as last seen. */
  bounds: Bounds | undefined;

  /** How both sides stood when this run began, with the time on the monotonic clock. */
  first: { readonly bounds: Bounds; readonly offset: number; readonly timeMs: number } | undefined;

  private isKnown = false;
  private leader: number | undefined;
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
      done: Math.max(offset - (this.first?.offset ?? offset), 0),
      left: Math.max(stableOffset - offset, 0),
    };
  }

  /** Whether the target has a record that the source got after this run began. */
  get hasLateRecords(): boolean {
    return (this.lastRecord?.offset ?? -1) >= (this.first?.bounds.endOffset ?? 0);
  }

  /** Makes the next turn ask the target where it stands. It may have lost records, or have taken some without saying so. */
  forget(): void {
    this.isKnown = false;
    this.checkedEpoch = undefined;
    this.leader = undefined;
  }

  async look(bounds: Bounds): Promise<void> {
    this.bounds = bounds;

    if (!this.isKnown) {
      const reached = await this.parts.call('importBatches', this.place);

      this.isKnown = true;
      this.endOffset = 0;
      this.note(reached);
      this.first ??= {
        bounds,
        offset: Math.max(this.endOffset, bounds.startOffset),
        timeMs: performance.now(),
      };
    }
  }

  /** Goes towards the last stable offset, for one turn. */
  async catchUp(partition: SourcePartition, bounds: Bounds, hasFailed: () => boolean): Promise<void> {
    try {
      await this.look(bounds);

      if (await this.isTruncated(partition, bounds)) {
        throw new TowpathError(
          'OFFSET_REUSED',
          `The source has lost records of ${titleOf(partition)} that were copied, before offset ${this.endOffset}. ` +
            'Delete the topic here and import it again, or keep what it has with "towpath kafka open".',
        );
      }

      this.checkedEpoch = partition.leaderEpoch;

      if (this.endOffset < bounds.stableOffset) {
        await this.takeTurn(partition, bounds, hasFailed);
      }
    } catch (error) {
      this.forget();
      throw error;
    }
  }

  private async isTruncated(partition: SourcePartition, bounds: Bounds): Promise<boolean> {
    const { source } = this.parts;
    const { endOffset, lastRecord } = this;

    // Another importer may have seen a later end than this one has.
    if (
      endOffset > bounds.endOffset &&
      endOffset > (await source.boundsOf([partition]))(partition).endOffset
    ) {
      return true;
    }

    return (
      this.checkedEpoch !== partition.leaderEpoch &&
      lastRecord !== undefined &&
      source.hasLost(partition, lastRecord)
    );
  }

  /** It makes the next range while the last few are on their way. */
  private async takeTurn(
    partition: SourcePartition,
    bounds: Bounds,
    hasFailed: () => boolean,
  ): Promise<void> {
    const sent: Sent[] = [];

    try {
      for await (const range of readAhead(this.rangesDue(partition, bounds))) {
        const answer = this.send(range, bounds);

        // It may fail before its turn.
        answer.catch(() => {});
        sent.push({ range, answer });

        if (hasFailed()) {
          return;
        }

        if (sent.length === RANGES_IN_FLIGHT) {
          await this.settle(sent.shift() as Sent, bounds);
        }
      }

      for (const each of sent) {
        await this.settle(each, bounds);
      }
    } finally {
      await Promise.allSettled(sent.map(({ answer }) => answer));
    }
  }

  /** A range may have overtaken the one before it, or have been taken only in part. */
  private async settle({ range, answer }: Sent, bounds: Bounds): Promise<void> {
    await answer;

    for (let before = -1; this.endOffset < range.endOffset;) {
      if (this.endOffset === before) {
        throw new TowpathError(
          'UNAVAILABLE',
          `Topic ${quote(this.place.topic)} has lost records here that it had taken.`,
        );
      }

      before = this.endOffset;
      await this.send(range, bounds);
    }
  }

  private async send({ fromOffset, endOffset, batches }: Range, { startOffset }: Bounds): Promise<void> {
    const { call, allowExpired } = this.parts;
    const offsets = {
      fromOffset: BigInt(fromOffset),
      endOffset: BigInt(endOffset),
      startOffset: BigInt(startOffset),
    };

    this.note(
      await call(
        'importBatches',
        { ...this.place, ...offsets, batches: [...batches], allowExpired },
        this.leader,
      ),
    );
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
  private note({ endOffset, recordCount, lastRecord, leader }: ImportBatchesResponse): void {
    this.leader = leader;
    this.recordCount += recordCount;

    if (endOffset >= this.endOffset) {
      this.endOffset = Number(endOffset);
      this.lastRecord = lastRecord;
    }
  }
}
