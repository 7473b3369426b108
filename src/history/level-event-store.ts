// Keeps a node's events in LevelDB. Each append is one numbered write of a few pages, so the database is paid for by
// the group and not by the event. Numbers in keys are hexadecimal, of fixed width.
//
//   events/totals                 the oldest write, the next one, the bytes of all, and the time of the last removed
//   events/m/GROUP/BUCKET/WRITE   a page of the events of 1,024 neighbouring offsets
//   events/s/SUBSCRIPTION/WRITE   a page of a subscription's deliveries
//   events/f/SUBSCRIPTION/WRITE   those of them that failed
//   events/w/WRITE                a write's time, size and pages, by which it is removed

import type { Level } from 'level';
import { messageOf } from '../base/error.js';
import type { Range } from '../base/range-set.js';
import { DAY_MS, MIB } from '../base/units.js';
import type { EventStore, LoggedEvent, Place } from '../broker/trace/event-store.js';
import type { Logger } from '../env/logger.js';
import { decodePage, type Row, rowOf } from './event-codec.js';
import { hex, LAST } from './keys.js';

const TOTALS_KEY = 'events/totals';
const WRITES = 'events/w/';
const BUCKET_OFFSETS = 1024;
const WRITES_PER_REMOVAL = 64;

export interface HistoryOptions {
  readonly logger: Logger;

  /** The wall time now. If the database is new, nothing is known of what came before. Default: 0. */
  readonly startTimeMs?: number;

  /** Called once, when the database turns out to be damaged. */
  readonly onDamage?: () => void;

  /** Asks for the database to be reopened. */
  readonly onFailedWrite?: () => void;

  /** Default: 7 days. */
  readonly maxAgeMs?: number;

  /** Of keys and values, before LevelDB compresses them. Default: 256 MiB. */
  readonly maxBytes?: number;
}

interface Totals {
  readonly oldestWrite: number;
  readonly nextWrite: number;
  readonly bytes: number;
  readonly removedUntilMs: number;
}

interface Write {
  readonly timeMs: number;
  readonly bytes: number;
  readonly prefixes: readonly string[];
}

function bucketPrefix(group: number, bucket: number): string {
  return `events/m/${hex(group)}/${hex(bucket)}/`;
}

function subscriptionPrefix(subscriptionId: number, failedOnly: boolean): string {
  return `events/${failedOnly ? 'f' : 's'}/${hex(subscriptionId)}/`;
}

function bucketOf(offset: number): number {
  return Math.floor(offset / BUCKET_OFFSETS);
}

function addTo<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  if (lists.get(key)?.push(item) === undefined) {
    lists.set(key, [item]);
  }
}

function cutIntoBuckets(ranges: readonly Range[]): Map<number, Range[]> {
  const buckets = new Map<number, Range[]>();

  for (const { start, end } of ranges) {
    for (let bucket = bucketOf(start); bucket * BUCKET_OFFSETS < end; bucket += 1) {
      addTo(buckets, bucket, {
        start: Math.max(start, bucket * BUCKET_OFFSETS),
        end: Math.min(end, (bucket + 1) * BUCKET_OFFSETS),
      });
    }
  }

  return buckets;
}

/** By key prefix. */
function pagesOf(events: readonly LoggedEvent[]): Map<string, Row[]> {
  const pages = new Map<string, Row[]>();

  for (const event of events) {
    for (const [bucket, ranges] of cutIntoBuckets(event.ranges)) {
      addTo(pages, bucketPrefix(event.group, bucket), rowOf(event, ranges));
    }

    if (event.kind === 'delivery') {
      const row = rowOf(event, event.ranges);

      addTo(pages, subscriptionPrefix(event.subscriptionId, false), row);

      if (event.outcome !== 'delivered') {
        addTo(pages, subscriptionPrefix(event.subscriptionId, true), row);
      }
    }
  }

  return pages;
}

export class LevelEventStore implements EventStore {
  private totals: Totals | undefined;
  private beginning: Promise<Totals> | undefined;

  /** Spares `trim` a read while nothing is due. */
  private oldestTimeMs = -Infinity;
  private isDamaged = false;

  /** If the database turns out to be new, nothing is known of what came before this. */
  private startTimeMs: number;
  private latestTimeMs: number | undefined;
  private readonly maxAgeMs: number;
  private readonly maxBytes: number;

  constructor(
    private readonly database: Level,
    private readonly options: HistoryOptions,
  ) {
    this.maxAgeMs = options.maxAgeMs ?? 7 * DAY_MS;
    this.maxBytes = options.maxBytes ?? 256 * MIB;
    this.startTimeMs = options.startTimeMs ?? 0;

    // What is opened next may be a new database, or may hold a write that was reported as failed.
    database.on('closed', () => {
      this.totals = undefined;
      this.beginning = undefined;
      this.oldestTimeMs = -Infinity;
      this.isDamaged = false;
      this.startTimeMs = this.latestTimeMs ?? this.startTimeMs;
    });
  }

  append(events: readonly LoggedEvent[], wallMs: number): Promise<void> {
    return this.write(events, wallMs).catch((error: unknown) => this.failWrite(error));
  }

  trim(wallMs: number): Promise<void> {
    return this.removeOldest(wallMs - this.maxAgeMs).catch((error: unknown) => this.failWrite(error));
  }

  async removedUntilMs(): Promise<number> {
    return (this.totals ?? (await this.load().catch((error: unknown) => this.fail(error)))).removedUntilMs;
  }

  async *near(places: readonly Place[]): AsyncIterable<LoggedEvent[]> {
    for (const prefix of new Set(places.map(({ group, offset }) => bucketPrefix(group, bucketOf(offset))))) {
      yield* this.pages(prefix, false);
    }
  }

  async *deliveriesOf(subscriptionId: number, failedOnly: boolean): AsyncIterable<LoggedEvent[]> {
    for await (const page of this.pages(subscriptionPrefix(subscriptionId, failedOnly), true)) {
      yield page.reverse();
    }
  }

  private async *pages(prefix: string, reverse: boolean): AsyncIterable<LoggedEvent[]> {
    try {
      const { oldestWrite } = this.totals ?? (await this.load());

      // Starting at the oldest write passes over what LevelDB still holds of removed ones.
      for await (const page of this.database.values({
        gte: prefix + hex(oldestWrite),
        lt: prefix + LAST,
        reverse,
      })) {
        yield decodePage(page);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  private async load(): Promise<Totals> {
    const totals = await this.database.get(TOTALS_KEY);
    const found =
      totals === undefined ? await (this.beginning ??= this.begin()) : (JSON.parse(totals) as Totals);

    return (this.totals ??= found);
  }

  /** A disk too full to take this must not fail a trace. The first write stores it too. */
  private async begin(): Promise<Totals> {
    const totals = { oldestWrite: 0, nextWrite: 0, bytes: 0, removedUntilMs: this.startTimeMs };

    await this.database.put(TOTALS_KEY, JSON.stringify(totals)).catch(() => {});

    return totals;
  }

  private async write(events: readonly LoggedEvent[], timeMs: number): Promise<void> {
    const before = this.totals ?? (await this.load());
    const number = hex(before.nextWrite);
    const pages = pagesOf(events);
    const batch = this.database.batch();
    let bytes = 0;

    for (const [prefix, rows] of pages) {
      const page = JSON.stringify(rows);

      batch.put(prefix + number, page);

      // The prefix is also in the list of the write's pages.
      bytes += 2 * (prefix.length + number.length) + Buffer.byteLength(page);
    }

    const totals = { ...before, nextWrite: before.nextWrite + 1, bytes: before.bytes + bytes };

    await batch
      .put(WRITES + number, JSON.stringify({ timeMs, bytes, prefixes: [...pages.keys()] } satisfies Write))
      .put(TOTALS_KEY, JSON.stringify(totals))
      .write();
    this.totals = totals;
    this.oldestTimeMs = Math.min(this.oldestTimeMs, timeMs);
    this.latestTimeMs = timeMs;
  }

  private async removeOldest(keepFromMs: number): Promise<void> {
    let totals = this.totals ?? (await this.load());

    while (totals.bytes > 0 && (totals.bytes > this.maxBytes || this.oldestTimeMs < keepFromMs)) {
      const range = { gte: WRITES + hex(totals.oldestWrite), lt: WRITES + LAST, limit: WRITES_PER_REMOVAL };
      const writes = await this.database.iterator(range).all();
      const keys: string[] = [];
      let { oldestWrite, bytes, removedUntilMs } = totals;
      let oldestTimeMs = -Infinity;

      for (const [key, value] of writes) {
        const write = JSON.parse(value) as Write;
        const number = key.slice(WRITES.length);

        if (bytes <= this.maxBytes && write.timeMs >= keepFromMs) {
          oldestTimeMs = write.timeMs;
          break;
        }

        keys.push(key, ...write.prefixes.map((prefix) => prefix + number));
        bytes -= write.bytes;
        removedUntilMs = Math.max(removedUntilMs, write.timeMs);
        oldestWrite = Number.parseInt(number, 16) + 1;
      }

      // LevelDB drops damaged writes silently, so bytes may be counted that nothing holds.
      totals = { ...totals, oldestWrite, removedUntilMs, bytes: writes.length === 0 ? 0 : bytes };

      await this.database.batch([
        ...keys.map((key) => ({ type: 'del' as const, key })),
        { type: 'put', key: TOTALS_KEY, value: JSON.stringify(totals) },
      ]);
      this.totals = totals;
      this.oldestTimeMs = oldestTimeMs;
    }
  }

  private failWrite(error: unknown): never {
    this.options.onFailedWrite?.();
    this.fail(error);
  }

  private fail(error: unknown): never {
    const isDamage = error instanceof SyntaxError || (error as { code?: string }).code === 'LEVEL_CORRUPTION';

    if (isDamage && !this.isDamaged) {
      this.isDamaged = true;
      this.options.logger.error(
        { reason: messageOf(error) },
        'The history is damaged. A new one begins when it is next opened',
      );
      this.options.onDamage?.();
    }

    throw error;
  }
}
