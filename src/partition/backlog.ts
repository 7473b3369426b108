// Counts the records among a replica's offsets, for lag. The archive knows its count. The log has to be read for its gaps,
// so only the start of a backlog is, and what was seen is kept for the next survey.

import { present } from '../base/assert.js';
import { type Range, RangeSet } from '../base/range-set.js';
import { KIB, MIB } from '../base/units.js';
import { endOffsetOf, type Entry } from '../storage/entry.js';
import { runsOf } from './compaction/archive.js';
import type { PartitionReader } from './reader.js';

/** How far the log is read past a backlog's first record. Every offset beyond counts as a record. */
const HORIZON_BYTES = 4 * MIB;
const STRETCH_BYTES = 256 * KIB;
const MAX_STRETCHES = 64;

/** Of the runs of offsets in a backlog, only the longest are looked into. */
const MAX_RANGES = 4;

export interface Backlog {
  readonly count: number;

  /** That of its oldest record, if it has one. */
  readonly firstOffset: number | undefined;
}

/** Consecutive offsets that have been read. Below the last stable offset, a log's gaps never change. */
interface Stretch {
  readonly start: number;
  end: number;
  bytes: number;
  readonly records: RangeSet;
}

function recordsIn(entry: Entry): Range[] {
  const { baseOffset, recordCount } = present(entry.records, 'a stored read gives entries with offsets');
  const whole = entry.payload.length === 0 ? [] : [{ offsetDelta: 0, count: recordCount }];

  return (entry.kind === 'archived' ? runsOf(entry) : whole).map(({ offsetDelta, count }) => ({
    start: baseOffset + offsetDelta,
    end: baseOffset + offsetDelta + count,
  }));
}

export class BacklogCounter {
  /** The oldest first. */
  private readonly stretches: Stretch[] = [];

  constructor(private readonly source: Pick<PartitionReader, 'archive' | 'endOffset' | 'readStored'>) {}

  /** It leaves out the offsets from the last stable one on. The count is never too low. */
  async measure(offsets: RangeSet, signal: AbortSignal): Promise<Backlog> {
    const ranges = offsets.ranges(0, this.source.endOffset);
    const longest = new Set(
      ranges.toSorted((a, b) => b.end - b.start - (a.end - a.start)).slice(0, MAX_RANGES),
    );
    let count = 0;
    let firstOffset: number | undefined;

    for (const range of ranges) {
      const part = longest.has(range)
        ? await this.measureRange(range, signal)
        : { count: range.end - range.start, firstOffset: range.start };

      count += part.count;
      firstOffset ??= part.firstOffset;
    }

    return { count, firstOffset };
  }

  private async measureRange({ start, end }: Range, signal: AbortSignal): Promise<Backlog> {
    const border = Math.min(Math.max(this.source.archive.endOffset, start), end);
    const archived = await this.inArchive({ start, end: border }, signal);
    const logged = await this.inLog({ start: border, end }, signal);

    return { count: archived.count + logged.count, firstOffset: archived.firstOffset ?? logged.firstOffset };
  }

  private async inArchive({ start, end }: Range, signal: AbortSignal): Promise<Backlog> {
    const { archive } = this.source;

    for (let offset = start; offset < end;) {
      const { records, end: next } = await this.read(offset, 1, signal);
      const firstOffset = records.ranges(offset, end)[0]?.start;

      if (firstOffset !== undefined) {
        // In this order, a compaction between the two could only make the count higher.
        const absent = (await archive.countAbsentFrom(firstOffset)) - (await archive.countAbsentFrom(end));

        return { count: end - firstOffset - Math.max(absent, 0), firstOffset };
      }

      offset = next;
    }

    return { count: 0, firstOffset: undefined };
  }

  private async inLog({ start, end }: Range, signal: AbortSignal): Promise<Backlog> {
    let offset = start;
    let count = 0;
    let firstOffset: number | undefined;

    for (let bytes = 0; offset < end && bytes < HORIZON_BYTES;) {
      const stretch = await this.stretchAt(offset, signal);
      const records = stretch.records.intersection([{ start: offset, end }]);

      count += records.size;
      firstOffset ??= records.first;
      bytes += firstOffset === undefined ? 0 : stretch.bytes;
      offset = Math.min(stretch.end, end);
    }

    return { count: count + end - offset, firstOffset };
  }

  /** A stretch grows while it is small or has only gaps, so that neither a tail nor a large abort fills the list. */
  private async stretchAt(offset: number, signal: AbortSignal): Promise<Stretch> {
    const { stretches } = this;
    const known = stretches.find(({ start, end }) => start <= offset && offset < end);

    if (known !== undefined) {
      return known;
    }

    const fresh = await this.read(offset, STRETCH_BYTES, signal);
    const before = stretches.find(({ end }) => end === offset);

    if (before !== undefined && before.records.size + fresh.records.size === 0) {
      before.end = fresh.end;
    } else if (before !== undefined && before.bytes + fresh.bytes <= STRETCH_BYTES) {
      before.end = fresh.end;
      before.bytes += fresh.bytes;
      before.records.addAll(fresh.records);
    } else if (stretches.push(fresh) > MAX_STRETCHES) {
      stretches.shift();
    }

    return fresh;
  }

  /** Offsets that have expired meanwhile have no record. */
  private async read(start: number, maxBytes: number, signal: AbortSignal): Promise<Stretch> {
    const { endOffset } = this.source;
    const read = { offset: start, maxBytes, skipExpired: true, isCommittedOnly: true };
    const entries = await this.source.readStored(read, signal);
    const last = entries.at(-1);
    const end = (last && endOffsetOf(last)) ?? endOffset;
    const bytes = entries.reduce((total, { weight }) => total + weight, 0);

    return { start, end, bytes, records: new RangeSet(entries.flatMap(recordsIn)) };
  }
}
