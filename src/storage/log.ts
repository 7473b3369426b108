// One replica's log on disk: a run of segments, changed by one job at a time, in the order asked.
//
// A small append that needs a flush goes to the node's journal, at once if no job is waiting. Any other goes to the
// segment: appends that arrive while a write is under way share the next write, and writes that finish while an fsync
// is under way share the next fsync. After any failure the log takes no more changes: a failed fsync may have dropped
// the pages that it could not write, and a second one would then succeed.

import { assert, present } from '../base/assert.js';
import type { GroupId } from '../base/ids.js';
import type { LogEnd } from '../base/log-end.js';
import { Coalescer, Limiter } from '../base/scheduling.js';
import { lastWhere } from '../base/search.js';
import { MIB } from '../base/units.js';
import type { Timer } from '../env/clock.js';
import { type Attachment, type Attachments, AttachmentWriter, refsOf } from './attachment.js';
import type { AttachmentRef, Checkpoint } from './checkpoint.js';
import { type Entry, sizeOf } from './entry.js';
import type { FlushMarks } from './flush-marks.js';
import type { Journal, JournaledLog } from './journal/journal.js';
import type { LogFolder } from './log-folder.js';
import { LogReader } from './log-reader.js';
import type { RecoveredLog } from './recovery.js';
import type { StorageResources } from './resources.js';
import { Segment } from './segment.js';
import type { Summary } from './segment-index.js';
import { TailCache } from './tail-cache.js';

/** Entries that need no fsync of their own get one this long after they are written. */
const BACKGROUND_FLUSH_MS = 100;

/** What callers may know of a segment. */
export interface SegmentView {
  readonly baseIndex: number;
  readonly baseOffset: number;
  readonly hasCheckpoint: boolean;
  readonly summary: Readonly<Summary>;
}

/** Where a node notes what its logs have made durable. */
export interface Durability {
  readonly group: GroupId;
  readonly marks: FlushMarks;

  /** Absent for a log that must not depend on any file but its own. */
  readonly journal: Journal | undefined;
}

export class Log implements JournaledLog {
  /** A segment is closed rather than grow past this. It takes at least one entry. */
  segmentBytes = 64 * MIB;
  readonly reader: LogReader;

  /** Those of the oldest checkpoint. They change in the same step as the log's start. An archive ends there. */
  attachments: Attachments;

  private readonly folder: LogFolder;
  private readonly cache: TailCache;
  private readonly jobs = new Limiter(1);
  private readonly flusher = new Coalescer(() => this.guarded(() => this.flushNow()));
  private segmentList: Segment[];
  private unfinishedJobs = 0;

  /** The last entry that is durable, in its segment or in the journal. */
  private flushedThrough: number;

  /** The last entry that is durable in its segment. */
  private syncedThrough: number;

  /** The last entry that has been given to the journal. */
  private journaledThrough = 0;

  /** The append job that is last in line and has not started. */
  private gathering: { entries: Entry[]; held: Promise<void> } | undefined;

  /** The latest flush that an entry asked for. Later entries do not count as held before it. */
  private requiredFlush: Promise<void> = Promise.resolve();
  private flushTimer: Timer | undefined;
  private failure: { error: unknown } | undefined;

  constructor(
    private readonly resources: StorageResources,
    recovered: RecoveredLog,
    private readonly onFailure: (error: unknown) => void,
    private readonly durability?: Durability,
  ) {
    this.folder = recovered.folder;
    this.segmentList = recovered.segments;
    this.attachments = recovered.attachments;
    this.cache = new TailCache(resources.tailBudget);
    this.reader = new LogReader(
      () => this.segmentList,
      () => this.attachments,
      this.cache,
      resources.consumerReads,
    );
    this.flushedThrough = this.lastIndex;
    this.syncedThrough = this.lastIndex;
  }

  /** Oldest first, and never empty. The last one is open. */
  get segments(): readonly SegmentView[] {
    return this.segmentList;
  }

  get firstIndex(): number {
    return this.oldest.baseIndex;
  }

  get isBusy(): boolean {
    return this.unfinishedJobs > 0;
  }

  get path(): string {
    return this.folder.path;
  }

  /** Of the oldest segment. An archive has records from before it. */
  get startOffset(): number {
    return this.oldest.baseOffset;
  }

  /** The last entry that has been written. */
  get lastIndex(): number {
    return this.open.summary.lastIndex;
  }

  get flushedIndex(): number {
    return this.flushedThrough;
  }

  /** Resolves when the entries and all before them are held: written, and flushed as far as any entry so far asks. */
  append(entries: readonly Entry[]): Promise<void> {
    const journal =
      this.unfinishedJobs === 0 && this.isFlushedOrJournaled ? this.journalFor(entries) : undefined;

    if (journal !== undefined) {
      return this.appendThrough(journal, entries);
    }

    if (this.gathering === undefined) {
      const gathered: Entry[] = [];
      const written = this.enqueue(() => this.write(gathered));

      this.gathering = { entries: gathered, held: written.then(({ flush }) => flush) };
    }

    for (const entry of entries) {
      this.gathering.entries.push(entry);
    }

    return this.gathering.held;
  }

  /** Removes this entry and all after it, durably. */
  truncateFrom(index: number): Promise<void> {
    return this.enqueue(async () => {
      await this.prepareToShrink();
      this.cache.truncateFrom(index);
      this.flushedThrough = Math.min(this.flushedThrough, index - 1);
      this.syncedThrough = this.flushedThrough;

      // Newest first and one at a time, so that a crash leaves no gap.
      while (this.open.baseIndex > index) {
        const segment = present(this.segmentList.pop(), 'a log has a segment');

        assert(!segment.hasCheckpoint, 'applied entries are never truncated');
        await segment.remove();
        await this.folder.sync();
      }

      await this.open.truncateFrom(index);
    });
  }

  /** Replaces the whole log with an empty one that follows the checkpoint. Later changes also wait for `restore`. */
  install(
    checkpoint: Checkpoint,
    restore?: () => Promise<void>,
    attachments: Attachments = {},
  ): Promise<void> {
    return this.enqueue(async () => {
      const segment = Segment.empty(this.resources, this.folder, checkpoint.index + 1, checkpoint.endOffset);

      await this.prepareToShrink();

      const replaced = this.segmentList;
      const detached = this.attach(attachments);

      this.segmentList = [segment];
      this.cache.truncateFrom(0);
      await Promise.all(replaced.map((old) => old.retire()));
      await this.resources.smallFileWrites.run(() => this.folder.install(checkpoint));
      segment.hasCheckpoint = true;
      this.flushedThrough = checkpoint.index;
      this.syncedThrough = checkpoint.index;
      await restore?.();
      await Promise.all(detached.map((old) => old.remove()));
    });
  }

  /** Closes the open segment, unless it is empty. */
  roll(): Promise<void> {
    return this.enqueue(() => this.rollNow());
  }

  /** Whether a segment begins after this entry and has no checkpoint yet. */
  needsCheckpointAt(index: number): boolean {
    return this.segmentAfter(index)?.hasCheckpoint === false;
  }

  storeCheckpoint(checkpoint: Checkpoint): Promise<void> {
    return this.enqueue(async () => {
      const segment = this.segmentAfter(checkpoint.index);

      // An install may have come between.
      if (segment?.hasCheckpoint === false) {
        assert(segment.baseOffset === checkpoint.endOffset, 'the state and the log agree on offsets');
        await this.resources.smallFileWrites.run(() => this.folder.writeCheckpoint(checkpoint));
        segment.hasCheckpoint = true;
      }
    });
  }

  /** The state at the start of the log. */
  readOldestCheckpoint(): Promise<Checkpoint> {
    return this.enqueue(() => this.folder.readCheckpoint(this.firstIndex));
  }

  /** Makes an attachment, which the log does not have until it is given to `moveStart` or `install`. */
  writeAttachment(
    start: Omit<AttachmentRef, 'size'>,
    fill: (writer: AttachmentWriter) => Promise<void>,
  ): Promise<Attachment> {
    return AttachmentWriter.write(this.resources, this.path, start, fill);
  }

  /**
   * Removes the segments before the one with this base index, which must have its checkpoint, and replaces the
   * attachments that are named. It does nothing if the start has passed that segment meanwhile.
   */
  moveStart(baseIndex: number, changes: Attachments = {}): Promise<void> {
    return this.enqueue(async () => {
      const first = this.segmentAfter(baseIndex - 1);

      if (first === undefined) {
        await Promise.all(Object.values(changes).map(async (unused) => unused?.remove()));

        return;
      }

      const attachments = { ...this.attachments, ...changes };
      const archiveEnd = attachments.archive?.segment.summary.endOffset ?? first.baseOffset;

      assert(first.hasCheckpoint, 'a log starts at a checkpoint');
      assert(archiveEnd === first.baseOffset, 'an archive ends where its log starts');

      // A table has the changes of later entries too, which a power cut must then not take.
      await this.flusher.run();
      await this.resources.smallFileWrites.run(() =>
        this.folder.nameAttachments(baseIndex, refsOf(attachments)),
      );

      const removed = this.segmentList.filter((segment) => segment.baseIndex < baseIndex);
      const detached = this.attach(attachments);

      this.segmentList = this.segmentList.slice(removed.length);

      if (removed[0] !== undefined) {
        await this.folder.beginRemoval(removed[0].baseIndex, baseIndex);
        await Promise.all(removed.map((segment) => segment.retire()));
        await this.folder.finishRemoval();
      }

      await Promise.all(detached.map((old) => old.remove()));
    });
  }

  /** Entries after this one stay cached outside the budget, for a caller that holds them in memory anyway. */
  pinAfter(index: number): void {
    this.cache.pinAfter(index);
  }

  async syncJournaled(): Promise<void> {
    if (this.syncedThrough < this.journaledThrough) {
      await this.flusher.run();
    }
  }

  /** Flushes, unless the log has failed, and closes its files. Returns whether all is flushed. */
  async close(): Promise<boolean> {
    await this.enqueue(() => Promise.all([this.requiredFlush, this.flusher.run()])).catch(() => {});

    const isFlushed = this.failure === undefined;

    this.flushTimer?.cancel();
    this.durability?.journal?.drainSoon(this.durability.group);
    this.failure ??= { error: new Error(`${this.folder.path} is closed`) };
    await this.jobs.run(() => {
      const attached = Object.values(this.attachments).flatMap((attachment) => attachment?.segment ?? []);

      return Promise.all([...attached, ...this.segmentList].map((segment) => segment.retire()));
    });

    return isFlushed;
  }

  private get oldest(): Segment {
    return present(this.segmentList[0], 'a log has a segment');
  }

  private get open(): Segment {
    return present(this.segmentList.at(-1), 'a log has a segment');
  }

  private get end(): LogEnd {
    const { lastIndex, terms } = this.open.summary;

    return { lastIndex, lastTerm: terms.at(-1)?.term ?? 0 };
  }

  /** Only then may the journal take more, since its flush says nothing of what went to the segment. */
  private get isFlushedOrJournaled(): boolean {
    return (
      this.failure === undefined && this.lastIndex === Math.max(this.flushedThrough, this.journaledThrough)
    );
  }

  /** Returns those that it had, and has no longer. */
  private attach(attachments: Attachments): Attachment[] {
    const kept = Object.values(attachments);
    const detached = Object.values(this.attachments).flatMap((old) =>
      old && !kept.includes(old) ? old : [],
    );

    this.attachments = attachments;

    return detached;
  }

  private segmentAfter(index: number): Segment | undefined {
    const segment = lastWhere(this.segmentList, ({ baseIndex }) => baseIndex <= index + 1);

    return segment?.baseIndex === index + 1 ? segment : undefined;
  }

  private enqueue<T>(job: () => Promise<T>): Promise<T> {
    this.gathering = undefined;
    this.unfinishedJobs += 1;

    return this.jobs.run(async () => {
      try {
        // Lets the rest of this turn's appends join, and `append` finish setting the job up.
        await Promise.resolve();

        return await this.guarded(job);
      } finally {
        this.unfinishedJobs -= 1;
      }
    });
  }

  private async guarded<T>(job: () => Promise<T>): Promise<T> {
    if (this.failure !== undefined) {
      throw this.failure.error;
    }

    return job().catch(this.fail);
  }

  private readonly fail = (error: unknown): never => {
    if (this.failure === undefined) {
      this.failure = { error };
      this.onFailure(error);
    }

    throw error;
  };

  private readonly cacheEntry = (entry: Entry, endOffset: number): void => this.cache.add(entry, endOffset);

  /** Nothing if the entries should go straight to the segment. */
  private journalFor(entries: readonly Entry[]): Journal | undefined {
    const journal = this.durability?.journal;
    const suits = journal?.takes(sizeOf(entries)) && entries.some((entry) => entry.flush);

    return suits && this.countFitting(entries) === entries.length ? journal : undefined;
  }

  private appendThrough(journal: Journal, entries: readonly Entry[]): Promise<void> {
    const { open } = this;
    const { group } = present(this.durability, 'a log with a journal has a group');
    const { copy, flushed } = journal.append(
      this,
      { group, baseIndex: open.baseIndex, position: open.summary.size },
      entries,
    );

    open.appendLazily(entries, copy, this.cacheEntry);

    const { end } = this;

    this.journaledThrough = end.lastIndex;
    this.requiredFlush = flushed.then(() => this.noteFlushed(end), this.fail);

    return this.requiredFlush;
  }

  private noteFlushed(end: LogEnd): Promise<void> | undefined {
    // The log may have been opened again since, and its mark is then no longer this one's.
    if (this.failure !== undefined) {
      throw this.failure.error;
    }

    this.flushedThrough = Math.max(this.flushedThrough, end.lastIndex);

    return this.durability?.marks.raise(this.durability.group, end);
  }

  /** Afterwards neither the journal nor the mark can bring back, or miss, what is about to go. */
  private async prepareToShrink(): Promise<void> {
    await this.requiredFlush;
    await this.flusher.run();
    await this.durability?.journal?.release(this.durability.group);
    await this.durability?.marks.clear(this.durability.group);
    this.journaledThrough = 0;
  }

  /** Returns the fsync to wait for, wrapped so that the next job does not wait for it too. */
  private async write(entries: Entry[]): Promise<{ flush: Promise<void> }> {
    if (this.gathering?.entries === entries) {
      this.gathering = undefined;
    }

    // Under a steady load a log would otherwise never find its way back to the journal.
    if (this.journalFor(entries) !== undefined && !this.isFlushedOrJournaled) {
      await this.flusher.run();
    }

    const journal = this.isFlushedOrJournaled ? this.journalFor(entries) : undefined;

    if (journal !== undefined) {
      return { flush: this.appendThrough(journal, entries) };
    }

    for (let rest = entries; rest.length > 0;) {
      const fitting = rest.slice(0, this.countFitting(rest));

      if (fitting.length === 0) {
        await this.rollNow();
      } else {
        await this.open.append(fitting, this.cacheEntry);
        rest = rest.slice(fitting.length);
      }
    }

    if (entries.some((entry) => entry.flush)) {
      this.requiredFlush = this.flusher.run();
    } else {
      this.flushTimer ??= this.resources.clock.after(BACKGROUND_FLUSH_MS, () => this.flushInBackground());
    }

    return { flush: this.requiredFlush };
  }

  /** A segment also ends where append times go back, since it is searched by them. */
  private countFitting(entries: readonly Entry[]): number {
    let { size, lastAppendTimeMs } = this.open.summary;
    const firstTooMany = entries.findIndex((entry) => {
      const previousMs = lastAppendTimeMs;

      size += entry.size;
      lastAppendTimeMs = entry.records?.appendTimeMs ?? previousMs;

      return size > this.segmentBytes || lastAppendTimeMs < previousMs;
    });

    return firstTooMany === -1 ? entries.length : Math.max(firstTooMany, this.open.isEmpty ? 1 : 0);
  }

  private async rollNow(): Promise<void> {
    if (this.open.isEmpty) {
      return;
    }

    const { lastIndex, endOffset } = this.open.summary;

    this.durability?.journal?.drainSoon(this.durability.group);
    await this.flusher.run();
    await Promise.all([
      this.resources.smallFileWrites.run(() => this.open.close()),
      this.resources.smallFileWrites.run(() => this.folder.createSegment(lastIndex + 1, endOffset)),
    ]);
    this.segmentList.push(Segment.empty(this.resources, this.folder, lastIndex + 1, endOffset));
  }

  private flushInBackground(): void {
    this.flushTimer = undefined;

    // It starts between jobs, so never inside a truncation or an install. A failure reaches `onFailure`.
    void this.jobs.run(async () => void this.flusher.run().catch(() => {}));
  }

  private async flushNow(): Promise<void> {
    const { end } = this;

    if (end.lastIndex > this.syncedThrough) {
      await this.open.sync();
      this.syncedThrough = end.lastIndex;
      await this.noteFlushed(end);
    }
  }
}
