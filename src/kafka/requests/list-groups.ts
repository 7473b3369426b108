// ListGroups: the groups that this node coordinates and the client may use. A client asks every node. Version 4 can
// ask for some states only, and version 5 for some types, of which "classic" is the only one here.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { requesterOf } from '../groups.js';

const TYPE = 'classic';

function passes(filter: readonly string[], value: string): boolean {
  return filter.length === 0 || filter.some((wanted) => wanted.toLowerCase() === value.toLowerCase());
}

export const LIST_GROUPS = defineApi({
  name: 'ListGroups',
  key: 16,
  versions: [0, 5],
  flexibleSince: 3,
  request: t.struct({
    statesFilter: t.since(4, t.array(t.string)),
    typesFilter: t.since(5, t.array(t.string)),
  }),
  response: t.struct({
    throttleTimeMs: t.since(1, t.int32),
    errorCode: t.int16,
    groups: t.rows({
      groupId: t.string,
      protocolType: t.string,
      state: t.since(4, t.string),
      type: t.since(5, t.orElse(t.string, TYPE)),
    }),
  }),

  serve: ({ groups }, { statesFilter, typesFilter }, context) => ({
    groups: groups
      .local()
      .flatMap((coordinator) =>
        coordinator.names
          .filter((name) => coordinator.allows(requesterOf(context), name))
          .map((groupId) => {
            const { protocolType, state = 'Empty' } = coordinator.groupOf(groupId) ?? {};

            return { groupId, protocolType, state };
          }),
      )
      .filter(({ state }) => passes(statesFilter, state) && passes(typesFilter, TYPE)),
  }),
});
