// How far each of a node's logs is durable, and how far it is known to be committed. A log that is found to end before
// its mark has lost what it acknowledged, even if it looks whole or merely torn.
//
//   file = slot*
//   slot = block( u64 each: group, last durable index, its term, commit hint, its term ), padded to 64 bytes
//
// A mark is written after the log's flush and before the acknowledgement, in one write for all the logs that shared the
// flush. The file is fsynced only a few times a second. So a mark outlasts the process for certain, and a power cut
// soon. One that is stale or lost says too little, which is safe. One must never say too much, so it is cleared durably
// before a log shrinks.

import { writeUint64 } from '../base/bytes.js';
import type { GroupId } from '../base/ids.js';
import { EMPTY_LOG, type LogEnd } from '../base/log-end.js';
import { Coalescer } from '../base/scheduling.js';
import type { Disk, File } from '../env/disk.js';
import { BLOCK_HEADER_BYTES, decodeBlock, type Format, isDamage, NumberReader, sealBlock } from './block.js';
import { readFile } from './files.js';

const FORMAT: Format = { name: 'flush mark', magic: 'TWFM', version: 1 };
const PATH = 'flushed';

/** Divides a sector, so that a power cut tears no slot. */
const SLOT_BYTES = 64;
const BODY_BYTES = 5 * 8;

export interface Mark {
  end: LogEnd;
  commitHint: LogEnd;
}

interface Slot extends Mark {
  readonly position: number;
}

const NO_MARK: Readonly<Mark> = { end: EMPTY_LOG, commitHint: EMPTY_LOG };

/** Passes over the slots that are cleared or damaged. */
export async function readFlushMarks(disk: Disk): Promise<Map<GroupId, Slot>> {
  const bytes = (await disk.list('')).includes(PATH) ? await readFile(disk, PATH) : Buffer.alloc(0);
  const slots = new Map<GroupId, Slot>();

  for (let position = 0; position < bytes.length; position += SLOT_BYTES) {
    try {
      const body = new NumberReader(decodeBlock(FORMAT, bytes.subarray(position), PATH), PATH);
      const nextEnd = (): LogEnd => ({ lastIndex: body.next(), lastTerm: body.next() });

      slots.set(body.next(), { position, end: nextEnd(), commitHint: nextEnd() });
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
  private readonly writer = new Coalescer(() => this.writeChanges());

  /** The file as it should be, but for the changed slots. */
  private image = Buffer.alloc(0);
  private readonly changed = new Map<GroupId, Slot>();
  private endPosition = 0;

  /** The part of the image that the file lacks. */
  private unwritten = { start: Infinity, end: 0 };
  private isSynced = true;

  private constructor(
    private readonly file: File,
    private readonly slots: Map<GroupId, Slot>,
  ) {
    for (const [group, slot] of [...slots].sort(([, left], [, right]) => left.position - right.position)) {
      for (; this.endPosition < slot.position; this.endPosition += SLOT_BYTES) {
        this.freePositions.push(this.endPosition);
      }

      this.endPosition = slot.position + SLOT_BYTES;
      this.changed.set(group, slot);
    }
  }

  static async open(disk: Disk): Promise<FlushMarks> {
    const file = await ((await disk.list('')).includes(PATH) ? disk.open(PATH) : disk.create(PATH));

    return new FlushMarks(file, await readFlushMarks(disk));
  }

  get(group: GroupId): Readonly<Mark> {
    return this.slots.get(group) ?? NO_MARK;
  }

  /** Resolves once the operating system has the mark. It never rejects. */
  raise(group: GroupId, end: LogEnd): Promise<void> {
    if (end.lastIndex > this.get(group).end.lastIndex) {
      this.change(group).end = end;
    }

    return this.writer.run();
  }

  /** It goes out with the next write. */
  raiseCommitHint(group: GroupId, commitHint: LogEnd): void {
    if (commitHint.lastIndex > this.get(group).commitHint.lastIndex) {
      this.change(group).commitHint = commitHint;
    }
  }

  /** Makes every mark durable, if any has changed. It never rejects. */
  async sync(): Promise<void> {
    if (this.changed.size > 0) {
      await this.writer.run();
    }

    if (!this.isSynced) {
      this.isSynced = true;
      await this.file.sync().catch(() => this.noteUnwritten(0, this.image.length));
    }
  }

  /** Gives the group's slot up, durably. */
  async clear(group: GroupId): Promise<void> {
    const slot = this.slots.get(group);

    if (slot !== undefined) {
      slot.end = EMPTY_LOG;
      slot.commitHint = EMPTY_LOG;
      this.changed.set(group, slot);

      // The first write leaves none under way that still has the old mark. Only the second reports a failure.
      await this.writer.run();
      await this.file.write(slot.position, [Buffer.alloc(SLOT_BYTES)]);
      await this.file.sync();
      this.image.fill(0, slot.position, slot.position + SLOT_BYTES);
      this.changed.delete(group);
      this.slots.delete(group);
      this.freePositions.push(slot.position);
    }
  }

  async close(): Promise<void> {
    await this.sync();
    await this.file.close();
  }

  private change(group: GroupId): Slot {
    const slot = this.slots.get(group) ?? { position: this.allocate(), ...NO_MARK };

    this.slots.set(group, slot);
    this.changed.set(group, slot);

    return slot;
  }

  private allocate(): number {
    return this.freePositions.pop() ?? (this.endPosition += SLOT_BYTES) - SLOT_BYTES;
  }

  /** One write spans all the changes, since copying the slots between them costs less than another. */
  private async writeChanges(): Promise<void> {
    // Lets the other logs of this turn join.
    await Promise.resolve();

    if (this.image.length < this.endPosition) {
      this.image = Buffer.concat([this.image], 2 * this.endPosition);
    }

    this.changed.forEach((slot, group) => this.encode(group, slot));
    this.changed.clear();

    const { start, end } = this.unwritten;

    if (start < end) {
      this.unwritten = { start: Infinity, end: 0 };

      // Nothing changes the image until this has ended, except to clear a slot that is empty already.
      await this.file
        .write(start, [this.image.subarray(start, end)])
        .catch(() => this.noteUnwritten(start, end));
      this.isSynced = false;
    }
  }

  private encode(group: GroupId, { position, end, commitHint }: Slot): void {
    const block = this.image.subarray(position, position + BLOCK_HEADER_BYTES + BODY_BYTES);

    [group, end.lastIndex, end.lastTerm, commitHint.lastIndex, commitHint.lastTerm].forEach((value, place) =>
      writeUint64(block, value, BLOCK_HEADER_BYTES + 8 * place),
    );
    sealBlock(FORMAT, block);
    this.noteUnwritten(position, position + SLOT_BYTES);
  }

  private noteUnwritten(start: number, end: number): void {
    this.unwritten.start = Math.min(this.unwritten.start, start);
    this.unwritten.end = Math.max(this.unwritten.end, end);
  }
}
