// One file of a log: appending to it while it is open, and finding entries in it.

import { assert, present } from '../base/assert.js';
import { totalLength } from '../base/bytes.js';
import { Coalescer } from '../base/scheduling.js';
import { lastWhere } from '../base/search.js';
import { damaged } from './block.js';
import { readFile, replaceFile } from './files.js';
import { decodeEntry, endOffsetOf, ENTRY_HEAP_BYTES, type Entry } from './entry.js';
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
import type { Start } from './tail-cache.js';

/** What a read is looking for. */
export interface Target {
  /** Whether the entry lies after this point. */
  isAfter(point: Point): boolean;

  /** False for the entries before it, and true for it. */
  isReached(entry: Entry): boolean;
}

export function targetOf(start: Start): Target {
  if ('index' in start) {
    return {
      isAfter: (point) => point.index <= start.index,
      isReached: (entry) => entry.index >= start.index,
    };
  }

  return {
    isAfter: (point) => point.offset <= start.offset,
    isReached: (entry) => (endOffsetOf(entry) ?? 0) > start.offset,
  };
}

/** Told of each entry as the segment takes it, with the offset that follows it. */
type OnAdded = (entry: Entry, endOffset: number) => void;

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

  /** The bytes that follow `writtenSize`. Those that are in the journal may wait here for seconds. */
  private unwritten: Uint8Array[] = [];
  private writtenSize: number;
  private readonly writer = new Coalescer(() => this.writeOut());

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
    this.writtenSize = index.summary.size;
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

  async append(entries: readonly Entry[], onAdded: OnAdded): Promise<void> {
    entries.forEach(({ header, payload }) => this.unwritten.push(header, payload));
    await this.writer.run();
    this.addToIndex(entries, onAdded);
  }

  /** Takes entries that are in the journal, as its copy of their bytes. They are written when that is needed. */
  appendLazily(entries: readonly Entry[], bytes: Uint8Array, onAdded: OnAdded): void {
    this.unwritten.push(bytes);
    this.addToIndex(entries, onAdded);
  }

  /** Makes all that has been appended durable in the file. */
  async sync(): Promise<void> {
    if (this.writtenSize < this.summary.size) {
      await this.writer.run();
    }

    await this.resources.files.sync(this.file);
  }

  /** The segment must be synced, and takes no more appends. */
  async close(): Promise<void> {
    const index = present(this.openIndex, 'only an open segment is closed');

    await replaceFile(this.resources.disk, this.indexPath, encodeIndex(index));
    this.openIndex = undefined;
  }

  /** Removes this entry and all after it, durably, and leaves the segment open. */
  async truncateFrom(beforeIndex: number): Promise<void> {
    assert(this.writtenSize === this.summary.size, 'a segment is written before it is cut');

    const index = await this.scan(beforeIndex);

    this.openIndex = index;
    this.summary = index.summary;
    this.writtenSize = index.summary.size;

    // The index file goes first: left behind, it could pass for the index of what is appended next.
    await this.resources.disk.remove(this.indexPath);
    await this.folder.sync();
    await this.resources.files.use(this.file, (file) => file.truncate(index.summary.size));
    await this.sync();
  }

  /** From the target on: about `maxBytes` of entries, none after `lastIndex`, each checked. */
  async read(target: Target, lastIndex: number, maxBytes: number): Promise<Entry[]> {
    const points = this.openIndex?.points ?? (await this.closedPoints());
    const from = present(
      lastWhere(points, (point) => target.isAfter(point)),
      'the target is in this segment',
    );
    const endWeight = weightBefore(from) + Math.max(maxBytes, 1);
    const to = points.find((point) => weightBefore(point) >= endWeight || point.index > lastIndex);
    const length = Math.max((to?.position ?? this.summary.size) - from.position, 0);

    if (from.position + length > this.writtenSize) {
      await this.writer.run();
    }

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

  /** For a closed segment: the offset of a record near this byte, and no later than it. */
  async offsetAtPosition(position: number): Promise<number> {
    return (
      lastWhere(await this.closedPoints(), (point) => point.position <= position)?.offset ?? this.baseOffset
    );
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

  private addToIndex(entries: readonly Entry[], onAdded: OnAdded): void {
    const index = present(this.openIndex, 'only an open segment takes appends');

    for (const entry of entries) {
      addToIndex(index, entry);
      onAdded(entry, this.summary.endOffset);
    }
  }

  /** After a failure the chunks are still first in line, so that no later write lands in their place. */
  private async writeOut(): Promise<void> {
    const chunks = [...this.unwritten];

    if (chunks.length > 0) {
      await this.resources.files.use(this.file, (file) => file.write(this.writtenSize, chunks));
      this.writtenSize += totalLength(chunks);
      this.unwritten = this.unwritten.slice(chunks.length);
    }
  }

  private closedPoints(): Promise<readonly Point[]> {
    return this.resources.pointsOf(this.summary, () => this.loadPoints());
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
