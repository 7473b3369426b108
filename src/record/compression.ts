// The four ways in which a batch may be compressed, in the forms that Kafka's clients write. Each library is loaded
// when it is first needed. No codec trusts the size that its input declares.

import { gunzipSync, gzipSync } from 'node:zlib';
import { asBuffer } from '../base/bytes.js';
import { messageOf, TowpathError } from '../base/error.js';
import { formatSize, KIB, MIB } from '../base/units.js';

/** A compression's code is its position here, as in a Kafka batch. */
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const;

/** `'none'`, `'gzip'`, `'snappy'`, `'lz4'` or `'zstd'`. */
export type Compression = (typeof COMPRESSIONS)[number];

/** @internal */
export const MAX_INFLATED_BYTES = 16 * MIB;

/** @internal */
export interface Codec {
  compress(bytes: Buffer): Uint8Array;

  /** Nothing if the result would pass `MAX_INFLATED_BYTES` by much. */
  inflate(bytes: Buffer): Uint8Array | undefined;
}

/** Java's clients cut their snappy into blocks, behind this and two versions of four bytes each. */
const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

const LZ4_MAGIC = 0x184d2204;
const Lz4Flag = { dictionary: 1, contentChecksum: 4, contentSize: 8, blockChecksum: 16, independent: 32 };
const LZ4_MAX_RATIO = 255;

/** An empty frame that declares no size. The library takes its room from the first frame, and so from us. */
const ZSTD_EMPTY_FRAME = Buffer.from('28b52ffd0000010000', 'hex');
const ZSTD_NO_ROOM = /code -70$/;

function snappyBlocksOf(bytes: Buffer): Buffer[] {
  if (!bytes.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) {
    return [bytes];
  }

  const blocks: Buffer[] = [];

  for (let position = XERIAL_HEADER_BYTES; position < bytes.length;) {
    const end = position + 4 + bytes.readUInt32BE(position);

    if (end > bytes.length || blocks.length > MAX_INFLATED_BYTES / KIB) {
      throw new Error('a block is cut short, or there are too many');
    }

    blocks.push(bytes.subarray(position + 4, end));
    position = end;
  }

  return blocks;
}

/** A block begins with its inflated size as a varint, which the library holds it to. */
function snappySizeOf(block: Buffer): number {
  const digits = block.subarray(0, block.subarray(0, 5).findIndex((byte) => byte < 0x80) + 1);

  return digits.reduceRight((size, byte) => size * 0x80 + (byte % 0x80), 0);
}

/** The most that one frame inflates to, but for its last block, which is seldom full. */
function lz4BoundOf(frame: Buffer): number {
  const flags = frame.readUInt8(4);
  const blockBytes = 2 ** (8 + 2 * ((frame.readUInt8(5) >> 4) & 7));
  let position = flags & Lz4Flag.contentSize ? 15 : 7;
  let bound = 0;

  if (frame.readUInt32LE(0) !== LZ4_MAGIC || flags & Lz4Flag.dictionary || !(flags & Lz4Flag.independent)) {
    throw new Error('it is no frame of independent blocks');
  }

  for (let length; (length = frame.readUInt32LE(position) % 2 ** 31) > 0;) {
    bound += Math.min(blockBytes, length * LZ4_MAX_RATIO);
    position += 4 + length + (flags & Lz4Flag.blockChecksum ? 4 : 0);
  }

  if (position + (flags & Lz4Flag.contentChecksum ? 8 : 4) !== frame.length) {
    throw new Error('it does not end with its frame');
  }

  return bound - blockBytes;
}

function unlessTooLarge(
  inflate: () => Uint8Array,
  isTooLarge: (error: Error) => boolean,
): Uint8Array | undefined {
  try {
    return inflate();
  } catch (error) {
    if (isTooLarge(error as Error)) {
      return undefined;
    }

    throw error;
  }
}

const LOADERS: Record<Compression, () => Promise<Codec>> = {
  none: async () => ({ compress: (bytes) => bytes, inflate: (bytes) => bytes }),

  gzip: async () => ({
    compress: (bytes) => gzipSync(bytes),
    inflate: (bytes) =>
      unlessTooLarge(
        () => gunzipSync(bytes, { maxOutputLength: MAX_INFLATED_BYTES, chunkSize: 64 * KIB }),
        (error) => 'code' in error && error.code === 'ERR_BUFFER_TOO_LARGE',
      ),
  }),

  async snappy() {
    const { compressSync, uncompressSync } = await import('snappy');

    return {
      compress: (bytes) => compressSync(bytes),
      inflate(bytes) {
        const blocks = snappyBlocksOf(bytes);

        return blocks.reduce((total, block) => total + snappySizeOf(block), 0) > MAX_INFLATED_BYTES
          ? undefined
          : Buffer.concat(blocks.map((block) => uncompressSync(block, { asBuffer: true }) as Buffer));
      },
    };
  },

  async lz4() {
    const { compressFrameSync, decompressFrameSync } = await import('lz4-napi');

    return {
      compress: (bytes) => compressFrameSync(bytes),
      inflate: (bytes) => (lz4BoundOf(bytes) > MAX_INFLATED_BYTES ? undefined : decompressFrameSync(bytes)),
    };
  },

  async zstd() {
    const { compress, decompress, init } = await import('@bokuweb/zstd-wasm');

    await init();

    return {
      compress: (bytes) => compress(bytes, 3),
      inflate: (bytes) =>
        unlessTooLarge(
          () => decompress(Buffer.concat([ZSTD_EMPTY_FRAME, bytes]), { defaultHeapSize: MAX_INFLATED_BYTES }),
          ({ message }) => ZSTD_NO_ROOM.test(message),
        ),
    };
  },
};

const loaded = new Map<Compression, Promise<Codec>>();

/** @internal */
export function loadCodec(compression: Compression): Promise<Codec> {
  const codec = loaded.get(compression) ?? LOADERS[compression]();

  loaded.set(compression, codec);

  return codec;
}

/**
 * It holds the thread that calls it. A node calls its `BatchWorker` instead.
 * @internal
 */
export function inflateWith(codec: Codec, compression: Compression, bytes: Uint8Array): Uint8Array {
  let inflated: Uint8Array | undefined;

  try {
    inflated = codec.inflate(asBuffer(bytes));
  } catch (cause) {
    throw new TowpathError('MALFORMED_BATCH', `The batch is not valid ${compression}: ${messageOf(cause)}.`);
  }

  if (inflated === undefined || inflated.length > MAX_INFLATED_BYTES) {
    throw new TowpathError(
      'BATCH_TOO_LARGE',
      `The batch inflates to more than ${formatSize(MAX_INFLATED_BYTES)}. Send fewer or smaller records at a time.`,
    );
  }

  return inflated;
}
