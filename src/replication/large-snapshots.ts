// Carries a snapshot that is too large for one frame, in pieces that take turns with the link's other traffic.
//
//   piece = u8 1 if it is the last, and the next bytes of a Raft frame that holds the snapshot's message
//
// A link carries one such snapshot at a time in each direction, and what is unfinished ends with the link.

import { totalLength } from '../base/bytes.js';
import { FeatureLevel } from '../base/feature-level.js';
import type { GroupId } from '../base/ids.js';
import { Limiter } from '../base/scheduling.js';
import { GIB, MIB, SECOND_MS } from '../base/units.js';
import type { Env } from '../env/env.js';
import { FrameType, MAX_FRAME_BYTES, ProtocolError } from '../peer/frames.js';
import type { Link } from '../peer/link.js';
import type { Mesh } from '../peer/mesh.js';

export const PIECE_BYTES = MIB;

/** The most that one read of a file returns. */
const MAX_SNAPSHOT_BYTES = 2 * GIB;

/** A piece waits until less than this is ahead of it, so that other groups' appends never queue behind much. */
const BACKLOG_BYTES = 2 * MIB;

/** How long a follower is left alone whose release cannot take the snapshot. */
const RETRY_MS = 10 * SECOND_MS;

interface Outgoing {
  readonly turns: Limiter;
  readonly groups: Set<GroupId>;
}

export class SnapshotSender {
  private readonly outgoing = new WeakMap<Link, Outgoing>();

  constructor(
    private readonly env: Pick<Env, 'clock' | 'logger'>,
    private readonly mesh: Mesh,
  ) {}

  isSending(link: Link, group: GroupId): boolean {
    return this.outgoing.get(link)?.groups.has(group) ?? false;
  }

  send(link: Link, group: GroupId, frame: readonly Uint8Array[]): void {
    const outgoing = this.outgoing.get(link) ?? { turns: new Limiter(1), groups: new Set() };
    const finish = (): boolean => outgoing.groups.delete(group);
    const bytes = totalLength(frame);

    this.outgoing.set(link, outgoing);
    outgoing.groups.add(group);

    if ((this.mesh.levelOf(link.peer) ?? 0) >= FeatureLevel.two) {
      void outgoing.turns.run(() => this.sendPieces(link, frame)).then(finish);
    } else if (bytes <= MAX_FRAME_BYTES) {
      link.send('bulk', FrameType.raft, frame);
      finish();
    } else {
      this.env.logger.warn(
        { peer: link.peer, bytes },
        'A replica cannot be refilled until its node is upgraded, since the checkpoint is too large for its release',
      );
      this.env.clock.after(RETRY_MS, finish).unref?.();
    }
  }

  private async sendPieces(link: Link, frame: readonly Uint8Array[]): Promise<void> {
    let bytesLeft = totalLength(frame);

    for (const chunk of frame) {
      for (let position = 0; position < chunk.length; position += PIECE_BYTES) {
        const piece = chunk.subarray(position, position + PIECE_BYTES);

        await link.whenBacklogBelow(BACKLOG_BYTES);
        bytesLeft -= piece.length;
        link.send('bulk', FrameType.piece, [Uint8Array.of(Number(bytesLeft === 0)), piece]);
      }
    }
  }
}

export class SnapshotReceiver {
  private readonly incoming = new WeakMap<Link, Buffer[]>();

  /** Returns the whole frame with its last piece. */
  add(link: Link, piece: Buffer): Buffer | undefined {
    const pieces = this.incoming.get(link) ?? [];

    pieces.push(piece.subarray(1));

    if (piece.length > 1 + PIECE_BYTES || pieces.length * PIECE_BYTES > MAX_SNAPSHOT_BYTES) {
      throw new ProtocolError('a snapshot or a piece of it is too long');
    }

    const isLast = piece[0] === 1;

    this.incoming.set(link, isLast ? [] : pieces);

    return isLast ? Buffer.concat(pieces) : undefined;
  }
}
