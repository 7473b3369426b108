// DescribeTransactions: the state under some transactional ids, with those partitions of each that the client may see.
// It shows the transactions of Towpath's own producers too.

import { Phase, type StoredTransaction } from '../../gen/towpath/internal/v1/transaction_pb.js';
import { producerOf } from '../../coordinator/transactions/steps.js';
import { type Context, defineApi, type Parts } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { namesOf } from '../topics.js';
import { atCoordinator, STATES } from '../transactions.js';

const TRANSACTION = t.struct({
  errorCode: t.int16,
  transactionalId: t.string,
  state: t.string,
  timeoutMs: t.int32,
  startTimeMs: t.int64OrNone,
  producerId: t.bigInt64,
  producerEpoch: t.int16,
  topics: t.rows({ name: t.string, partitionIndexes: t.array(t.int32) }),
});

export const DESCRIBE_TRANSACTIONS = defineApi({
  name: 'DescribeTransactions',
  key: 65,
  versions: [0, 0],
  flexibleSince: 0,
  request: t.struct({ transactionalIds: t.array(t.string) }),
  response: t.struct({ throttleTimeMs: t.int32, transactions: t.array(TRANSACTION) }),

  serve: async (parts, { transactionalIds }, context) => ({
    transactions: await Promise.all(
      [...new Set(transactionalIds)].map(async (transactionalId) => {
        const found = await atCoordinator(
          parts,
          context,
          { transactionalId, codes: {} },
          (coordinator, asker) => coordinator.describe(asker, transactionalId),
        );

        return found === undefined || found instanceof Failure
          ? { transactionalId, ...errorOf(found ?? 'TRANSACTIONAL_ID_NOT_FOUND') }
          : describe(parts, context, found);
      }),
    ),
  }),
});

function describe(
  parts: Pick<Parts, 'metadata'>,
  context: Context,
  stored: StoredTransaction,
): t.WrittenOf<typeof TRANSACTION> {
  const { id, epoch } = producerOf(stored);

  return {
    transactionalId: stored.id,
    state: STATES[stored.phase],
    timeoutMs: stored.timeoutMs,
    startTimeMs: stored.phase === Phase.OPEN ? Number(stored.timeMs) : undefined,
    producerId: id,
    producerEpoch: epoch % 2 ** 15,
    topics: namesOf(parts, context, stored.partitions.map(Number)),
  };
}
