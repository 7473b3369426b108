// Topics in the order of their tree, for `topic list --tree`.

import { normalizeTopicName } from '../../base/topic-name.js';

export interface TreeLine {
  /** In full. It may be only a level in the names of topics, and no topic itself. */
  readonly name: string;
  readonly depth: number;
}

/** The name, and those of all levels above it, from the top. */
function pathTo(name: string): string[] {
  return name.split('.').map((_, last, levels) => levels.slice(0, last + 1).join('.'));
}

/** Plain order would put `a-b` between `a` and `a.b`. */
function sortKeyOf({ name }: TreeLine): string {
  return name.replaceAll('.', ' ');
}

/** Levels above the prefix are left out, as a list by that prefix cannot tell whether they are topics. */
export function treeOf(names: readonly string[], prefix = ''): TreeLine[] {
  const start = normalizeTopicName(prefix);
  const depths = new Map<string, number>();

  for (const name of names) {
    pathTo(name)
      .filter((level) => level.startsWith(start))
      .forEach((level, depth) => depths.set(level, depth));
  }

  return [...depths]
    .map(([name, depth]) => ({ name, depth }))
    .sort((left, right) => (sortKeyOf(left) < sortKeyOf(right) ? -1 : 1));
}
