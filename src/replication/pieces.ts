// Takes and reads a large checkpoint in pieces, with turns of the event loop in between.
//
// Protobuf messages that are laid end to end read as one, whose lists are joined. So a snapshot can be written as many
// small messages, and any snapshot can be read a few fields at a time.

import type { DescMessage } from '@bufbuild/protobuf';
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { KIB } from '../base/units.js';
import type { Clock } from '../env/clock.js';

/** Takes a few milliseconds to encode or decode. */
const TURN_BYTES = 32 * KIB;

/** Runs work that yields each piece as it has dealt with it. A small state takes no turn. */
export async function inTurns(clock: Clock, work: Iterable<Uint8Array>): Promise<Uint8Array[]> {
  const pieces: Uint8Array[] = [];
  let bytes = 0;

  for (const piece of work) {
    pieces.push(piece);
    bytes += piece.length;

    if (bytes >= TURN_BYTES) {
      bytes = 0;
      await new Promise<void>((resolve) => clock.defer(resolve));
    }
  }

  return pieces;
}

/** Splits a message between its fields. With its schema, a large message within it is split too, unless it is a list's item. */
export function* piecesOf(message: Uint8Array, schema?: DescMessage): Iterable<Uint8Array> {
  const reader = new BinaryReader(message);
  let start = 0;

  while (reader.pos < message.length) {
    const fieldStart = reader.pos;
    const [number, wireType] = reader.tag();
    const content = reader.skip(wireType, number);
    const field =
      content.length > TURN_BYTES ? schema?.fields.find((one) => one.number === number) : undefined;

    if (field?.fieldKind === 'message' && wireType === WireType.LengthDelimited) {
      yield message.subarray(start, fieldStart);

      for (const piece of piecesOf(new BinaryReader(content).bytes(), field.message)) {
        yield new BinaryWriter().tag(number, wireType).bytes(piece).finish();
      }

      start = reader.pos;
    } else if (reader.pos >= Math.min(start + TURN_BYTES, message.length)) {
      yield message.subarray(start, reader.pos);
      start = reader.pos;
    }
  }
}
