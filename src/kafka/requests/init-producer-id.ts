// InitProducerId: an id for an idempotent producer. It is random, so it takes no agreement among the nodes. A producer
// that asks again, from version 3 with its old id, gets a new one, as it does from Kafka.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { Code } from '../errors.js';

/** Some clients hold the id in a double. */
const ID_LIMIT = 2n ** 53n - 1n;

export const INIT_PRODUCER_ID = defineApi({
  name: 'InitProducerId',
  key: 22,
  versions: [0, 4],
  flexibleSince: 2,
  request: t.struct({
    transactionalId: t.nullableString,
    transactionTimeoutMs: t.int32,
    producerId: t.since(3, t.int64OrNone),
    producerEpoch: t.since(3, t.orElse(t.int16, -1)),
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    errorCode: t.int16,
    producerId: t.int64OrNone,
    producerEpoch: t.int16,
  }),

  serve: ({ random }, { transactionalId }) =>
    transactionalId === null
      ? { producerId: Number(random.bytes(8).readBigUInt64LE() % ID_LIMIT) + 1 }
      : { errorCode: Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, producerEpoch: -1 },
});
