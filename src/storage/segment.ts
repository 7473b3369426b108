// One file of a log: appending to it while it is open, and finding entries in it.

import { present } from '../base/assert.js';
import { lastWhere } from '../base/search.js';
import { damaged } from './block.js';
import { readFile, replaceFile } from './files.js';
import { decodeEntry, ENTRY_HEAP_BYTES, type Entry } from './entry.js';
import type { PooledFile } from './file-pool.js';
import type { LogFolder } from './log-folder.js';
import type { StorageResources } from './resources.js';
import { scanSegment, SEGMENT_HEADER_BYTES } from './segment-file.js';
import {
  addToIndex,
  decodeIndex,
  emptyIndex,
  encodeIndex,
  type Point,
  type SegmentIndex,
  type Summary,
} from './segment-index.js';

/** What a read is looking for. */
export interface Target {
  /** Whether the entry lies after this point. */
  isAfter(point: Point): boolean;

  /** False for the entries before it, and true for it. */
  isReached(entry: Entry): boolean;
}

/** Two points differ in this by the weight of the entries between them. */
function weightBefore({ position, index }: Point): number {
  return position + index * ENTRY_HEAP_BYTES;
}

export class Segment {
  readonly baseIndex: number;
  readonly baseOffset: number;
  summary: Summary;

  /** Whether the state before this segment is on disk, so that the log could start here. */
  hasCheckpoint = false;

  /** Set while the segment takes appends. A closed segment's points are loaded when they are needed. */
  private openIndex: SegmentIndex | undefined;
  private readonly file: PooledFile;

  constructor(
    private readonly resources: StorageResources,
    private readonly folder: LogFolder,
    index: SegmentIndex,
    state: 'open' | 'closed',
  ) {
    const start = present(index.points[0], 'an index has a first point');

    this.baseIndex = start.index;
    this.baseOffset = start.offset;
    this.summary = index.summary;
    this.openIndex = state === 'open' ? index : undefined;
    this.file = resources.files.add(folder.pathOf(this.baseIndex, 'log'));
  }

  /** For a file that has just been created. */
  static empty(
    resources: StorageResources,
    folder: LogFolder,
    baseIndex: number,
    baseOffset: number,
  ): Segment {
    const index = emptyIndex({ position: SEGMENT_HEADER_BYTES, index: baseIndex, offset: baseOffset });

    return new Segment(resources, folder, index, 'open');
  }

  get isEmpty(): boolean {
    return this.summary.lastIndex < this.baseIndex;
  }

  async append(
    entries: readonly Entry[],
    onWritten: (entry: Entry, endOffset: number) => void,
  ): Promise<void> {
    const index = present(this.openIndex, 'only an open segment takes appends');
    const chunks = entries.flatMap((entry) => [entry.header, entry.payload]);

    await this.resources.files.use(this.file, (file) => file.write(this.summary.size, chunks));

    for (const entry of entries) {
      addToIndex(index, entry);
      onWritten(entry, this.summary.endOffset);
    }
  }

  sync(): Promise<void> {
    return this.resources.files.sync(this.file);
  }

  /** The segment must be synced, and takes no more appends. */
  async close(): Promise<void> {
    const index = present(this.openIndex, 'only an open segment is closed');

    await replaceFile(this.resources.disk, this.indexPath, encodeIndex(index));
    this.openIndex = undefined;
  }

  /** Removes this entry and all after it, durably, and leaves the segment open. */
  async truncateFrom(beforeIndex: number): Promise<void> {
    const index = await this.scan(beforeIndex);

    this.openIndex = index;
    this.summary = index.summary;

    // The index file goes first: left behind, it could pass for the index of what is appended next.
    await this.resources.disk.remove(this.indexPath);
    await this.folder.sync();
    await this.resources.files.use(this.file, (file) => file.truncate(index.summary.size));
    await this.sync();
  }

  /** From the target on: about `maxBytes` of entries, none after `lastIndex`, each checked. */
  async read(target: Target, lastIndex: number, maxBytes: number): Promise<Entry[]> {
    const points =
      this.openIndex?.points ?? (await this.resources.pointsOf(this.summary, () => this.loadPoints()));
    const from = present(
      lastWhere(points, (point) => target.isAfter(point)),
      'the target is in this segment',
    );
    const endWeight = weightBefore(from) + Math.max(maxBytes, 1);
    const to = points.find((point) => weightBefore(point) >= endWeight || point.index > lastIndex);
    const length = Math.max((to?.position ?? this.summary.size) - from.position, 0);
    const bytes = await this.resources.files.use(this.file, (file) => file.read(from.position, length));
    const entries: Entry[] = [];

    // What follows `lastIndex` may be in the middle of a truncation, so it is not even looked at.
    for (let position = 0, index = from.index; position < length && index <= lastIndex; index += 1) {
      const decoded = decodeEntry(bytes, position);

      if (decoded.status !== 'whole' || decoded.entry.index !== index) {
        const cause = decoded.status === 'damaged' ? decoded.cause : `entry ${index} is missing`;

        throw damaged(this.file.path, `${cause} at byte ${from.position + position}`);
      }

      if (entries.length > 0 || target.isReached(decoded.entry)) {
        entries.push(decoded.entry);
      }

      position += decoded.entry.size;
    }

    return entries;
  }

  /** Checks the file's header, and the checkpoint if there is one. */
  async verifyStart(): Promise<void> {
    await this.scan(this.baseIndex);

    if (this.hasCheckpoint) {
      await this.folder.readCheckpoint(this.baseIndex);
    }
  }

  /** Closes the file for good. */
  retire(): Promise<void> {
    return this.resources.files.retire(this.file);
  }

  async remove(): Promise<void> {
    await this.retire();
    await this.resources.disk.remove(this.indexPath);
    await this.resources.disk.remove(this.file.path);
  }

  private get indexPath(): string {
    return this.folder.pathOf(this.baseIndex, 'index');
  }

  private async loadPoints(): Promise<readonly Point[]> {
    try {
      return decodeIndex(await readFile(this.resources.disk, this.indexPath), this.indexPath).points;
    } catch {
      return (await this.scan()).points;
    }
  }

  private async scan(beforeIndex?: number): Promise<SegmentIndex> {
    const { path } = this.file;
    const { index, fault } = await this.resources.files.use(this.file, (file) =>
      scanSegment(file, path, { beforeIndex }),
    );

    if (fault !== undefined) {
      throw damaged(path, `${fault} at byte ${index.summary.size}`);
    }

    return index;
  }
}
