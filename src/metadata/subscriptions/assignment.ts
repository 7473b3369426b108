// Shares a subscription's partitions among its members, evenly, moving as few as it can.

import type { GroupId } from '../../base/ids.js';

/**
 * Returns each partition's owner. `members` is in the order of their joining; with none, nothing is owned.
 * `owners` may name partitions and members that are gone.
 */
export function assignPartitions(
  partitions: readonly GroupId[],
  members: readonly string[],
  owners: ReadonlyMap<GroupId, string>,
): Map<GroupId, string> {
  // A member that has nothing, and has as many before it as there are partitions, gets nothing.
  const owning = new Set(owners.values());
  const candidates = members.filter((member, position) => position < partitions.length || owning.has(member));
  const shares = new Map(candidates.map((member) => [member, [] as GroupId[]]));
  const unowned: GroupId[] = [];

  for (const partition of partitions) {
    (shares.get(owners.get(partition) ?? '') ?? unowned).push(partition);
  }

  // What does not divide evenly goes to those who have most already.
  const fullestFirst = [...shares].sort(([, left], [, right]) => right.length - left.length);
  const quotaAt = (rank: number): number =>
    Math.floor(partitions.length / members.length) + Number(rank < partitions.length % members.length);

  fullestFirst.forEach(([, share], rank) => unowned.push(...share.splice(quotaAt(rank))));
  fullestFirst.forEach(([, share], rank) => share.push(...unowned.splice(0, quotaAt(rank) - share.length)));

  return new Map(fullestFirst.flatMap(([member, share]) => share.map((partition) => [partition, member])));
}
