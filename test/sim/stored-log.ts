// Reads a replica's log straight off a fake disk, as far as it is sound, without the product's recovery. What the
// journal has for a segment counts as part of it.

import { folderOf as folderOfGroup } from '../../src/broker/replicas/replica-folders.js';
import { COMPRESSIONS } from '../../src/record/compression.js';
import { decodeBatch } from '../../src/record/decode.js';
import { compressionOfBatch, unpack } from '../../src/record/unpack.js';
import { attachmentName } from '../../src/storage/attachment.js';
import { isDamage } from '../../src/storage/block.js';
import { type AttachmentRef, type Checkpoint, decodeCheckpoint } from '../../src/storage/checkpoint.js';
import { decodeEntry, type Entry, sizeOf } from '../../src/storage/entry.js';
import { decodeJournal, entriesOf, type Extent } from '../../src/storage/journal/format.js';
import { encodeSegmentHeader, SEGMENT_HEADER_BYTES } from '../../src/storage/segment-file.js';
import { CODECS } from '../kafka/batches.js';
import type { FakeDisk } from './fake-disk.js';

export interface StoredLog {
  /** The index before the first entry. */
  startIndex: number;
  startOffset: number;
  lastIndex: number;
  lastTerm: number;
  readonly entries: Entry[];

  /** False if any segment, checkpoint or attachment has a flaw. */
  isSound: boolean;
}

export function folderOf(topicId: number, partition: number): string {
  return `partitions/${topicId}-${partition}`;
}

export function isInAttachment(path: string): boolean {
  return /^partitions\/[^/]+\/(archive|table|spill)-/.test(path);
}

/** The whole entries from a position on, up to the first that is not. */
export function entriesIn(bytes: Buffer, from = 0): Entry[] {
  const entries: Entry[] = [];

  for (let position = from; position < bytes.length;) {
    const decoded = decodeEntry(bytes, position);

    if (decoded.status !== 'whole') {
      break;
    }

    entries.push(decoded.entry);
    position += decoded.entry.size;
  }

  return entries;
}

/** Whether a log ends in wrong bytes, and not just in too few. */
export function endsInGarbage(disk: FakeDisk, folder: string): boolean {
  const path = disk.paths().findLast((one) => one.startsWith(`${folder}/`) && one.endsWith('.log'));
  const bytes = disk.bytesOf(path ?? '') ?? Buffer.alloc(0);
  const end = entriesIn(bytes, SEGMENT_HEADER_BYTES).reduce(
    (total, { size }) => total + size,
    SEGMENT_HEADER_BYTES,
  );

  return end < bytes.length && decodeEntry(bytes, end).status === 'damaged';
}

export function valuesIn(batch: Uint8Array): string[] {
  return decodeBatch(batch, () => ({ value: undefined })).map(({ value }) => String(value));
}

export function recordsOf({ records, payload, encoding }: Entry): { offset: number; value: string }[] {
  if (records === undefined) {
    return [];
  }

  const batch = { bytes: payload, encoding };
  const plain = unpack(batch, CODECS[COMPRESSIONS.indexOf(compressionOfBatch(batch))]);

  return valuesIn(plain).map((value, position) => ({ offset: records.baseOffset + position, value }));
}

function baseIndexOf(path: string): number {
  return Number(/\d{16}/.exec(path)?.[0] ?? 0);
}

function checkpointAt(disk: FakeDisk, path: string): Checkpoint | undefined {
  try {
    return decodeCheckpoint(disk.bytesOf(path), path);
  } catch (error) {
    if (isDamage(error)) {
      return undefined;
    }

    throw error;
  }
}

/** The files that a log begins with, once a removal or an install that is under way has been finished. */
function startOf(disk: FakeDisk, folder: string) {
  const all = disk.paths(folder).filter((path) => !isInAttachment(path));
  const removedBefore = baseIndexOf(all.findLast((path) => path.endsWith('.start')) ?? '');
  const paths = all.filter((path) => baseIndexOf(path) >= removedBefore);
  const install = paths.find((path) => path.endsWith('.install'));
  const checkpointPaths = install ? [install] : paths.filter((path) => path.endsWith('.checkpoint'));

  return { paths, install, checkpoints: checkpointPaths.map((path) => checkpointAt(disk, path)) };
}

/** The files of the attachments that the disk's logs have. Those that are still being written are left out. */
export function attachmentPathsOn(disk: FakeDisk): string[] {
  return disk
    .paths()
    .filter(isInAttachment)
    .filter((path) => {
      const [top, log, name] = path.split('/');

      return startOf(disk, `${top}/${log}`).checkpoints[0]?.attachments?.some(
        (ref) => attachmentName(ref) === name,
      );
    });
}

function isWhole(disk: FakeDisk, folder: string, ref: AttachmentRef): boolean {
  const bytes = disk.bytesOf(`${folder}/${attachmentName(ref)}/${'1'.padStart(16, '0')}.log`);

  return (
    bytes?.length === ref.size &&
    bytes.subarray(0, SEGMENT_HEADER_BYTES).equals(encodeSegmentHeader(1, ref.baseOffset)) &&
    sizeOf(entriesIn(bytes, SEGMENT_HEADER_BYTES)) === ref.size - SEGMENT_HEADER_BYTES
  );
}

export function extentsOn(disk: FakeDisk): Extent[] {
  return disk
    .paths('journal')
    .filter((path) => /^journal\/\w+$/.test(path))
    .flatMap((path) => decodeJournal(disk.bytesOf(path), path).extents);
}

function replayed(segment: Buffer, extents: readonly Extent[]): Buffer {
  const ends = extents.map(({ position, bytes }) => position + entriesOf(bytes).length);
  const whole = Buffer.concat([segment], Math.max(segment.length, ...ends));

  extents.forEach(({ position, bytes }) => whole.set(entriesOf(bytes), position));

  return whole;
}

export function readStoredLog(disk: FakeDisk, folder: string): StoredLog {
  const { paths, install, checkpoints } = startOf(disk, folder);

  // The oldest checkpoint is worth nothing without its attachments.
  if (checkpoints[0]?.attachments?.some((ref) => !isWhole(disk, folder, ref))) {
    checkpoints[0] = undefined;
  }

  const { index = 0, term = 0, endOffset: startOffset = 0 } = checkpoints[0] ?? {};
  const isSound = !checkpoints.includes(undefined);
  const log: StoredLog = {
    startIndex: index,
    startOffset,
    lastIndex: index,
    lastTerm: term,
    entries: [],
    isSound,
  };
  const segments = paths.filter((path) => path.endsWith('.log') && baseIndexOf(path) > index);
  const extents = extentsOn(disk).filter(({ group }) => folderOfGroup(group) === folder);
  let endOffset = startOffset;

  // A log that begins at index 1 needs no checkpoint to say what came before.
  for (const path of install || (checkpoints[0] === undefined && baseIndexOf(segments[0] ?? '') > 1)
    ? []
    : segments) {
    const stored = disk.bytesOf(path);
    const bytes = replayed(
      stored,
      extents.filter(({ baseIndex }) => baseIndex === baseIndexOf(path)),
    );
    let soundBytes = SEGMENT_HEADER_BYTES;

    if (!bytes.subarray(0, soundBytes).equals(encodeSegmentHeader(log.lastIndex + 1, endOffset))) {
      return { ...log, isSound: false };
    }

    for (const entry of entriesIn(bytes, soundBytes)) {
      log.entries.push(entry);
      log.lastIndex = entry.index;
      log.lastTerm = entry.term;
      soundBytes += entry.size;
      endOffset += entry.records?.recordCount ?? 0;
    }

    if (soundBytes < bytes.length) {
      return { ...log, isSound: false };
    }

    // A node that runs on would not replay the journal over a flaw.
    log.isSound &&= stored.equals(bytes.subarray(0, stored.length));
  }

  return log;
}
