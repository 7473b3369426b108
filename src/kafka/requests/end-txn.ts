// EndTxn: commits or aborts a producer's transaction. Version 2 knows PRODUCER_FENCED.
//
// A request that was held up must not end the next transaction. From version 5, as KIP-890 has it, each transaction has
// an epoch of its own, which the answer gives. An earlier version is refused if its connection is older than the one that
// opened the transaction, since a client sends a request again only on a new connection.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { atCoordinator, fencedSince, newProducerId, PRODUCER, producerIn } from '../transactions.js';

export const END_TXN = defineApi({
  name: 'EndTxn',
  key: 26,
  versions: [0, 5],
  flexibleSince: 3,
  request: t.struct({ transactionalId: t.string, ...PRODUCER, commits: t.bool }),
  response: t.struct({
    throttleTimeMs: t.int32,
    errorCode: t.int16,
    producerId: t.since(5, t.int64OrNone),
    producerEpoch: t.since(5, t.orElse(t.int16, -1)),
  }),

  async serve(parts, request, context) {
    const { transactionalId, commits } = request;
    const raisesEpoch = context.version >= 5;
    const nextProducerId = raisesEpoch ? newProducerId(parts.random) : undefined;
    const codes = {
      ...fencedSince(2, context),
      ...(raisesEpoch && commits && ({ TRANSACTION_ABORTED: 'TRANSACTION_ABORTABLE' } as const)),
    };
    const next = await atCoordinator(parts, context, { transactionalId, codes }, (coordinator, asker) =>
      coordinator.end(asker, transactionalId, { producer: producerIn(request), commits, nextProducerId }),
    );

    return next instanceof Failure
      ? errorOf(next)
      : { producerId: Number(next.id), producerEpoch: next.epoch };
  },
});
