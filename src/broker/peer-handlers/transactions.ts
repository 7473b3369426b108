// What a transaction's coordinator and its partitions' leaders do for each other, and for Towpath's own clients.

import { present } from '../../base/assert.js';
import { MINUTE_MS } from '../../base/units.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Replicas } from '../replicas/replicas.js';
import type { Transactions } from '../transactions.js';

const DEFAULT_TIMEOUT_MS = MINUTE_MS;

export function transactionPeerHandlers(
  transactions: Transactions,
  replicas: Replicas,
): Pick<
  CallHandlers,
  'changeTransaction' | 'joinTransaction' | 'findOutcome' | 'holdCommits' | 'writeMarker'
> {
  return {
    async changeTransaction({ group, author, request }) {
      const coordinator = transactions.coordinatorAt(Number(group));
      const asker = { principalId: author?.id ?? 0, isAdmin: author?.admin ?? false };

      if (request.case === 'init') {
        const { transactionalId, producerId, timeoutMs, resumes } = request.value;

        return coordinator.init(asker, transactionalId, {
          producerId,
          timeoutMs: timeoutMs || DEFAULT_TIMEOUT_MS,
          resumes: resumes ? { id: producerId } : undefined,
        });
      }

      const { transaction, producerId: id } = present(
        request.value,
        'a change of a transaction says what it is',
      );
      const { transactionalId, epoch } = present(transaction, 'a commit names its transaction');
      const next = await coordinator.end(asker, transactionalId, {
        producer: { id, epoch },
        commits: true,
        nextProducerId: id,
      });

      await coordinator.awaitMarkers(transactionalId);

      return next;
    },

    async joinTransaction({ group, claim, producerId: id, partition, endedSerial }) {
      const { transactionalId, epoch, addsPartition, principalId, isAdmin } = present(
        claim,
        'a write names its transaction',
      );
      const coordinator = transactions.coordinatorAt(Number(group));
      const asker = { principalId, isAdmin };
      const producer = { id, epoch };

      return {
        serial: await (addsPartition
          ? coordinator.add(asker, transactionalId, producer, [Number(partition)])
          : coordinator.verify(asker, transactionalId, producer, Number(partition), endedSerial)),
      };
    },

    findOutcome: async ({ group, opening }) => ({
      phase: await transactions
        .coordinatorAt(Number(group))
        .findOutcome(present(opening, 'a question names its transaction')),
    }),

    holdCommits: async ({ group, durationMs }) => ({
      tally: await transactions.coordinatorAt(Number(group)).holdCommits(durationMs),
    }),

    async writeMarker({ group, producerId, serial, commits }) {
      await replicas.running(Number(group)).participant.writeMarker(producerId, serial, commits);

      return {};
    },
  };
}
