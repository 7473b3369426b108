// A place in one partition: offsets in, stored batches out. When its replica fails it goes on at another.

import { TowpathError } from '../../base/error.js';
import { isTransient } from '../../base/retry.js';
import { KIB } from '../../base/units.js';
import { hasRecords, type Page, type Pull } from '../../partition/page.js';
import type { ReadStart } from '../../partition/reader.js';
import type { Target } from '../target.js';
import type { Found, Source } from './sources.js';

/** Aborted records are read to be passed over, so a small pull would get through few of them. */
const PASSING_BYTES = 512 * KIB;
const MAX_PASSING_PULLS = 64;

export type PullLimits = Pick<Pull, 'maxBytes' | 'maxRecords' | 'maxWaitMs'>;

/** A replica that has confirmed an offset. */
export interface Attachment extends Found {
  readonly source: Source;
}

export class Cursor {
  offset: number;

  /** The replica's end, and whether it lacked a leader, when it last answered. */
  endOffset: number;
  isStale: boolean;

  /** The offset to stop before, if there is one. */
  stopOffset: number | undefined;

  /** That of the record before `offset`, or 0. Another replica finds by it whether the record has been lost. */
  private lastTerm: number;

  /** A read from the start or from a time passes over expired records until its first delivery. */
  private skipsExpired: boolean;

  constructor(
    readonly target: Target,
    start: ReadStart,
    private attachment: Attachment,
    private readonly attach: (start: ReadStart) => Promise<Attachment>,
    private readonly signal: AbortSignal,
  ) {
    this.offset = attachment.offset;
    this.endOffset = attachment.endOffset;
    this.isStale = attachment.isStale;
    this.lastTerm = ('offset' in start && start.previousTerm) || 0;
    this.skipsExpired = start.at !== 'offset' && start.at !== 'end';
  }

  get isDone(): boolean {
    return this.offset >= (this.stopOffset ?? Infinity);
  }

  get isAtEnd(): boolean {
    return this.offset >= this.endOffset;
  }

  /** Returns a function that moves it back to where it is now. */
  mark(): () => void {
    const { offset, lastTerm, skipsExpired } = this;

    return () => void Object.assign(this, { offset, lastTerm, skipsExpired });
  }

  /** Waits for a record and reads none, so that an idle reader holds no memory. The time may be infinite. */
  wait(maxWaitMs: number): Promise<Page> {
    return this.pull({ maxBytes: 0, maxRecords: 0, maxWaitMs });
  }

  /** Moves past the records that it returns. */
  async pull({ maxBytes, maxRecords, maxWaitMs }: PullLimits): Promise<Page> {
    const { offset, skipsExpired: skipExpired, stopOffset: endOffset = Infinity } = this;
    const pull = { offset, skipExpired, endOffset, maxBytes, maxRecords, maxWaitMs };
    let page: Page;

    try {
      page = await this.pullOnce(pull);
    } catch (error) {
      if (this.signal.aborted || !isTransient(TowpathError.from(error))) {
        throw error;
      }

      const at = skipExpired ? 'offsetOrStart' : 'offset';

      this.attachment = await this.attach({ at, offset, previousTerm: this.lastTerm });
      page = await this.pullOnce(pull);
    }

    this.offset = page.nextOffset;
    this.endOffset = page.endOffset;
    this.isStale = page.isStale;
    this.lastTerm = page.batches.at(-1)?.term ?? this.lastTerm;
    this.skipsExpired &&= !page.batches.some(hasRecords);

    return page;
  }

  /** As `pull`, but it reads on through gaps. Only a very long stretch of them gives a page with nothing else. */
  async pullRecords(limits: PullLimits): Promise<Page> {
    const passing = limits.maxBytes < PASSING_BYTES ? { maxBytes: PASSING_BYTES, maxRecords: 1 } : limits;
    const isInGap = ({ batches }: Page): boolean =>
      batches.length > 0 && !batches.some(hasRecords) && !this.isAtEnd && !this.isDone;
    let page = await this.pull(limits);

    for (let pulls = 1; pulls < MAX_PASSING_PULLS && isInGap(page); pulls += 1) {
      page = await this.pull({ ...passing, maxWaitMs: 0 });
    }

    return page;
  }

  private pullOnce(pull: Pull): Promise<Page> {
    const { source, run } = this.attachment;

    return source.pull(this.target.group, run, pull, this.signal);
  }
}
