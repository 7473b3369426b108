// Applies a join, a leave or a new assignment to a subscription.

import type { MemberEdit, StoredSubscription } from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { Member } from '../../gen/towpath/v1/subscription_pb.js';

/** The member that is put replaces the one with its id, or else comes last. */
export function membersAfter(
  members: readonly Member[],
  { member, leavingIds }: { readonly member?: Member | undefined; readonly leavingIds: readonly string[] },
): Member[] {
  const leaving = new Set(leavingIds);
  const staying = members.filter(({ id }) => !leaving.has(id));
  const position = staying.findIndex(({ id }) => id === member?.id);

  return member === undefined
    ? staying
    : staying.toSpliced(position < 0 ? staying.length : position, 1, member);
}

/** Also returns the ids of the members that it concerns. */
export function applyMemberEdit(
  before: StoredSubscription,
  edit: MemberEdit,
): { stored: StoredSubscription; concerned: string[] } {
  const members = membersAfter(before.members, edit);
  const replaced = new Set([...edit.unassignedGroups, ...edit.assignments.map(({ group }) => group)]);
  const ended = before.assignments.filter(({ group }) => replaced.has(group));

  // An assignment names its member by position, and those who leave close the ranks.
  const vacated = edit.leavingIds.map((leaver) => before.members.findIndex(({ id }) => id === leaver));
  const kept = before.assignments
    .filter(({ group }) => !replaced.has(group))
    .map((assignment) => {
      const shift = vacated.filter((position) => position < assignment.member).length;

      return shift === 0 ? assignment : { ...assignment, member: assignment.member - shift };
    });

  const assignments = [...kept, ...edit.assignments].sort((left, right) =>
    left.group < right.group ? -1 : 1,
  );
  const concerned = [
    edit.member,
    ...ended.map(({ member }) => before.members[member]),
    ...edit.assignments.map(({ member }) => members[member]),
  ];

  return {
    stored: { ...before, members, assignments, epoch: edit.epoch },
    concerned: [...edit.leavingIds, ...concerned.flatMap((member) => member?.id ?? [])],
  };
}
