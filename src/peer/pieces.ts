// A frame in pieces, between which other frames may pass.
//
//   piece = u32 id of the frame, u8 the frame's type if this is its last piece and else 0, the next bytes of its body
//
// What is unfinished ends with the link.

import { GIB, KIB } from '../base/units.js';
import { encodeFrame, FrameType, ProtocolError } from './frames.js';

const HEADER_BYTES = 5;

/** Above the largest checkpoint, of which a link carries one at a time, and all else that may wait for a peer. */
const MAX_UNFINISHED_BYTES = 3 * GIB;

/** About what a piece that is kept takes beside its bytes. */
const PIECE_OVERHEAD_BYTES = KIB;

/** `lastOf` is the frame's type, for its last piece. */
export function encodePiece(
  id: number,
  lastOf: FrameType | undefined,
  part: readonly Uint8Array[],
): Uint8Array[] {
  const header = Buffer.allocUnsafe(HEADER_BYTES);

  header.writeUInt8(lastOf ?? 0, header.writeUInt32LE(id));

  return encodeFrame(FrameType.piece, [header, ...part]);
}

export class PieceJoiner {
  private readonly unfinished = new Map<number, Buffer[]>();
  private heldBytes = 0;

  /** Returns the whole frame with its last piece. */
  add(piece: Buffer): { type: number; body: Buffer } | undefined {
    const id = piece.readUInt32LE(0);
    const type = piece.readUInt8(4);
    const parts = this.unfinished.get(id) ?? [];

    parts.push(piece.subarray(HEADER_BYTES));
    this.heldBytes += piece.length - HEADER_BYTES + PIECE_OVERHEAD_BYTES;

    if (this.heldBytes > MAX_UNFINISHED_BYTES) {
      throw new ProtocolError('the frames that have come in pieces are too long');
    }

    if (type === 0) {
      this.unfinished.set(id, parts);

      return undefined;
    }

    const body = Buffer.concat(parts);

    this.unfinished.delete(id);
    this.heldBytes -= body.length + parts.length * PIECE_OVERHEAD_BYTES;

    return { type, body };
  }
}
