// Gathers the messages of all groups for each peer, so that one turn of the ready loop costs one frame on each
// socket. This is what merges the heartbeats.

import { totalLength } from '../base/bytes.js';
import type { GroupId, NodeId } from '../base/ids.js';
import { MIB } from '../base/units.js';
import { FrameType } from '../peer/frames.js';
import type { Link } from '../peer/link.js';
import type { Mesh } from '../peer/mesh.js';
import { encodeMessage, type GroupMessage } from './message-codec.js';

/** A bulk frame takes no more messages past this. */
const FULL_FRAME_BYTES = MIB;

/**
 * Each group's window bounds what it sends, but many groups add up. Past this backlog appends are dropped; Raft
 * notices, and the follower is caught up from disk at its own pace.
 */
const MAX_BACKLOG_BYTES = 32 * MIB;

interface Gathered {
  readonly control: Uint8Array[];
  bulk: Uint8Array[];
  bulkBytes: number;
}

export class Outbox {
  private readonly gathered = new Map<Link, Gathered>();

  constructor(private readonly mesh: Mesh) {}

  add(to: NodeId, group: GroupId, message: GroupMessage): void {
    const link = this.mesh.linkTo(to);
    const isBulk = message.type === 'append' || message.type === 'snapshot';

    if (link === undefined || (isBulk && link.backlogBytes > MAX_BACKLOG_BYTES)) {
      return;
    }

    const gathered = this.gathered.get(link) ?? { control: [], bulk: [], bulkBytes: 0 };
    const chunks = encodeMessage(group, message);

    this.gathered.set(link, gathered);

    for (const chunk of chunks) {
      (isBulk ? gathered.bulk : gathered.control).push(chunk);
    }

    gathered.bulkBytes += isBulk ? totalLength(chunks) : 0;

    if (gathered.bulkBytes >= FULL_FRAME_BYTES) {
      sendBulk(link, gathered);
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
}

function sendBulk(link: Link, gathered: Gathered): void {
  link.send('bulk', FrameType.raft, gathered.bulk);
  gathered.bulk = [];
  gathered.bulkBytes = 0;
}
