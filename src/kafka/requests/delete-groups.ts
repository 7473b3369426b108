// DeleteGroups: forgets groups that have no members, with their offsets.

import { audited } from '../admin-call.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf } from '../errors.js';
import { currentCoordinatorFor } from '../groups.js';

export const DELETE_GROUPS = defineApi({
  name: 'DeleteGroups',
  key: 42,
  versions: [0, 2],
  flexibleSince: 2,
  request: t.struct({ groups: t.array(t.string) }),
  response: t.struct({ throttleTimeMs: t.int32, results: t.rows({ groupId: t.string, errorCode: t.int16 }) }),

  async serve(parts, { groups }, context) {
    const results = [];

    for (const name of new Set(groups)) {
      const coordinator = await currentCoordinatorFor(parts, context, name);
      const refusal =
        typeof coordinator === 'string'
          ? coordinator
          : (coordinator.whyNotDelete(name) ??
            (await audited(parts, context, 'deleteGroup', { name }, () => coordinator.delete(name))));

      results.push({ groupId: name, ...errorOf(refusal) });
    }

    return { results };
  },
});
