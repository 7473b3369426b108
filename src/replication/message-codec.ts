// Raft's messages in a peer frame. One frame holds those of any number of groups, one after another.
//
//   message = u8 type, u64 group, u64 term, the type's numbers as u64, and then
//             for an append, its entries as they lie on disk; for a snapshot, its checkpoint's file

import { readUint64, writeUint64 } from '../base/bytes.js';
import type { GroupId } from '../base/ids.js';
import { ProtocolError } from '../peer/frames.js';
import type { Message } from '../raft/message.js';
import { decodeEntry, type Entry } from '../storage/entry.js';
import { checkpointOf, entryKit, snapshotOf } from './stored-forms.js';

export type GroupMessage = Message<Entry>;

/** A type's code is its position here. */
const TYPES = [
  'pre-vote',
  'pre-vote-reply',
  'vote',
  'vote-reply',
  'append',
  'snapshot',
  'accepted',
  'rejected',
  'heartbeat',
  'heartbeat-reply',
  'commit',
  'read',
  'read-reply',
  'take-over',
  'stale-term',
] as const satisfies readonly GroupMessage['type'][];

function numbersOf(message: GroupMessage): number[] {
  switch (message.type) {
    case 'pre-vote':
    case 'vote':
      return [message.lastIndex, message.lastTerm];
    case 'pre-vote-reply':
    case 'vote-reply':
      return [Number(message.granted), Number(message.isSuspect)];
    case 'append':
      return [
        message.previousIndex,
        message.previousTerm,
        message.commitIndex,
        message.lastIndex,
        message.entries.length,
      ];
    case 'snapshot':
      return [message.snapshot.data.length];
    case 'accepted':
      return [message.index];
    case 'rejected':
      return [message.previousIndex, message.hintIndex, message.hintTerm];
    case 'heartbeat':
      return [message.commitIndex, message.round, Number(message.isResting)];
    case 'heartbeat-reply':
      return [message.round, Number(message.isSuspect)];
    case 'commit':
      return [message.commitIndex];
    case 'read':
      return [message.id];
    case 'read-reply':
      return [message.id, message.index];
    case 'take-over':
    case 'stale-term':
      return [];
  }
}

/** Returns chunks, so that entries are never copied. */
export function encodeMessage(group: GroupId, message: GroupMessage): Uint8Array[] {
  const numbers = [group, message.term, ...numbersOf(message)];
  const head = Buffer.allocUnsafe(1 + numbers.length * 8);

  head[0] = TYPES.indexOf(message.type);
  numbers.forEach((value, position) => writeUint64(head, value, 1 + position * 8));

  if (message.type === 'append') {
    return [head, ...message.entries.flatMap((entry) => [entry.header, entry.payload])];
  }

  return message.type === 'snapshot' ? [head, message.snapshot.data] : [head];
}

/** Throws a `ProtocolError` for bytes that are not whole, sound messages. */
export function decodeMessages(frame: Buffer): { group: GroupId; message: GroupMessage }[] {
  const reader = new MessageReader(frame);
  const messages = [];

  while (!reader.isDone) {
    messages.push(reader.next());
  }

  return messages;
}

/** The core reads a configuration as it appends it, when a failure would stop the replica. */
function checkConfiguration(entry: Entry): void {
  try {
    entryKit.configurationOf(entry);
  } catch (cause) {
    throw new ProtocolError('a configuration entry is malformed', { cause });
  }
}

class MessageReader {
  private position = 0;

  constructor(private readonly frame: Buffer) {}

  get isDone(): boolean {
    return this.position === this.frame.length;
  }

  next(): { group: GroupId; message: GroupMessage } {
    const type = TYPES[this.frame.readUInt8(this.take(1))];

    if (type === undefined) {
      throw new ProtocolError('a Raft message has an unknown type');
    }

    return { group: this.number(), message: this.message(type, this.number()) };
  }

  private message(type: GroupMessage['type'], term: number): GroupMessage {
    switch (type) {
      case 'pre-vote':
      case 'vote':
        return { type, term, lastIndex: this.number(), lastTerm: this.number() };
      case 'pre-vote-reply':
      case 'vote-reply':
        return { type, term, granted: this.number() === 1, isSuspect: this.number() === 1 };
      case 'append':
        return this.append(term);
      case 'snapshot':
        return this.snapshot(term);
      case 'accepted':
        return { type, term, index: this.number() };
      case 'rejected':
        return {
          type,
          term,
          previousIndex: this.number(),
          hintIndex: this.number(),
          hintTerm: this.number(),
        };
      case 'heartbeat':
        return {
          type,
          term,
          commitIndex: this.number(),
          round: this.number(),
          isResting: this.number() === 1,
        };
      case 'heartbeat-reply':
        return { type, term, round: this.number(), isSuspect: this.number() === 1 };
      case 'commit':
        return { type, term, commitIndex: this.number() };
      case 'read':
        return { type, term, id: this.number() };
      case 'read-reply':
        return { type, term, id: this.number(), index: this.number() };
      case 'take-over':
      case 'stale-term':
        return { type, term };
    }
  }

  private append(term: number): GroupMessage {
    const previousIndex = this.number();
    const previousTerm = this.number();
    const commitIndex = this.number();
    const lastIndex = this.number();
    const count = this.number();
    const entries: Entry[] = [];

    while (entries.length < count) {
      const decoded = decodeEntry(this.frame, this.position);

      if (decoded.status !== 'whole' || decoded.entry.index !== previousIndex + entries.length + 1) {
        throw new ProtocolError(decoded.status === 'damaged' ? decoded.cause : 'an append lacks an entry');
      }

      checkConfiguration(decoded.entry);
      this.take(decoded.entry.size);
      entries.push(decoded.entry);
    }

    return { type: 'append', term, previousIndex, previousTerm, commitIndex, lastIndex, entries };
  }

  private snapshot(term: number): GroupMessage {
    const data = this.frame.subarray(this.take(this.number()), this.position);

    try {
      return { type: 'snapshot', term, snapshot: snapshotOf(checkpointOf(data), data) };
    } catch (cause) {
      throw new ProtocolError('a snapshot is damaged', { cause });
    }
  }

  private number(): number {
    const value = readUint64(this.frame, this.take(8));

    if (!Number.isSafeInteger(value)) {
      throw new ProtocolError('a Raft message has a number out of range');
    }

    return value;
  }

  /** Returns where the bytes begin. */
  private take(length: number): number {
    if (this.position + length > this.frame.length) {
      throw new ProtocolError('a Raft message is cut short');
    }

    this.position += length;

    return this.position - length;
  }
}
