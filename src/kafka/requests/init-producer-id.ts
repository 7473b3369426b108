// InitProducerId: an id for a producer. An idempotent one that asks again, from version 3 with its old id, gets a new
// one, as it does from Kafka.
//
// With a transactional id it goes to the coordinator, which aborts what is open. A producer that brings its old id gets
// the next epoch. Any other gets an id of its own, which fences the one before it. Version 4 knows PRODUCER_FENCED.
// Such an id takes a publish grant on some topic.

import { refuse } from '../../access/permit.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { Failure } from '../errors.js';
import { atCoordinator, fencedSince, newProducerId, producerIn } from '../transactions.js';

export const INIT_PRODUCER_ID = defineApi({
  name: 'InitProducerId',
  key: 22,
  versions: [0, 5],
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

  async serve(parts, request, context) {
    const { transactionalId, transactionTimeoutMs: timeoutMs } = request;
    const producerId = newProducerId(parts.random);

    if (transactionalId === null) {
      return { producerId: Number(producerId) };
    }

    const resumes = request.producerId < 0 ? undefined : producerIn(request);
    const codes = { ...fencedSince(4, context), INVALID_ARGUMENT: 'INVALID_TRANSACTION_TIMEOUT' } as const;
    const producer = await atCoordinator(parts, context, { transactionalId, codes }, (coordinator, asker) => {
      refuse(context.caller.permit.whyNotTransact());

      return coordinator.init(asker, transactionalId, { producerId, timeoutMs, resumes });
    });

    return producer instanceof Failure
      ? { errorCode: producer.errorCode, producerEpoch: -1 }
      : { producerId: Number(producer.id), producerEpoch: producer.epoch };
  },
});
