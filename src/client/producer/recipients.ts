// Who is to hear of each record of a batch. Consecutive records of one call share a run, so that a large batch keeps
// nothing for each of them.

import type { TowpathError } from '../../base/error.js';
import type { SendResult } from './send-result.js';

export type RecordResult = SendResult | TowpathError;

/** A record's number in the order of its topic's sends, from 1. It is negative if the caller chose the partition. */
export type Serial = number;

export interface RecordListener {
  onResult(serial: Serial, result: RecordResult): void;
}

export interface Recipient {
  readonly serial: Serial;

  /** Absent once it has had its result. */
  readonly listener: RecordListener | undefined;
}

interface Run {
  readonly firstSerial: Serial;
  listener: RecordListener | undefined;
  count: number;
}

function serialIn({ firstSerial }: Run, place: number): Serial {
  return firstSerial < 0 ? firstSerial - place : firstSerial + place;
}

export class Recipients {
  count = 0;
  private readonly runs: Run[] = [];
  private last: Run | undefined;

  /** 0 if there is no record. */
  get lastSerial(): Serial {
    return this.last === undefined ? 0 : serialIn(this.last, this.last.count - 1);
  }

  add(serial: Serial, listener: RecordListener | undefined): void {
    const { last } = this;

    this.count += 1;

    if (last !== undefined && last.listener === listener && serialIn(last, last.count) === serial) {
      last.count += 1;
    } else {
      this.runs.push((this.last = { firstSerial: serial, listener, count: 1 }));
    }
  }

  /** Gives each listener its result, once. */
  report(resultAt: (place: number) => RecordResult): void {
    let start = 0;

    for (const run of this.runs) {
      const { listener, count } = run;

      run.listener = undefined;

      for (let place = 0; listener !== undefined && place < count; place += 1) {
        listener.onResult(serialIn(run, place), resultAt(start + place));
      }

      start += count;
    }
  }

  /** One for each record. */
  all(): Recipient[] {
    return this.runs.flatMap((run) =>
      Array.from({ length: run.count }, (_, place) => ({
        serial: serialIn(run, place),
        listener: run.listener,
      })),
    );
  }
}
