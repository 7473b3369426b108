// Gathers the messages of all groups for each peer, so that one turn of the ready loop costs one frame on each
// socket. This is what merges the heartbeats.

import { totalLength } from '../base/bytes.js';
import { type GroupId, METADATA_GROUP, type NodeId } from '../base/ids.js';
import { MIB } from '../base/units.js';
import type { Clock } from '../env/clock.js';
import { FrameType } from '../peer/frames.js';
import type { Link } from '../peer/link.js';
import type { Mesh } from '../peer/mesh.js';
import { PIECE_BYTES, type SnapshotSender } from './large-snapshots.js';
import { encodeMessage, type GroupMessage } from './message-codec.js';

/** A bulk frame takes no more messages past this. */
const FULL_FRAME_BYTES = MIB;

/**
 * Each group's window bounds what it sends, but many groups add up. Past this backlog appends are dropped; Raft
 * notices, and the follower is caught up from disk at its own pace.
 */
const MAX_BACKLOG_BYTES = 32 * MIB;

/**
 * A partition's commit notice waits this long at most for an append that says the same. Sent at once, it would
 * hold up the producer's reply and wake each follower twice for one write.
 */
const COMMIT_NOTICE_DELAY_MS = 2;

interface Gathered {
  readonly control: Uint8Array[];
  bulk: Uint8Array[];
  bulkBytes: number;
}

export class Outbox {
  private readonly gathered = new Map<Link, Gathered>();
  private readonly notices = new Map<Link, Map<GroupId, GroupMessage>>();

  constructor(
    private readonly clock: Clock,
    private readonly mesh: Mesh,
    private readonly snapshots: SnapshotSender,
  ) {}

  add(to: NodeId, group: GroupId, message: GroupMessage): void {
    const link = this.mesh.linkTo(to);

    if (link === undefined) {
      return;
    }

    if (message.type === 'commit' && group !== METADATA_GROUP) {
      this.holdNotice(link, group, message);
    } else if (message.type !== 'append' && message.type !== 'snapshot') {
      this.gatheredFor(link).control.push(...encodeMessage(group, message));
    } else if (this.snapshots.isSending(link, group)) {
      // A probe that overtook the snapshot would be rejected, and the snapshot sent again. Raft repeats the probe.
    } else if (message.type === 'snapshot' && message.snapshot.data.length > PIECE_BYTES) {
      this.snapshots.send(link, group, encodeMessage(group, message));
    } else if (link.backlogBytes <= MAX_BACKLOG_BYTES) {
      this.notices.get(link)?.delete(group);
      this.addBulk(link, encodeMessage(group, message));
    }
  }

  flush(): void {
    for (const [link, gathered] of this.gathered) {
      if (gathered.control.length > 0) {
        link.send('control', FrameType.raft, [Buffer.concat(gathered.control)]);
      }

      if (gathered.bulk.length > 0) {
        sendBulk(link, gathered);
      }
    }

    this.gathered.clear();
  }

  private gatheredFor(link: Link): Gathered {
    const gathered = this.gathered.get(link) ?? { control: [], bulk: [], bulkBytes: 0 };

    this.gathered.set(link, gathered);

    return gathered;
  }

  private addBulk(link: Link, chunks: readonly Uint8Array[]): void {
    const gathered = this.gatheredFor(link);

    chunks.forEach((chunk) => gathered.bulk.push(chunk));
    gathered.bulkBytes += totalLength(chunks);

    if (gathered.bulkBytes >= FULL_FRAME_BYTES) {
      sendBulk(link, gathered);
    }
  }

  private holdNotice(link: Link, group: GroupId, notice: GroupMessage): void {
    if (this.notices.size === 0) {
      this.clock.after(COMMIT_NOTICE_DELAY_MS, () => this.sendNotices());
    }

    this.notices.set(link, (this.notices.get(link) ?? new Map<GroupId, GroupMessage>()).set(group, notice));
  }

  private sendNotices(): void {
    for (const [link, notices] of this.notices) {
      notices.forEach((notice, group) =>
        this.gatheredFor(link).control.push(...encodeMessage(group, notice)),
      );
    }

    this.notices.clear();
    this.flush();
  }
}

function sendBulk(link: Link, gathered: Gathered): void {
  link.send('bulk', FrameType.raft, gathered.bulk);
  gathered.bulk = [];
  gathered.bulkBytes = 0;
}
