// Sends large snapshots, one at a time on each link. They are kept out of the link's backlog, which one could fill.

import { totalLength } from '../base/bytes.js';
import type { GroupId } from '../base/ids.js';
import { Limiter } from '../base/scheduling.js';
import { MIB, SECOND_MS } from '../base/units.js';
import type { Env } from '../env/env.js';
import { FrameType, MAX_FRAME_BYTES } from '../peer/frames.js';
import type { Link } from '../peer/link.js';

export const LARGE_SNAPSHOT_BYTES = MIB;

/** How long a follower is left alone whose release cannot take the snapshot. */
const RETRY_MS = 10 * SECOND_MS;

interface Outgoing {
  readonly turns: Limiter;
  readonly groups: Set<GroupId>;
}

export class SnapshotSender {
  private readonly outgoing = new WeakMap<Link, Outgoing>();

  constructor(private readonly env: Pick<Env, 'clock' | 'logger'>) {}

  isSending(link: Link, group: GroupId): boolean {
    return this.outgoing.get(link)?.groups.has(group) ?? false;
  }

  send(link: Link, group: GroupId, frame: readonly Uint8Array[]): void {
    const outgoing = this.outgoing.get(link) ?? { turns: new Limiter(1), groups: new Set() };
    const finish = (): boolean => outgoing.groups.delete(group);
    const bytes = totalLength(frame);

    this.outgoing.set(link, outgoing);
    outgoing.groups.add(group);

    if (link.takesPieces || bytes <= MAX_FRAME_BYTES) {
      const transfer = (): Promise<void> =>
        new Promise((resolve) => link.sendBulk(group, FrameType.raft, frame, resolve));

      void outgoing.turns.run(transfer).then(finish);
    } else {
      this.env.logger.warn(
        { peer: link.peer, bytes },
        'A replica cannot be refilled until its node is upgraded, since the checkpoint is too large for its release',
      );
      this.env.clock.after(RETRY_MS, finish).unref?.();
    }
  }
}
