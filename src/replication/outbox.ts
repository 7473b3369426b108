// Gathers the messages of all groups for each peer, so that one turn of the ready loop costs one write on each
// socket. This is what merges the heartbeats.

import { totalLength } from '../base/bytes.js';
import { type GroupId, METADATA_GROUP, type NodeId } from '../base/ids.js';
import type { Clock, Timer } from '../env/clock.js';
import { FrameType } from '../peer/frames.js';
import type { Link } from '../peer/link.js';
import type { Mesh } from '../peer/mesh.js';
import { LARGE_SNAPSHOT_BYTES, type SnapshotSender } from './large-snapshots.js';
import { encodeMessage, type GroupMessage } from './message-codec.js';

/**
 * A partition's commit notice waits this long at most for any other write to its peer. Sent at once, it would
 * hold up the producer's reply and wake each follower twice for one write.
 */
const COMMIT_NOTICE_DELAY_MS = 2;

export class Outbox {
  /** The links that have been given something in this turn, each with its messages for the control socket. */
  private readonly gathered = new Map<Link, Uint8Array[]>();
  private noticeTimer: Timer | undefined;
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
      this.gatheredFor(link).push(...encodeMessage(group, message));
    } else if (this.snapshots.isSending(link, group)) {
      // A probe that overtook the snapshot would be rejected, and the snapshot sent again. Raft repeats the probe.
    } else if (message.type === 'snapshot' && message.snapshot.data.length > LARGE_SNAPSHOT_BYTES) {
      this.snapshots.send(link, group, encodeMessage(group, message));
    } else {
      this.addBulk(link, group, encodeMessage(group, message));
    }
  }

  flush(): void {
    for (const [link, control] of this.gathered) {
      const notices = this.takeNotices(link);

      // They say no more than the peer has acknowledged, so either socket will do, and they take one that is written anyway.
      if (control.length > 0 || link.isBulkBusy) {
        notices.forEach((notice) => control.push(notice));
      } else if (notices.length > 0) {
        link.queueBulk('commits', FrameType.raft, notices);
      }

      if (control.length > 0) {
        link.sendControl(FrameType.raft, [Buffer.concat(control)]);
      }

      link.flush();
    }

    this.gathered.clear();

    if (this.notices.size === 0) {
      this.noticeTimer?.cancel();
      this.noticeTimer = undefined;
    }
  }

  private gatheredFor(link: Link): Uint8Array[] {
    const control = this.gathered.get(link) ?? [];

    this.gathered.set(link, control);

    return control;
  }

  /**
   * Each group's window bounds what it sends, but many groups add up. What the link has no room for is dropped; Raft
   * notices, and the follower is caught up from disk at its own pace.
   */
  private addBulk(link: Link, group: GroupId, chunks: readonly Uint8Array[]): void {
    if (link.hasRoomFor(group, totalLength(chunks))) {
      this.notices.get(link)?.delete(group);
      this.gatheredFor(link);
      link.queueBulk(group, FrameType.raft, chunks);
    }
  }

  private holdNotice(link: Link, group: GroupId, notice: GroupMessage): void {
    const notices = this.notices.get(link) ?? new Map<GroupId, GroupMessage>();

    this.notices.set(link, notices.set(group, notice));
    this.noticeTimer ??= this.clock.after(COMMIT_NOTICE_DELAY_MS, () => {
      this.notices.forEach((_, waiting) => this.gatheredFor(waiting));
      this.flush();
    });
  }

  private takeNotices(link: Link): Uint8Array[] {
    const encoded: Uint8Array[] = [];

    this.notices.get(link)?.forEach((notice, group) => encoded.push(...encodeMessage(group, notice)));
    this.notices.delete(link);

    return encoded;
  }
}
