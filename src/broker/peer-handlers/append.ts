// Appends that another node has forwarded to a partition that this node leads. Like all in this folder, they forward
// nothing, so no call takes more than one hop.

import { present } from '../../base/assert.js';
import { Deferred } from '../../base/deferred.js';
import type { Replica } from '../../partition/replica.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Receipt } from '../../partition/receipt.js';
import { scanPlaced } from '../../record/placed-batch.js';
import type { Replicas } from '../replicas/replicas.js';
import { receiptToWire, sequenceFromWire } from '../write/wire.js';

export function appendPeerHandlers(
  replicas: Replicas,
): Pick<CallHandlers, 'append' | 'appendImported' | 'forward' | 'findMark' | 'settle'> {
  const replicaOf = (group: bigint): Replica => replicas.running(Number(group));

  return {
    async append({ group, batch, sequence, leaderOnly, partitionCount, facts, transaction }) {
      const identity = sequenceFromWire(present(sequence, 'a forwarded batch has a sequence'), transaction);
      const placed = facts ? { ...facts, bytes: batch, partitionCount } : scanPlaced(batch, partitionCount);
      const appended = new Deferred<Receipt>();

      replicaOf(group).appender.append(placed, identity, leaderOnly, appended);

      return { appended: receiptToWire(await appended.promise) };
    },

    appendImported: async ({ group, range }) =>
      replicaOf(group).importer.append(present(range, 'an import has a range')),

    async forward({ group, batch, first, last, partitionCount }) {
      const marks = {
        first: present(first, 'a forward has its marks'),
        last: present(last, 'a forward has its marks'),
      };

      return {
        reached: await replicaOf(group).appender.forward(scanPlaced(batch, partitionCount), marks),
      };
    },

    async findMark({ group, like }) {
      return { reached: await replicaOf(group).appender.findMark(present(like, 'a search has a mark')) };
    },

    async settle({ group, revision }, signal) {
      await replicaOf(group).appender.settle(revision, signal);

      return {};
    },
  };
}
