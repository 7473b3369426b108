// How far each of a node's logs has been fsynced. A log that is found to end before its mark has lost what it
// acknowledged, even if it looks whole or merely torn.
//
//   file = slot*
//   slot = block( u64 group, u64 index, u64 term ), padded to 64 bytes
//
// A mark is written after the log's fsync and before the acknowledgement, but it is not fsynced itself, which would
// double the cost of a write. So it outlasts the process for certain, and a power cut by chance. A mark that is stale
// or lost says too little, which is safe. One must never say too much, so it is cleared durably before a log shrinks.

import type { GroupId } from '../base/ids.js';
import { EMPTY_LOG, type LogEnd } from '../base/log-end.js';
import type { Disk, File } from '../env/disk.js';
import { decodeBlock, encodeBlock, type Format, isDamage, NumberReader, packNumbers } from './block.js';
import { readFile } from './files.js';

const FORMAT: Format = { name: 'flush mark', magic: 'TWFM', version: 1 };
const PATH = 'flushed';

/** Divides a sector, so that a power cut tears no slot. */
const SLOT_BYTES = 64;

interface Slot {
  readonly position: number;
  end: LogEnd;
}

/** One log's own mark. */
export interface FlushMark {
  /** It never rejects. */
  raise(end: LogEnd): Promise<void>;
  clear(): Promise<void>;
}

/** Passes over the slots that are cleared or damaged. */
export async function readFlushMarks(disk: Disk): Promise<Map<GroupId, Slot>> {
  const bytes = (await disk.list('')).includes(PATH) ? await readFile(disk, PATH) : Buffer.alloc(0);
  const slots = new Map<GroupId, Slot>();

  for (let position = 0; position < bytes.length; position += SLOT_BYTES) {
    try {
      const body = new NumberReader(decodeBlock(FORMAT, bytes.subarray(position), PATH), PATH);

      slots.set(body.next(), { position, end: { lastIndex: body.next(), lastTerm: body.next() } });
    } catch (error) {
      if (!isDamage(error)) {
        throw error;
      }
    }
  }

  return slots;
}

export class FlushMarks {
  private readonly freePositions: number[] = [];
  private endPosition = 0;

  private constructor(
    private readonly file: File,
    private readonly slots: Map<GroupId, Slot>,
  ) {
    for (const { position } of [...slots.values()].sort((left, right) => left.position - right.position)) {
      for (; this.endPosition < position; this.endPosition += SLOT_BYTES) {
        this.freePositions.push(this.endPosition);
      }

      this.endPosition = position + SLOT_BYTES;
    }
  }

  static async open(disk: Disk): Promise<FlushMarks> {
    const file = await ((await disk.list('')).includes(PATH) ? disk.open(PATH) : disk.create(PATH));

    return new FlushMarks(file, await readFlushMarks(disk));
  }

  get(group: GroupId): LogEnd {
    return this.slots.get(group)?.end ?? EMPTY_LOG;
  }

  of(group: GroupId): FlushMark {
    return { raise: (end) => this.raise(group, end), clear: () => this.clear(group) };
  }

  /** Gives the group's slot up, durably. */
  async clear(group: GroupId): Promise<void> {
    const slot = this.slots.get(group);

    if (slot !== undefined) {
      await this.file.write(slot.position, [Buffer.alloc(SLOT_BYTES)]);
      await this.file.sync();
      this.slots.delete(group);
      this.freePositions.push(slot.position);
    }
  }

  close(): Promise<void> {
    return this.file.close();
  }

  private raise(group: GroupId, end: LogEnd): Promise<void> {
    const slot = this.slots.get(group) ?? { position: this.allocate(), end };
    const block = encodeBlock(FORMAT, packNumbers([group, end.lastIndex, end.lastTerm]));

    slot.end = end;
    this.slots.set(group, slot);

    return this.file.write(slot.position, [block]).catch(() => {});
  }

  private allocate(): number {
    return this.freePositions.pop() ?? (this.endPosition += SLOT_BYTES) - SLOT_BYTES;
  }
}
