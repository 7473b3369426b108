// Reads one log, from its tail cache or its segments. Reads wait for no job, so a segment may be removed under one.
// A read by offset or time also finds the archive, as if it were a first segment.

import { present } from '../base/assert.js';
import type { Limiter } from '../base/scheduling.js';
import { lastWhere } from '../base/search.js';
import type { Attachment, Attachments } from './attachment.js';
import type { Entry } from './entry.js';
import { type Segment, type Target, targetOf } from './segment.js';
import { holdsRecordsSince } from './segment-age.js';
import type { Start, TailCache } from './tail-cache.js';

export class LogReader {
  constructor(
    /** As they are at the moment, oldest first. */
    private readonly segments: () => readonly Segment[],
    private readonly attachments: () => Attachments,
    private readonly cache: TailCache,
    private readonly consumerReads: Limiter,
  ) {}

  /** Like `read`, but only from memory. */
  readCached(start: Start, lastIndex: number, maxBytes: number): Entry[] | undefined {
    return this.isBeforeStart(start) ? undefined : this.cache.read(start, lastIndex, maxBytes);
  }

  /**
   * Entries that weigh about `maxBytes`, none after `lastIndex`. The start must have been written and be no later
   * than that entry. Returns none if, and only if, the start has been removed, or has moved to another archive.
   */
  async read(start: Start, lastIndex: number, maxBytes: number): Promise<Entry[]> {
    const cached = this.readCached(start, lastIndex, maxBytes);
    const target = targetOf(start);
    const segment = lastWhere(
      'index' in start ? this.segments() : this.withArchive(),
      ({ baseIndex, baseOffset }) =>
        target.isAfter({ position: 0, index: baseIndex, offset: baseOffset, appendTimeMs: 0 }),
    );

    return (
      cached ??
      (segment &&
        (await this.unlessRemoved(segment, () =>
          segment.read(target, this.boundIn(segment, lastIndex), maxBytes),
        ))) ??
      []
    );
  }

  /** Like `read`, but in turn with the node's other consumers if it takes the disk. None if aborted by then. */
  async readForConsumer(
    start: Start,
    lastIndex: number,
    maxBytes: number,
    signal: AbortSignal,
  ): Promise<Entry[]> {
    return (
      this.readCached(start, lastIndex, maxBytes) ??
      this.consumerReads.run(async () => (signal.aborted ? [] : this.read(start, lastIndex, maxBytes)))
    );
  }

  /** The offset of the first record appended at or after a time, among the entries up to `lastIndex`. */
  async offsetAtTime(timeMs: number, lastIndex: number, nowMs = Infinity): Promise<number | undefined> {
    // An append time of 0 stands for no record.
    const fromMs = Math.max(timeMs, 1);
    const segments = this.withArchive();
    const isRecent = holdsRecordsSince(segments, fromMs, nowMs);
    const segment = segments.find((_, position) => isRecent(position));
    const bound = this.boundIn(segment, lastIndex);

    if (segment === undefined || segment.baseIndex > bound) {
      return undefined;
    }

    if (segment.summary.firstAppendTimeMs >= fromMs && segment.summary.lastIndex <= bound) {
      return segment.baseOffset;
    }

    const target: Target = {
      isAfter: (point) => point.appendTimeMs < fromMs,
      isReached: (entry) => (entry.records?.appendTimeMs ?? 0) >= fromMs,
    };
    const entries = await this.unlessRemoved(segment, () =>
      this.consumerReads.run(() => segment.read(target, bound, 1)),
    );

    return entries === undefined
      ? this.offsetAtTime(timeMs, lastIndex, nowMs)
      : entries[0]?.records?.baseOffset;
  }

  /** Checks about `maxBytes` from an entry on, past the tail cache, with the checkpoint and header before them. */
  async verify(
    index: number,
    lastIndex: number,
    maxBytes: number,
  ): Promise<{ nextIndex: number; bytes: number }> {
    const start = { index: Math.max(index, this.oldest.baseIndex) };
    const segment = present(
      lastWhere(this.segments(), ({ baseIndex }) => baseIndex <= start.index),
      'a log has a segment',
    );
    const entries = await this.unlessRemoved(segment, async () => {
      // The oldest segment lacks its checkpoint only while an install is still making its files.
      if (start.index === segment.baseIndex && this.oldest.hasCheckpoint) {
        await segment.verifyStart();
      }

      return start.index > lastIndex ? [] : segment.read(targetOf(start), lastIndex, maxBytes);
    });

    return {
      nextIndex: (entries?.at(-1)?.index ?? start.index) + 1,
      bytes: entries?.reduce((total, entry) => total + entry.size, 0) ?? 0,
    };
  }

  /** About `maxBytes` of an attachment's entries. Nothing if the log no longer has it. */
  async readAttachment(
    attachment: Attachment,
    index: number,
    maxBytes: number,
  ): Promise<Entry[] | undefined> {
    return this.unlessRemoved(attachment.segment, () => attachment.read(index, maxBytes));
  }

  private withArchive(): readonly Segment[] {
    const { archive } = this.attachments();

    return archive === undefined ? this.segments() : [archive.segment, ...this.segments()];
  }

  /** An archive numbers its own entries, and all of them are committed. */
  private boundIn(segment: Segment | undefined, lastIndex: number): number {
    return segment === this.attachments().archive?.segment ? Infinity : lastIndex;
  }

  private get oldest(): Segment {
    return present(this.segments()[0], 'a log has a segment');
  }

  private isBeforeStart(start: Start): boolean {
    return 'index' in start ? start.index < this.oldest.baseIndex : start.offset < this.oldest.baseOffset;
  }

  /** Nothing if the segment was removed during the read. */
  private async unlessRemoved<T>(segment: Segment, read: () => Promise<T>): Promise<T | undefined> {
    try {
      return await read();
    } catch (error) {
      if (this.withArchive().includes(segment) || segment === this.attachments().table?.segment) {
        throw error;
      }

      return undefined;
    }
  }
}
