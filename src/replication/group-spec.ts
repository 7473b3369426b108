// What the owner of a state machine says to have it replicated.

import type { GroupId, NodeId } from '../base/ids.js';
import type { Configuration } from '../raft/configuration.js';
import type { StateMachine } from './applier.js';
import type { ReadAttachment } from './attachment-fetcher.js';

export interface GroupSpec {
  readonly id: GroupId;
  readonly name: string;

  /** Its folder, whose parent exists. */
  readonly path: string;

  /** The voters that a new log starts with, the preferred leader first. The same on every replica. */
  readonly founders: readonly NodeId[];

  /** The offset that a new log starts at. The same on every replica. Default: 0. */
  readonly firstOffset?: number;

  /** The members that its leader steers it towards. */
  readonly wanted: () => Configuration;

  /** The nodes that keep a replica just now, which during a move are more. Default: the wanted voters. */
  readonly placedOn?: () => readonly NodeId[];
  readonly machine: StateMachine;

  /** Absent for a group whose checkpoints never have attachments. */
  readonly readAttachment?: ReadAttachment;

  /** Reads the whole log at once. For a small one that cannot be repaired while the node runs. */
  readonly checksAll?: boolean;

  /**
   * An entry is applied only once the stored commit hint covers it, at the cost of a write of the vote table. Then
   * damage before the hint is never taken for a torn tail, and damage after it has lost nothing that this node acted on.
   */
  readonly hintsBeforeApplying?: boolean;
}
