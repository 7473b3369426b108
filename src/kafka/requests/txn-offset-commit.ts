// TxnOffsetCommit: stores offsets with a group's coordinator, where they count once the producer's transaction commits.
//
// From version 3 it names the member whose offsets they are, so that one who has lost its partitions is refused. From
// version 5, as KIP-890 has it, no AddOffsetsToTxn need come first.

import { claimOf } from '../../broker/write/wire.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { coordinatorFor, memberIn, requesterOf } from '../groups.js';
import { COMMITTED_TOPICS, OffsetsToCommit } from '../offsets-to-commit.js';
import { codesOfWrite, failureAtCoordinator, PRODUCER, producerIn } from '../transactions.js';

export const TXN_OFFSET_COMMIT = defineApi({
  name: 'TxnOffsetCommit',
  key: 28,
  versions: [0, 5],
  flexibleSince: 3,
  request: t.struct({
    transactionalId: t.string,
    groupId: t.string,
    ...PRODUCER,
    generation: t.since(3, t.int32OrNone),
    memberId: t.since(3, t.string),
    groupInstanceId: t.since(3, t.nullableString),
    topics: t.rows({
      name: t.string,
      partitions: t.rows({
        index: t.int32,
        offset: t.int64,
        leaderEpoch: t.since(2, t.int32OrNone),
        metadata: t.nullableString,
      }),
    }),
  }),
  response: t.struct({ throttleTimeMs: t.int32, topics: COMMITTED_TOPICS }),

  async serve(parts, request, context) {
    const asked = await OffsetsToCommit.check(parts, context, request.topics);
    const coordinator = coordinatorFor(parts, context, request.groupId);

    if (typeof coordinator === 'string') {
      return { topics: asked.answer(coordinator) };
    }

    const addsPartition = context.version >= 5;
    const { id: producerId, epoch } = producerIn(request);
    const transaction = claimOf(
      context.caller,
      { transactionalId: request.transactionalId, epoch },
      addsPartition,
    );

    // Older clients give up on CONCURRENT_TRANSACTIONS here.
    const codes = { ...codesOfWrite(addsPartition), BUSY: 'COORDINATOR_LOAD_IN_PROGRESS' } as const;
    const refusal = await coordinator
      .stage(
        requesterOf(context),
        request.groupId,
        { ...memberIn(request), producerId, transaction },
        asked.offsets,
      )
      .catch((error: unknown) => failureAtCoordinator(context, error, codes));

    return { topics: asked.answer(refusal) };
  },
});
