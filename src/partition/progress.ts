// How far one subscription has come in one partition: the part of its delivery window that is kept in the log.

import { create } from '@bufbuild/protobuf';
import { RangeSet } from '../base/range-set.js';
import { type ProgressChange, ProgressChangeSchema } from '../gen/towpath/internal/v1/partition_pb.js';

export interface Retry {
  /** How many have failed. */
  readonly attempts: number;
  readonly dueTimeMs: number;

  /** The whole wait, from the failure to the due time. */
  readonly delayMs: number;
  readonly error: string;

  /** Whether it is delivered only while its member holds nothing else. */
  readonly isExclusive: boolean;
}

/** The numbers that each change carries whole. */
export interface Marks {
  /** Of the latest create, seek or renew that has been carried out here. */
  readonly seekNumber: number;

  /** Of the latest of those that forgot what was settled. */
  readonly resetNumber: number;

  /** Of the latest claim. No lower one is accepted. */
  readonly epoch: number;

  /** Unsettled records below this were part of a crash or a failed batch, and are delivered singly. */
  readonly quarantineBelow: number;

  /** Records that a member has begun and handed back once. Some may have been settled since. The window bounds them. */
  readonly handedBack: readonly number[];
  readonly deadLettered: number;

  /** Removed by retention before they were settled. */
  readonly missed: number;
}

function runsToWire(ranges: RangeSet): bigint[] {
  let previousEnd = 0;

  return ranges.ranges().flatMap(({ start, end }) => {
    const distance = start - previousEnd;

    previousEnd = end;

    return [BigInt(distance), BigInt(end - start)];
  });
}

/** Also serves as a step of progress, which is what has been gained from nothing. */
export class Progress {
  /** Handled, dead-lettered, filtered out, skipped or missed. */
  settled = new RangeSet();

  /** By offset. None is settled. The window bounds them. */
  readonly retries = new Map<number, Retry>();
  marks: Marks = {
    seekNumber: 0,
    resetNumber: 0,
    epoch: 0,
    quarantineBelow: 0,
    handedBack: [],
    deadLettered: 0,
    missed: 0,
  };

  /** The lowest offset that is not settled. */
  get cursor(): number {
    return this.settled.nextOutside(0);
  }

  copy(): Progress {
    const { settled, retries, marks } = this;

    return Object.assign(new Progress(), {
      settled: new RangeSet(settled.ranges()),
      retries: new Map(retries),
      marks,
    });
  }

  reset(): void {
    this.settled = new RangeSet();
    this.retries.clear();
  }

  settle(start: number, end: number): void {
    const { retries } = this;

    this.settled.add(start, end);

    if (end - start <= retries.size) {
      RangeSet.of(start, end).forEach((offset) => retries.delete(offset));
    } else {
      retries.forEach((_, offset) => offset >= start && offset < end && retries.delete(offset));
    }
  }

  apply(change: ProgressChange): void {
    if (change.resets) {
      this.reset();
    }

    for (const { offset, attempts, dueTimeMs, delayMs, error, isExclusive } of change.retries) {
      this.retries.set(Number(offset), {
        attempts,
        dueTimeMs: Number(dueTimeMs),
        delayMs,
        error,
        isExclusive,
      });
    }

    for (let position = 0, end = 0; position < change.settled.length; position += 2) {
      const start = end + Number(change.settled[position]);

      end = start + Number(change.settled[position + 1]);
      this.settle(start, end);
    }

    this.marks = {
      seekNumber: change.seekNumber,
      resetNumber: change.resetNumber || change.seekNumber,
      epoch: Number(change.epoch),
      quarantineBelow: Number(change.quarantineBelow),
      handedBack: change.handedBack.map(Number),
      deadLettered: Number(change.deadLettered),
      missed: Number(change.missed),
    };
  }

  toChange(subscriptionId: number): ProgressChange {
    const { seekNumber, resetNumber, epoch, quarantineBelow, handedBack, deadLettered, missed } = this.marks;

    return create(ProgressChangeSchema, {
      subscriptionId,
      settled: runsToWire(this.settled),
      retries: [...this.retries].map(([offset, { attempts, dueTimeMs, delayMs, error, isExclusive }]) => ({
        offset: BigInt(offset),
        attempts,
        dueTimeMs: BigInt(dueTimeMs),
        delayMs,
        error,
        isExclusive,
      })),
      seekNumber,
      resetNumber,
      epoch: BigInt(epoch),
      quarantineBelow: BigInt(quarantineBelow),
      handedBack: handedBack.map(BigInt),
      deadLettered: BigInt(deadLettered),
      missed: BigInt(missed),
    });
  }
}
