// The form of every file in a backup: a header, and then frames up to its end.
//
//   header    0  4 bytes  "TWBK"                 frame    0  u32  body length
//             4  u32      format version                  4  u32  CRC-32 of bytes 0 to 3 and the body
//             8  u32      CRC-32 of bytes 0 to 7          8       body
//
// Numbers are little-endian. The header is the same in every version, so that a newer file is never mistaken for a
// damaged one. A frame's checksum lets it be used as it is read; the SHA-256 in the manifest covers the whole file.

import { createHash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { create } from '@bufbuild/protobuf';
import { assert } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import { MIB } from '../../base/units.js';
import { type BackupFile, BackupFileSchema } from '../../gen/towpath/internal/v1/backup_pb.js';
import type { Folder, Sink, Source } from './folder.js';

const MAGIC = 'TWBK';

/** Only a manifest can be of version 2. */
const VERSION = 2;
const HEADER_BYTES = 12;
const FRAME_HEADER_BYTES = 8;
const MAX_BODY_BYTES = 16 * MIB;

export function damaged(path: string, cause: string): TowpathError {
  return new TowpathError('DATA_DAMAGED', `${path} is damaged: ${cause}. Use another copy of the backup.`);
}

/** Its file is made with the first frame. */
export class FrameWriter {
  private sink: Sink | undefined;
  private hash = createHash('sha256');
  private size = 0;

  private constructor(
    private readonly folder: Folder,
    private readonly name: string,
    private readonly version: number,
  ) {}

  /** Resolves once the file is durable, with nothing if no frame was added. If the work fails, the file is removed. */
  static async fill(
    folder: Folder,
    name: string,
    work: (writer: FrameWriter) => Promise<void>,
    version = 1,
  ): Promise<BackupFile | undefined> {
    const writer = new FrameWriter(folder, name, version);

    try {
      await work(writer);
      await writer.sink?.sync();
      await writer.sink?.close();
    } catch (error) {
      await writer.discard().catch(() => {});
      throw error;
    }

    return (
      writer.sink &&
      create(BackupFileSchema, { name, size: BigInt(writer.size), sha256: writer.hash.digest() })
    );
  }

  async add(body: Uint8Array): Promise<void> {
    const start = Buffer.alloc(FRAME_HEADER_BYTES);

    assert(body.length <= MAX_BODY_BYTES, 'a frame is within its bound');
    start.writeUInt32LE(body.length, 0);
    start.writeUInt32LE(crc32(body, crc32(start.subarray(0, 4))), 4);

    const chunks = this.sink === undefined ? [fileHeader(this.version), start, body] : [start, body];

    this.sink ??= await this.folder.create(this.name);

    for (const chunk of chunks) {
      this.hash.update(chunk);
      this.size += chunk.length;
      await this.sink.write(chunk);
    }
  }

  /** Forgets all frames so far. */
  async discard(): Promise<void> {
    const { sink } = this;

    this.sink = undefined;
    this.hash = createHash('sha256');
    this.size = 0;

    if (sink !== undefined) {
      await sink.close();
      await this.folder.remove(this.name);
    }
  }
}

function fileHeader(version: number): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);

  header.write(MAGIC, 0, 'latin1');
  header.writeUInt32LE(version, 4);
  header.writeUInt32LE(crc32(header.subarray(0, 8)), 8);

  return header;
}

function checkHeader(header: Buffer, path: string): void {
  if (header.length < HEADER_BYTES || header.toString('latin1', 0, 4) !== MAGIC) {
    throw damaged(path, 'it does not begin like a file of a Towpath backup');
  }

  if (header.readUInt32LE(8) !== crc32(header.subarray(0, 8))) {
    throw damaged(path, 'its header fails its checksum');
  }

  if (header.readUInt32LE(4) > VERSION) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `${path} is of format version ${header.readUInt32LE(4)}, and this release reads up to version ${VERSION}. ` +
        'Use the newer release of Towpath that wrote it.',
    );
  }
}

/** Each body is checked before it is given out. Closes the source. */
export async function* framesIn(source: Source, path: string, sha256?: Uint8Array): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  let position = 0;

  async function read(length: number): Promise<Buffer> {
    const bytes = await source.read(length);

    hash.update(bytes);
    position += bytes.length;

    return bytes;
  }

  try {
    checkHeader(await read(HEADER_BYTES), path);

    while (position < source.size) {
      const frame = `the frame at byte ${position}`;
      const start = await read(FRAME_HEADER_BYTES);
      const length = start.length < FRAME_HEADER_BYTES ? Infinity : start.readUInt32LE(0);

      if (length > Math.min(MAX_BODY_BYTES, source.size - position)) {
        throw damaged(path, `${frame} is cut short, or has a wrong length`);
      }

      const body = await read(length);

      if (start.readUInt32LE(4) !== crc32(body, crc32(start.subarray(0, 4)))) {
        throw damaged(path, `${frame} fails its checksum`);
      }

      yield body;
    }
  } finally {
    await source.close();
  }

  if (sha256 !== undefined && !hash.digest().equals(sha256)) {
    throw damaged(path, 'it is not the file that the manifest names');
  }
}

/** Of a file that the manifest may name. That it is the right file is certain only at its end. */
export async function* framesOf(folder: Folder, file: BackupFile | undefined): AsyncGenerator<Buffer> {
  if (file === undefined) {
    return;
  }

  const path = folder.pathOf(file.name);
  const source = await folder.open(file.name);

  if (source === undefined) {
    throw new TowpathError('DATA_DAMAGED', `${path} is missing. Use another copy of the backup.`);
  }

  if (source.size !== Number(file.size)) {
    await source.close();
    throw damaged(path, `it has ${source.size} bytes, and should have ${file.size}`);
  }

  yield* framesIn(source, path, file.sha256);
}
