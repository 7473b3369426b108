// What a compaction notes of each record, and a table of each key's latest note.
//
//   note = u48 offset, u8 length, the key, or else the SHA-256 of a long one with the length 255

import { createHash } from 'node:crypto';

const OFFSET_BYTES = 6;
const HEAD_BYTES = OFFSET_BYTES + 1;
const MAX_KEY_BYTES = 64;
const HASHED = 255;
const HASH_BYTES = 32;

export const MAX_NOTE_BYTES = HEAD_BYTES + MAX_KEY_BYTES;

/** What stands for the key in its notes. */
export function nameOf(key: Uint8Array): Uint8Array {
  return key.length > MAX_KEY_BYTES ? createHash('sha256').update(key).digest() : key;
}

/** Returns where the note ends. */
export function writeNote(
  notes: Buffer,
  start: number,
  offset: number,
  key: Uint8Array,
  name: Uint8Array,
): number {
  notes.writeUIntLE(offset, start, OFFSET_BYTES);
  notes[start + OFFSET_BYTES] = name === key ? key.length : HASHED;
  notes.set(name, start + HEAD_BYTES);

  return start + HEAD_BYTES + name.length;
}

function offsetOfNote(notes: Buffer, start: number): number {
  return notes.readUIntLE(start, OFFSET_BYTES);
}

export function endOfNote(notes: Buffer, start: number): number {
  const length = notes[start + OFFSET_BYTES] as number;

  return start + HEAD_BYTES + (length === HASHED ? HASH_BYTES : length);
}

/** A hash table with linear probing. A `Map` would need a string for each note, which takes most of the time and memory. */
export class LatestNotes {
  size = 0;

  /** Where each key's note begins, or -1. Their number is a power of two, and at least half are free. */
  private slots = new Int32Array(2).fill(-1);
  private notes = Buffer.alloc(MAX_NOTE_BYTES);
  private filled = 0;

  /** Without the seed, nobody can choose keys that collide. */
  constructor(private readonly seed: number) {}

  /** Of a note's key, in 30 bits. */
  hashOf(notes: Buffer, start: number): number {
    let hash = this.seed | 0;

    for (let at = start + OFFSET_BYTES, end = endOfNote(notes, start); at < end; at += 1) {
      hash = Math.imul(hash ^ (notes[at] as number), 0x9e3779b1);
      hash ^= hash >>> 15;
    }

    return hash >>> 2;
  }

  /** It takes the place of its key's earlier note. */
  add(from: Buffer, start: number): void {
    const slot = this.slotOf(from, start);
    const known = this.slots[slot] as number;

    if (known >= 0) {
      this.notes.writeUIntLE(offsetOfNote(from, start), known, OFFSET_BYTES);
    } else {
      this.slots[slot] = this.filled;
      this.filled += from.copy(this.notes, this.filled, start, endOfNote(from, start));
      this.size += 1;
      this.makeRoom();
    }
  }

  *offsets(): Generator<number> {
    for (let start = 0; start < this.filled; start = endOfNote(this.notes, start)) {
      yield offsetOfNote(this.notes, start);
    }
  }

  clear(): void {
    this.slots.fill(-1);
    this.size = 0;
    this.filled = 0;
  }

  /** The one that has the note's key, or else the free one for it. The hash's lowest bits are left to those who share keys out. */
  private slotOf(from: Buffer, start: number): number {
    const { slots, notes } = this;
    const length = endOfNote(from, start) - start;

    for (
      let slot = this.hashOf(from, start) >>> (Math.clz32(slots.length) - 1);
      ;
      slot = (slot + 1) & (slots.length - 1)
    ) {
      const known = slots[slot] as number;

      // The length is compared too, so a hash is never the same as a key.
      let same = OFFSET_BYTES;

      while (known >= 0 && same < length && notes[known + same] === from[start + same]) {
        same += 1;
      }

      if (known < 0 || same === length) {
        return slot;
      }
    }
  }

  private makeRoom(): void {
    if (this.filled + MAX_NOTE_BYTES > this.notes.length) {
      this.notes = Buffer.concat([this.notes], 2 * this.notes.length);
    }

    if (2 * this.size > this.slots.length) {
      this.slots = new Int32Array(2 * this.slots.length).fill(-1);

      for (let start = 0; start < this.filled; start = endOfNote(this.notes, start)) {
        this.slots[this.slotOf(this.notes, start)] = start;
      }
    }
  }
}
