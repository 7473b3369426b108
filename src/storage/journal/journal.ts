// The node's journal, in which the small appends of all its partitions share one flushed write.
//
// An append is durable once it is here, and stays in its segment's memory. Now and then the journal is drained: a
// new file takes the appends, each log in the old one writes and fsyncs its segment, and the old file is removed. For a
// log that cannot, because it has failed or the node has restarted, the file is replayed instead.
//
// A replay writes bytes to positions and judges nothing. That is safe by one rule: a log does not shrink, and is not
// made anew, while any journal file holds an extent of it. So an extent is never out of date, and their order does not matter.

import { present } from '../../base/assert.js';
import { type GroupId, randomId } from '../../base/ids.js';
import { Coalescer, Limiter } from '../../base/scheduling.js';
import { MIB, SECOND_MS } from '../../base/units.js';
import type { Timer } from '../../env/clock.js';
import type { Env } from '../../env/env.js';
import type { Entry } from '../entry.js';
import { readFile, replaceFile, TEMPORARY_SUFFIX } from '../files.js';
import {
  decodeJournal,
  type Destination,
  JOURNAL_FOLDER,
  JOURNAL_HEADER,
  type JournalContents,
  MAX_EXTENT_BYTES,
} from './format.js';
import { bySegment, replay } from './replay.js';
import { JournalWriter } from './writer.js';

/** A drain costs a write and an fsync for each log, so it is rare. */
const DRAIN_AFTER_MS = 30 * SECOND_MS;
const DRAIN_AT_BYTES = 16 * MIB;

/** Waiting longer would keep expired or deleted messages here past their promised end. */
const DRAIN_SOON_MS = 5 * SECOND_MS;

/** While a drain is slow, appends past this go straight to their segments, and so wait for the same disk. */
const MAX_FILE_BYTES = 32 * MIB;

/** Few, so that the journal's own writes do not queue behind them. */
const CONCURRENT_SYNCS = 4;

const FILE_NAME = /^[\da-f]+$/;

export interface JournaledLog {
  /** Resolves once its segments durably hold all that it has put in the journal. */
  syncJournaled(): Promise<void>;
}

export interface JournalHooks {
  folderOf(this: void, group: GroupId): string;

  /** Must make it durable that these replicas may have lost something. It is called before any of them opens. */
  suspect(groups: JournalContents['harmed']): Promise<void>;
}

interface JournalFile {
  readonly path: string;

  /**
   * Every group that has an extent in it. One without a log must be replayed. It is absent until a file from an
   * earlier run has been read.
   */
  groups: Map<GroupId, JournaledLog | undefined> | undefined;
  writer: JournalWriter | undefined;

  /** The groups whose extents are durable in their segments. */
  readonly drained: Set<GroupId>;

  /** Why the last drain left it. */
  error?: unknown;
}

export class Journal {
  /** An older release would overlook the journal, so it takes nothing until no such release can open the directory. */
  isEnabled = false;

  private readonly files = new Set<JournalFile>();
  private readonly drains = new Coalescer(() => this.drainFiles());
  private readonly syncs = new Limiter(CONCURRENT_SYNCS);
  private current: { writer: JournalWriter; groups: Map<GroupId, JournaledLog> } | undefined;

  /** The last write to the file before the current one, while that is under way. */
  private lastWrite: Promise<void> | undefined;
  private nextDrain: { readonly dueMs: number; readonly timer: Timer } | undefined;
  private isClosed = false;

  private constructor(
    private readonly env: Pick<Env, 'clock' | 'disk' | 'logger' | 'random'>,
    private readonly hooks: JournalHooks,
  ) {}

  /** Replays what the last run left. What cannot be replayed now keeps only its own logs from opening. */
  static async open(
    env: Pick<Env, 'clock' | 'disk' | 'logger' | 'random'>,
    hooks: JournalHooks,
  ): Promise<Journal> {
    const journal = new Journal(env, hooks);

    await env.disk.makeDirectory(JOURNAL_FOLDER);
    await env.disk.syncDirectory('');

    // A removal by the last run may not be durable yet, and a log is about to rely on it.
    await env.disk.syncDirectory(JOURNAL_FOLDER);

    for (const path of await listJournalFiles(env.disk)) {
      journal.files.add({ path, groups: undefined, writer: undefined, drained: new Set() });
    }

    await journal.drains.run();

    return journal;
  }

  takes(bytes: number): boolean {
    return this.isEnabled && bytes <= MAX_EXTENT_BYTES && (this.current?.writer.size ?? 0) < MAX_FILE_BYTES;
  }

  /** Returns its copy of the entries, for the segment to keep, and the flush that makes them durable. */
  append(
    log: JournaledLog,
    place: Destination,
    entries: readonly Entry[],
  ): { copy: Buffer; flushed: Promise<void> } {
    const { writer, groups } = this.current && !this.current.writer.failure ? this.current : this.startFile();
    const wasFull = writer.size >= DRAIN_AT_BYTES;
    const copy = writer.add(place, entries);
    const flushed = writer.flush();

    groups.set(place.group, log);

    if (!wasFull && writer.size >= DRAIN_AT_BYTES) {
      this.drainWithin(0);
    }

    return { copy, flushed };
  }

  /** Call when a log closes a segment, which may be removed at any time from then on. */
  drainSoon(group: GroupId): void {
    if (this.current?.groups.has(group)) {
      this.drainWithin(DRAIN_SOON_MS);
    }
  }

  /** Resolves once the group's segments durably hold all its extents. Its log must append nothing meanwhile. */
  drain(group: GroupId): Promise<void> {
    return this.drainUntilNone(({ groups, drained }) => (groups?.has(group) ?? true) && !drained.has(group));
  }

  /** Like `drain`, but the extents are also gone, durably. On a full disk that may wait for other logs. */
  release(group: GroupId): Promise<void> {
    return this.drainUntilNone(({ groups }) => groups?.has(group) ?? true);
  }

  /** Call once the logs are closed. It leaves no file, unless one cannot be replayed. */
  async close(): Promise<void> {
    this.isEnabled = false;
    this.isClosed = true;
    await this.drains.run();
  }

  private async drainUntilNone(isInTheWay: (file: JournalFile) => boolean): Promise<void> {
    if ([...this.files].some(isInTheWay)) {
      await this.drains.run();
    }

    const file = [...this.files].find(isInTheWay);

    if (file !== undefined) {
      throw file.error;
    }
  }

  private startFile(): NonNullable<Journal['current']> {
    const path = `${JOURNAL_FOLDER}/${randomId(this.env.random)}`;

    this.current = { writer: new JournalWriter(this.env.disk, path, this.lastWrite), groups: new Map() };
    this.files.add({ path, ...this.current, drained: new Set() });
    this.drainWithin(DRAIN_AFTER_MS);

    return this.current;
  }

  private drainWithin(delayMs: number): void {
    const { clock } = this.env;
    const dueMs = clock.monotonicMs() + delayMs;

    if (!this.isClosed && dueMs < (this.nextDrain?.dueMs ?? Infinity)) {
      this.nextDrain?.timer.cancel();
      this.nextDrain = { dueMs, timer: clock.after(delayMs, () => void this.drains.run()) };
    }
  }

  /** It never rejects. */
  private async drainFiles(): Promise<void> {
    const files = [...this.files];

    this.nextDrain?.timer.cancel();
    this.nextDrain = undefined;
    this.lastWrite = this.current?.writer.flush();
    this.current = undefined;
    await this.lastWrite?.catch(() => {});
    this.lastWrite = undefined;

    for (const file of files) {
      await this.drainFile(file).catch((error: unknown) => {
        file.error = error;
        this.env.logger.error({ path: file.path, err: error }, 'A journal file cannot be drained yet');
      });
    }

    if (files.some((file) => this.files.has(file))) {
      this.drainWithin(DRAIN_SOON_MS);
    }
  }

  private async drainFile(file: JournalFile): Promise<void> {
    const { disk } = this.env;

    await file.writer?.close();
    file.writer = undefined;

    await Promise.all(
      [...(file.groups ?? [])].map(async ([group, log]) => {
        if (log !== undefined) {
          // A log that fails reports that itself, and is replayed.
          await this.syncs
            .run(() => log.syncJournaled())
            .then(
              () => file.drained.add(group),
              () => {},
            );
        }
      }),
    );

    if (file.groups === undefined || [...file.groups.keys()].some((group) => !file.drained.has(group))) {
      await this.replayFile(file);
    }

    await disk.remove(file.path + TEMPORARY_SUFFIX);
    await disk.remove(file.path);
    await disk.syncDirectory(JOURNAL_FOLDER);
    this.files.delete(file);
  }

  /** It throws if some groups cannot be replayed, and leaves only their extents in the file if there is room for that. */
  private async replayFile(file: JournalFile): Promise<void> {
    const { disk, logger } = this.env;
    const { path } = file;
    const exists = (await listJournalFiles(disk)).includes(path);
    const { extents, harmed } = decodeJournal(exists ? await readFile(disk, path) : JOURNAL_HEADER, path);
    const wanted = extents.filter(({ group }) => !file.drained.has(group));

    // In this run, a log that needs a replay has failed, and is a suspect already.
    if (file.groups === undefined && (harmed === 'unknown' || harmed.size > 0)) {
      logger.warn(
        { path },
        'A journal file is torn or damaged. The replicas that it may concern are suspects',
      );
      await this.hooks.suspect(harmed);
    }

    file.groups ??= new Map(extents.map(({ group }) => [group, undefined]));

    const { left, error } = await replay(disk, bySegment(disk, wanted, this.hooks.folderOf));

    const stuck = new Map(left.map(({ group }) => [group, undefined]));

    [...file.groups.keys()].filter((group) => !stuck.has(group)).forEach((group) => file.drained.add(group));

    if (left.length > 0) {
      await replaceFile(disk, path, Buffer.concat([JOURNAL_HEADER, ...left.map(({ bytes }) => bytes)]));
      file.groups = stuck;

      throw present(error, 'extents are left for a reason');
    }
  }
}

export async function listJournalFiles(disk: Env['disk']): Promise<string[]> {
  return (await disk.list(JOURNAL_FOLDER))
    .filter((name) => FILE_NAME.test(name))
    .map((name) => `${JOURNAL_FOLDER}/${name}`);
}
