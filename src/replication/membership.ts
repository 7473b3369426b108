// What one replica knows of who belongs to its group, and of how far a change of that has come.

import type { NodeId } from '../base/ids.js';
import { EMPTY_LOG, type LogEnd } from '../base/log-end.js';
import { type Configuration, membersOf } from '../raft/configuration.js';
import type { Raft } from '../raft/raft.js';
import type { Entry } from '../storage/entry.js';
import type { Log } from '../storage/log.js';
import { isAsWanted } from './steering.js';

export class Membership {
  constructor(
    private readonly nodeId: NodeId,
    private readonly raft: Raft<Entry>,
    private readonly log: Log,

    /** The members that the group should have, as far as this node has heard. */
    readonly wanted: () => Configuration,
    private readonly placedOn: () => readonly NodeId[] = () => wanted().voters,
  ) {}

  get voters(): readonly NodeId[] {
    return this.raft.configuration.voters;
  }

  get epoch(): number {
    return this.raft.configuration.epoch;
  }

  get members(): NodeId[] {
    return membersOf(this.raft.configuration);
  }

  get isOnlyReplica(): boolean {
    return this.placedOn().every((node) => node === this.nodeId);
  }

  /** Every node that may rely on what this replica has said. A newcomer's log does not yet name its leader. */
  get partners(): Set<NodeId> {
    return new Set([...this.members, ...membersOf(this.wanted()), this.raft.leader ?? this.nodeId]);
  }

  /** True at least from the first step of a move until its last is committed. */
  get isChanging(): boolean {
    return this.raft.configuration.epoch > 0 && this.arrival === undefined;
  }

  /** Once the wanted members are committed, an entry from which on they hold. */
  get arrival(): LogEnd | undefined {
    const { isCommitted, ...end } = this.raft.configurationEntry;

    return isCommitted && isAsWanted(this.raft.configuration, this.wanted()) ? end : undefined;
  }

  /**
   * A floor for a wiped peer. Without it, that peer could help a voter who missed a change to win by the old rules:
   *
   *   1. A and B make C a third voter. B goes down, and A and C commit that and much else.
   *   2. A is wiped. B comes back, and asks the only other voter that it knows.
   *   3. A's vote is suspect, but it is the last of all, so B wins without what C holds.
   *
   * An entry that is not committed is a floor only if its holder can itself win.
   */
  get floorForPeers(): LogEnd {
    const { isCommitted, ...end } = this.raft.configurationEntry;
    const { epoch, voters } = this.raft.configuration;

    return epoch > 0 && (isCommitted || voters.includes(this.nodeId)) ? end : EMPTY_LOG;
  }

  /** On a leader, about how much it has yet to send to the wanted voters that do not vote yet. */
  get bytesToCopy(): number {
    return this.wanted()
      .voters.filter((node) => !this.voters.includes(node))
      .reduce((total, node) => total + this.bytesAfter(this.raft.follower(node)?.matchIndex ?? 0), 0);
  }

  private bytesAfter(index: number): number {
    const sizes = this.log.segments.map(({ baseIndex, summary: { lastIndex, size } }) =>
      lastIndex <= index ? 0 : size * Math.min((lastIndex - index) / (lastIndex - baseIndex + 1), 1),
    );

    return Math.round(sizes.reduce((total, size) => total + size, 0));
  }
}
