// What a replica asks of its archive beside its records.

import { present } from '../../base/assert.js';
import type { Group } from '../../replication/group.js';
import type { Attachment } from '../../storage/attachment.js';
import type { Entry } from '../../storage/entry.js';
import { type ArchiveSummary, decodeSummary, runsOf } from './archive.js';

export class ArchiveReader {
  private loaded: { readonly archive: Attachment; summary?: ArchiveSummary | undefined } | undefined;

  constructor(
    private readonly group: Group,

    /** Stops the replica if the read finds damage. */
    private readonly fromLog: <T>(read: Promise<T>) => Promise<T>,
  ) {}

  /** 0 if there is no archive. */
  get endOffset(): number {
    return this.group.log.attachments.archive?.segment.summary.endOffset ?? 0;
  }

  /** Nothing if there is no archive, and until its summary has been read, which this begins. */
  get summary(): ArchiveSummary | undefined {
    if (this.group.log.attachments.archive !== this.loaded?.archive) {
      this.load().catch(() => {});
    }

    return this.loaded?.summary;
  }

  async load(): Promise<ArchiveSummary | undefined> {
    const { log } = this.group;
    const { archive } = log.attachments;
    const loaded =
      archive === this.loaded?.archive ? this.loaded : archive && { archive, summary: undefined };

    this.loaded = loaded;

    if (loaded !== undefined && loaded.summary === undefined) {
      const [last] =
        (await this.fromLog(log.reader.readAttachment(loaded.archive, loaded.archive.lastIndex, 1))) ?? [];

      loaded.summary = last && decodeSummary(last);
    }

    return log.attachments.archive === archive ? loaded?.summary : this.load();
  }

  /** How many of its offsets from this one on have no record. */
  async countAbsentFrom(offset: number): Promise<number> {
    const { endOffset } = this;
    const summary = offset < endOffset ? await this.load() : undefined;
    const entry = summary && (await this.entryAt(offset));

    if (summary === undefined || entry === undefined) {
      return 0;
    }

    const { baseOffset, firstSequence } = present(entry.records, 'an archived entry takes offsets');
    const before = runsOf(entry).reduce(
      (total, { offsetDelta, count }) =>
        total + Math.min(Math.max(offset - baseOffset - offsetDelta, 0), count),
      firstSequence,
    );

    return Math.max(endOffset - offset - (summary.recordCount - before), 0);
  }

  /** For the offset at which an entry begins that has a record as late as this: the end of those before that record. */
  async offsetAtTime(timeMs: number, offset: number): Promise<number> {
    const entry = offset < this.endOffset ? await this.entryAt(offset) : undefined;
    const runs = entry === undefined ? [] : runsOf(entry);
    const firstLater = runs.findIndex(({ appendTimeMs }) => appendTimeMs >= timeMs);
    const last = runs[(firstLater === -1 ? runs.length : firstLater) - 1];

    return last === undefined ? offset : (entry?.records?.baseOffset ?? 0) + last.offsetDelta + last.count;
  }

  private async entryAt(offset: number): Promise<Entry | undefined> {
    const { log, appliedIndex } = this.group;
    const [entry] = await this.fromLog(log.reader.read({ offset }, appliedIndex, 1));

    return entry?.kind === 'archived' ? entry : undefined;
  }
}
