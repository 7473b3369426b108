// ListTransactions: the transactional ids that this node coordinates and the client may use. A client asks every node.
// Version 1 can ask for only those whose transaction has been open for longer than a time.

import { producerOf } from '../../coordinator/transactions/steps.js';
import { Phase, type StoredTransaction } from '../../gen/towpath/internal/v1/transaction_pb.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf } from '../errors.js';
import { requesterOf } from '../groups.js';
import { STATES } from '../transactions.js';

/** Kafka has the last two as well. */
const KNOWN_STATES = new Set([...Object.values(STATES), 'PrepareEpochFence', 'Dead']);

export const LIST_TRANSACTIONS = defineApi({
  name: 'ListTransactions',
  key: 66,
  versions: [0, 1],
  flexibleSince: 0,
  request: t.struct({
    stateFilters: t.array(t.string),
    producerIdFilters: t.array(t.bigInt64),
    durationFilterMs: t.since(1, t.int64OrNone),
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    errorCode: t.int16,
    unknownStateFilters: t.array(t.string),
    transactions: t.rows({ transactionalId: t.string, producerId: t.bigInt64, state: t.string }),
  }),

  async serve({ transactions, clock }, { stateFilters, producerIdFilters, durationFilterMs }, context) {
    const states = new Set(stateFilters);
    const producerIds = new Set(producerIdFilters);
    const isOldEnough = ({ phase, timeMs }: StoredTransaction): boolean =>
      durationFilterMs < 0 ||
      (phase === Phase.OPEN && clock.presumedMs() - Number(timeMs) > durationFilterMs);
    const lists = await Promise.all(
      transactions.local().map((coordinator) => coordinator.list(requesterOf(context))),
    ).catch(() => undefined);

    if (lists === undefined) {
      return errorOf('COORDINATOR_LOAD_IN_PROGRESS');
    }

    return {
      unknownStateFilters: [...states].filter((state) => !KNOWN_STATES.has(state)),
      transactions: lists
        .flat()
        .filter(isOldEnough)
        .map((each) => ({
          transactionalId: each.id,
          producerId: producerOf(each).id,
          state: STATES[each.phase],
        }))
        .filter(({ state, producerId }) => passes(states, state) && passes(producerIds, producerId)),
    };
  },
});

function passes<Value>(filter: ReadonlySet<Value>, value: Value): boolean {
  return filter.size === 0 || filter.has(value);
}
