// Lists that are too long for memory. Each keeps its last chunk there, and the others lie in one file that all share.

import { crc32 } from 'node:zlib';
import { readAhead } from '../../base/scheduling.js';
import { KIB } from '../../base/units.js';
import type { Disk, File } from '../../env/disk.js';
import { damaged } from '../../storage/block.js';

const CHUNK_BYTES = 32 * KIB;

/** Its owner makes room, writes an item into `open` at `filled`, and moves that on. */
export class SpillList {
  open = Buffer.alloc(0);
  filled = 0;

  /** Three numbers for each chunk in the file: its position, its length and its checksum. */
  readonly spilled: number[] = [];
}

export class Spill {
  private unwritten: Buffer[] = [];
  private spilledBytes = 0;
  private writtenBytes = 0;
  private file: File | undefined;

  constructor(
    private readonly disk: Disk,

    /** It is made if it is needed, and removed by `close`. */
    readonly folder: string,
  ) {}

  /** A list grows to a chunk, so that a small log needs neither much memory nor the file. */
  makeRoom(list: SpillList, itemBytes: number): void {
    if (list.filled + itemBytes <= list.open.length) {
      return;
    }

    const used = list.open.subarray(0, list.filled);

    if (list.open.length < CHUNK_BYTES) {
      list.open = Buffer.concat([used], Math.max(4 * list.open.length, CHUNK_BYTES / 64));
    } else {
      list.spilled.push(this.spilledBytes, used.length, crc32(used));
      this.unwritten.push(Buffer.from(used));
      this.spilledBytes += used.length;
      list.filled = 0;
    }
  }

  /** Writes the chunks that have filled. Await it after every megabyte or so, and before a list is read. */
  async write(): Promise<void> {
    const chunks = this.unwritten;

    if (chunks.length > 0) {
      this.unwritten = [];

      if (this.file === undefined) {
        await this.disk.makeDirectory(this.folder);
        this.file = await this.disk.create(this.path);
      }

      await this.file.write(this.writtenBytes, chunks);
      this.writtenBytes = this.spilledBytes;
    }
  }

  read(list: SpillList): AsyncIterable<Buffer> {
    return readAhead(this.chunksOf(list));
  }

  async close(): Promise<void> {
    if (this.spilledBytes > 0) {
      await this.file?.close();
      await this.disk.remove(this.folder);
    }
  }

  private get path(): string {
    return `${this.folder}/notes`;
  }

  private async *chunksOf({ spilled, open, filled }: SpillList): AsyncGenerator<Buffer, void> {
    for (let at = 0; at < spilled.length; at += 3) {
      const [position = 0, length = 0, checksum] = spilled.slice(at, at + 3);
      const chunk = await this.file?.read(position, length);

      if (chunk === undefined || crc32(chunk) !== checksum) {
        throw damaged(this.path, `it fails its checksum at byte ${position}`);
      }

      yield chunk;
    }

    yield open.subarray(0, filled);
  }
}
