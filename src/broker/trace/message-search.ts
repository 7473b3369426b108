// Finds the messages that a trace is about in their topic's log: one by its place, or those with a key by a bounded scan.

import { fromBinary } from '@bufbuild/protobuf';
import type { Limiter } from '../../base/scheduling.js';
import { parseIdPrefix } from '../../base/ids.js';
import type { Range } from '../../base/range-set.js';
import { isCompacted } from '../../base/retention.js';
import { KIB, MIB, SECOND_MS } from '../../base/units.js';
import { throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import { type Origin, RecordSchema } from '../../gen/towpath/v1/record_pb.js';
import { Absence } from '../../gen/towpath/v1/trace_pb.js';
import type { TopicInfo } from '../../metadata/state.js';
import { hasRecords, type StoredBatch } from '../../partition/page.js';
import type { ReadStart } from '../../partition/reader.js';
import { partitionForKey } from '../../record/partitioner.js';
import { keyOf } from '../../record/scan.js';
import { splitBatch } from '../../record/select.js';
import type { ReadPath } from '../read/read-path.js';
import { type Target, targetsOf } from '../target.js';
import type { Place } from './event-store.js';

const MAX_MESSAGES = 100;
const MAX_KEY_BYTES = KIB;
const MAX_ORIGIN_CHARACTERS = 256;

/** For the partition that the key maps to. The others, where a producer may also have put it, share as much again. */
const MAX_SCAN_RECORDS = 1_000_000;
const MAX_SCAN_BYTES = 128 * MIB;

/** A log reads only forwards, so going backwards takes stretches, which grow to about this size. */
const STRETCH_BYTES = 2 * MIB;
const FIRST_STRETCH_RECORDS = 16;
const MAX_STRETCH_RECORDS = 50_000;

/** A stretch that has grown over gaps is given up at this many records, or at eight times as many as the last had. */
const LEAST_SURPLUS_RECORDS = 1000;
const SEARCH_TIMEOUT_MS = 10 * SECOND_MS;

export interface FoundMessage extends Place {
  readonly nonce: string;
  readonly appendTimeMs: number;
  readonly key?: Uint8Array | undefined;
  readonly origin?: Origin | undefined;
}

export interface Search {
  /** Oldest first. */
  readonly messages: FoundMessage[];
  readonly isTruncated: boolean;
  readonly missingPartitions: number[];
}

interface Stretch extends Range {
  readonly maxRecords: number;
}

/** The search of one partition. */
class Scan {
  readonly found: FoundMessage[] = [];
  isTruncated = false;
  hasFailed = false;

  /** The last that it has met. */
  gap: { readonly nonce: string; readonly isArchived: boolean } | undefined;
  private records = 0;
  private bytes = 0;

  constructor(
    private readonly reads: ReadPath,
    readonly target: Target,
    private readonly matches: (record: Uint8Array) => boolean,

    /** Its part of the bounds, up to 1. */
    private readonly share: number,
  ) {}

  /** Running out of time is a bound like the others, unless the partition gave nothing in that time. */
  async run(work: () => Promise<void>, limit: AbortSignal): Promise<void> {
    if (limit.aborted) {
      this.isTruncated = true;

      return;
    }

    await work().catch(() => {
      if (limit.aborted && (this.records > 0 || this.gap !== undefined)) {
        this.isTruncated = true;
      } else {
        this.hasFailed = true;
      }
    });
  }

  /** The first seek is one try, so that a partition which is down does not hold up the answer. */
  async bounds(
    from: ReadStart,
    signal: AbortSignal,
  ): Promise<Record<'start' | 'end' | 'highWatermark', number>> {
    const { offset, endOffset, highWatermark } = await this.reads.seek(this.target, from, signal);

    return { start: offset, end: endOffset, highWatermark };
  }

  async forwards(start: number, end: number, signal: AbortSignal): Promise<void> {
    this.isTruncated = !(await this.read({ start, end, maxRecords: Infinity }, signal, () => this.isSpent));
  }

  /** Stretches grow without bound over gaps. One that runs into many records is given up, and half of it is tried. */
  async backwards(start: number, end: number, signal: AbortSignal): Promise<void> {
    let stretch = FIRST_STRETCH_RECORDS;
    let ceiling = Infinity;
    let maxRecords = LEAST_SURPLUS_RECORDS;

    for (let stop = end; stop > start && !this.isTruncated;) {
      const first = Math.max(stop - stretch, start);
      const count = await this.readStretch({ start: first, end: stop, maxRecords }, signal);

      if (count === undefined) {
        stretch = ceiling = Math.ceil((stop - first) / 2);
      } else {
        this.found.sort((left, right) => right.offset - left.offset).splice(MAX_MESSAGES + 1);
        this.isTruncated ||= first > start && this.isSpent;
        ceiling = count === 0 ? ceiling : Infinity;
        stretch = Math.min(4 * stretch, Math.floor((this.stretchRecords * (stop - first)) / count), ceiling);
        maxRecords = Math.max(Math.min(8 * count, 2 * this.stretchRecords), LEAST_SURPLUS_RECORDS);
        stop = first;
      }
    }
  }

  /** Resolves with how many records it had, or with nothing if it was given up and counts as not read. */
  private async readStretch(stretch: Stretch, signal: AbortSignal): Promise<number | undefined> {
    const { records, bytes } = this;
    const foundCount = this.found.length;
    const isTooDense = (): boolean => this.records - records >= stretch.maxRecords;

    // A stretch is read to its end, where its newest records are, unless they are far larger than those before.
    const isTooLarge = (): boolean => this.bytes >= 2 * MAX_SCAN_BYTES * this.share;
    const isWhole = await this.read(stretch, signal, () => isTooDense() || isTooLarge());

    if (!isWhole && isTooDense()) {
      this.records = records;
      this.bytes = bytes;
      this.found.length = foundCount;

      return undefined;
    }

    this.isTruncated = !isWhole;

    return this.records - records;
  }

  /** How many records the next stretch should have. */
  private get stretchRecords(): number {
    const fitting = Math.ceil((STRETCH_BYTES * this.records) / this.bytes) || FIRST_STRETCH_RECORDS;

    return Math.max(
      Math.min(fitting, Math.ceil(MAX_SCAN_RECORDS * this.share) - this.records, MAX_STRETCH_RECORDS),
      1,
    );
  }

  private get isSpent(): boolean {
    return (
      this.found.length > MAX_MESSAGES ||
      this.records >= MAX_SCAN_RECORDS * this.share ||
      this.bytes >= MAX_SCAN_BYTES * this.share
    );
  }

  /** Resolves with whether it reached the end. */
  private async read(
    { start, end, maxRecords }: Stretch,
    signal: AbortSignal,
    mustStop: () => boolean,
  ): Promise<boolean> {
    if (start >= end) {
      return true;
    }

    const cursor = await this.reads.open(this.target, { at: 'offsetOrStart', offset: start }, signal);

    cursor.stopOffset = Math.min(end, cursor.endOffset);

    while (!cursor.isDone && !mustStop()) {
      throwIfAborted(signal);

      const { batches, compactedOffset } = await cursor.pull({
        maxBytes: MIB,
        maxRecords: Math.min(maxRecords, 20_000),
        maxWaitMs: SECOND_MS,
      });
      const gap = batches.findLast((batch) => !hasRecords(batch));

      batches.forEach((batch) => this.search(batch));

      if (gap !== undefined) {
        this.gap = { nonce: parseIdPrefix(gap.idPrefix).nonce, isArchived: gap.baseOffset < compactedOffset };
      }
    }

    return cursor.isDone;
  }

  private search({ batch, baseOffset, appendTimeMs, idPrefix }: StoredBatch): void {
    const records = splitBatch(batch);

    this.records += records.length;
    this.bytes += batch.length;

    records.forEach((record, position) => {
      if (this.matches(record)) {
        this.found.push({
          ...parseIdPrefix(idPrefix),
          offset: baseOffset + position,
          appendTimeMs,
          ...detailsOf(record),
        });
      }
    });
  }
}

/** A client can write any origin. The key is copied, as a view would keep its whole batch in memory. */
function detailsOf(record: Uint8Array): Pick<FoundMessage, 'key' | 'origin'> {
  const { key, origin } = fromBinary(RecordSchema, record, { readUnknownFields: false });

  return {
    key: key && Buffer.from(key.subarray(0, MAX_KEY_BYTES)),
    origin: origin && {
      ...origin,
      id: origin.id.slice(0, MAX_ORIGIN_CHARACTERS),
      topic: origin.topic.slice(0, MAX_ORIGIN_CHARACTERS),
    },
  };
}

async function runScans(
  clock: Clock,
  scans: readonly Scan[],
  signal: AbortSignal,
  work: (scan: Scan, signal: AbortSignal) => Promise<void>,
): Promise<Search> {
  await withTimeout(clock, SEARCH_TIMEOUT_MS, [signal], (limit) =>
    Promise.all(scans.map((scan) => work(scan, limit))),
  );
  throwIfAborted(signal);

  return {
    messages: scans
      .flatMap(({ found }) => found)
      .sort((a, b) => a.appendTimeMs - b.appendTimeMs || a.group - b.group || a.offset - b.offset),
    isTruncated: scans.some(({ isTruncated }) => isTruncated),
    missingPartitions: scans.filter(({ hasFailed }) => hasFailed).map(({ target }) => target.partition),
  };
}

export async function findById(
  clock: Clock,
  reads: ReadPath,
  target: Target,
  { nonce, offset }: Pick<FoundMessage, 'nonce' | 'offset'>,
  signal: AbortSignal,
): Promise<Search & { readonly absence: Absence }> {
  let absence = Absence.UNSPECIFIED;

  const search = await runScans(clock, [new Scan(reads, target, () => true, 1)], signal, (scan, limit) =>
    scan.run(async () => {
      const { start, end, highWatermark } = await scan.bounds({ at: 'start' }, limit);

      await scan.forwards(Math.max(offset, start), Math.min(offset + 1, end), limit);
      absence = offset >= end && offset < highWatermark ? Absence.UNCOMMITTED : absenceIn(scan, nonce);
    }, limit),
  );

  return { ...search, messages: search.messages.filter((message) => message.nonce === nonce), absence };
}

/** For a scan of one offset. A restore puts an archive's gaps into the log, so the topic's setting counts too. */
function absenceIn({ gap, target }: Scan, nonce: string): Absence {
  if (gap?.nonce !== nonce) {
    return Absence.UNSPECIFIED;
  }

  return gap.isArchived || isCompacted(target.topic.settings) ? Absence.COMPACTED : Absence.ABORTED;
}

/** The first messages from a time on, or without one the newest. */
export async function findByKey(
  clock: Clock,
  reads: ReadPath,
  turns: Limiter,
  topic: TopicInfo,
  { key, sinceTimeMs }: { readonly key: Uint8Array; readonly sinceTimeMs: bigint | undefined },
  signal: AbortSignal,
): Promise<Search> {
  const targets = targetsOf(topic);
  const home = partitionForKey(key, targets.length);
  const matches = (record: Uint8Array): boolean => {
    const own = keyOf(record);

    return own?.length === key.length && Buffer.compare(own, key) === 0;
  };
  const scans = [...targets.splice(home, 1), ...targets].map(
    (target) => new Scan(reads, target, matches, target.partition === home ? 1 : 1 / targets.length),
  );
  const from: ReadStart =
    sinceTimeMs === undefined ? { at: 'start' } : { at: 'time', timeMs: Number(sinceTimeMs) };
  const search = async (scan: Scan, limit: AbortSignal): Promise<void> => {
    const { start, end } = await scan.bounds(from, limit);

    await (sinceTimeMs === undefined ? scan.backwards(start, end, limit) : scan.forwards(start, end, limit));
    scan.found.splice(MAX_MESSAGES + 1);
  };
  const { messages, isTruncated, missingPartitions } = await runScans(clock, scans, signal, (scan, limit) =>
    turns.run(() => scan.run(() => search(scan, limit), limit)),
  );

  return {
    messages: sinceTimeMs === undefined ? messages.slice(-MAX_MESSAGES) : messages.slice(0, MAX_MESSAGES),
    isTruncated: isTruncated || messages.length > MAX_MESSAGES,
    missingPartitions: missingPartitions.sort((left, right) => left - right),
  };
}
