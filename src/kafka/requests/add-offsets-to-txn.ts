// AddOffsetsToTxn: makes a group's partition of `__groups` a part of a producer's transaction. Whether the producer may
// use the group is for the group's coordinator to say, when the offsets come. Version 2 knows PRODUCER_FENCED.

import { present } from '../../base/assert.js';
import { isGroupName } from '../../broker/consumer-groups.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { atCoordinator, fencedSince, PRODUCER, producerIn } from '../transactions.js';

export const ADD_OFFSETS_TO_TXN = defineApi({
  name: 'AddOffsetsToTxn',
  key: 25,
  versions: [0, 4],
  flexibleSince: 3,
  request: t.struct({ transactionalId: t.string, ...PRODUCER, groupId: t.string }),
  response: t.struct({ throttleTimeMs: t.int32, errorCode: t.int16 }),

  async serve(parts, request, context) {
    const { transactionalId, groupId } = request;
    const codes = fencedSince(2, context);

    if (!isGroupName(groupId)) {
      return errorOf('INVALID_GROUP_ID');
    }

    const outcome = await atCoordinator(parts, context, { transactionalId, codes }, (coordinator, asker) => {
      const { group } = present(
        parts.groups.targetOf(groupId),
        'a coordinator runs on the topic of the groups',
      );

      return coordinator.add(asker, transactionalId, producerIn(request), [group]);
    });

    return outcome instanceof Failure ? errorOf(outcome) : {};
  },
});
