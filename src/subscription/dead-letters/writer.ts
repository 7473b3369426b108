// Turns the records of one window whose retries have run out into dead letters. A record stays unsettled until its
// letter is committed, so a failover in between can repeat a letter but not lose one.

import { assert } from '../../base/assert.js';
import { messageOf } from '../../base/error.js';
import { RangeSet } from '../../base/range-set.js';
import { MIB, SECOND_MS } from '../../base/units.js';
import { sleep } from '../../base/wait.js';
import { LETTERS_PARTITION } from '../../metadata/subscriptions/subscription-info.js';
import { spansOf } from '../delivery-tracer.js';
import { openLetter, originalBatchOf, originOf, sealLetter } from './letter.js';
import { RecordSlice } from '../../partition/record-slice.js';
import type { WindowParts } from '../window/parts.js';

const MAX_LETTERS_AT_ONCE = 100;
const RETRY_DELAY_MS = SECOND_MS;

export interface LastFailure {
  readonly attempts: number;
  readonly lastError: string;
}

/** A record gets no letter if retention took it first, so that it is `missed`, or if compaction did. */
export type Ended = Readonly<Record<'written' | 'missed' | 'compacted', RangeSet>>;

export class DeadLetterWriter {
  /** Why the latest letters could not be written. */
  failure: string | undefined;

  /** The records that await their letter, by offset. They count as out, so the window bounds them. */
  readonly waiting = new Map<number, LastFailure>();
  private isWorking = false;

  constructor(
    private readonly parts: WindowParts,
    private readonly onEnded: (ended: Ended) => void,
  ) {}

  write(offset: number, lastFailure: LastFailure): void {
    assert(!this.waiting.has(offset), 'a record awaits one letter at most');
    this.waiting.set(offset, lastFailure);

    if (!this.isWorking) {
      void this.work();
    }
  }

  private async work(): Promise<void> {
    const { clock, closed } = this.parts;

    this.isWorking = true;

    while (this.waiting.size > 0 && !closed.aborted) {
      try {
        await this.writeSome();
        this.failure = undefined;
      } catch (error) {
        this.failure = messageOf(error);
        await sleep(clock, RETRY_DELAY_MS, closed).catch(() => {});
      }
    }

    this.isWorking = false;
  }

  private async writeSome(): Promise<void> {
    const { replica, subscription, writeLetters, closed } = this.parts;
    const taken: { offset: number; lastFailure: LastFailure; letter: Uint8Array | undefined }[] = [];
    let bytes = 0;

    for (const [offset, lastFailure] of this.waiting) {
      const letter = await this.letterFor(offset, lastFailure);

      bytes += letter?.length ?? 0;

      if (taken.length > 0 && (bytes > MIB || taken.length >= MAX_LETTERS_AT_ONCE)) {
        break;
      }

      taken.push({ offset, lastFailure, letter });
    }

    const letters = taken.flatMap(({ letter }) => (letter === undefined ? [] : [letter]));
    const written = new RangeSet();
    const missed = new RangeSet();
    const compacted = new RangeSet();
    const startOffset = letters.length < taken.length ? await replica.reader.startOffset() : 0;

    if (letters.length > 0) {
      await writeLetters(subscription(), LETTERS_PARTITION, letters, closed);
      letters.forEach((letter) => this.note(letter));
      this.parts.meters.noteDeadLetters(subscription(), letters.length);
    }

    // A seek may have made a record deliverable again meanwhile.
    for (const { offset, lastFailure, letter } of taken) {
      if (this.waiting.get(offset) === lastFailure) {
        const gone = offset < startOffset ? missed : compacted;

        this.waiting.delete(offset);
        (letter === undefined ? gone : written).add(offset);
      }
    }

    this.onEnded({ written, missed, compacted });
  }

  private note(sealed: Uint8Array): void {
    const { tracer, subscription } = this.parts;
    const letter = openLetter(sealed);

    if (tracer.isOn(letter.topic)) {
      const spans = spansOf([originalBatchOf(letter)]);

      tracer.noteDelivery({
        subscription: subscription(),
        spans,
        attempt: letter.attempts,
        outcome: 'dead-lettered',
        error: letter.lastError,
      });
    }
  }

  private async letterFor(offset: number, lastFailure: LastFailure): Promise<Uint8Array | undefined> {
    const { clock, replica, holdsLetters, closed } = this.parts;
    const found = await RecordSlice.readRecord(replica.reader, offset, closed);
    const origin = found && (holdsLetters ? openLetter(found.record) : originOf(found.batch, found.record));

    return origin && sealLetter(origin, { ...lastFailure, deadTimeMs: BigInt(clock.wallMs()) });
  }
}
