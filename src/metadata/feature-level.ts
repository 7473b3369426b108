// When the cluster's feature level rises, and how a call that needs a higher one is refused.
//
// What a node supports is taken from its link, and never stored: until the level rises, a node may go back to an older
// release. Afterwards the handshake keeps that release out.

import { someOf, TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import type { NodeId } from '../base/ids.js';
import { membersIn } from './cluster/roster.js';
import type { MetadataState } from './state.js';

/** `Metadata` is one, and so are a decision's `DecisionContext`. */
export interface LevelView {
  readonly state: Pick<MetadataState, 'featureLevel' | 'roster'>;

  /** The highest level that a node supports. Absent while it cannot be reached. */
  readonly levelOf: (node: NodeId) => number | undefined;
}

/** The highest level that all of these nodes are known to support. */
export function commonLevel(nodes: readonly NodeId[], levelOf: LevelView['levelOf']): number {
  return Math.min(...nodes.map((node) => levelOf(node) ?? FeatureLevel.one));
}

/** The level to which the cluster can rise now, if there is one. */
export function nextLevel({ state, levelOf }: LevelView): number | undefined {
  const members = membersIn(state.roster.nodes);
  const level = commonLevel(members, levelOf);

  return members.length > 0 && level > state.featureLevel ? level : undefined;
}

/**
 * The node that takes a call must check this as well as the metadata leader, since either may run the older release.
 * The subject begins the message, as in "A sensitive field with a wildcard".
 */
export function requireFeatureLevel({ state, levelOf }: LevelView, level: number, subject: string): void {
  if (state.featureLevel >= level) {
    return;
  }

  const obstacles = membersIn(state.roster.nodes)
    .filter((node) => (levelOf(node) ?? 0) < level)
    .map((node) => `node ${node} ${levelOf(node) === undefined ? 'is down' : 'runs an older release'}`);
  const remedy =
    obstacles.length === 0
      ? '. It is about to rise, so try again'
      : `: ${someOf(obstacles)}. The level rises by itself once every node is upgraded and up`;

  throw new TowpathError(
    'UPGRADE_PENDING',
    `${subject} needs feature level ${level}, and the cluster is at level ${state.featureLevel}${remedy}.`,
  );
}
