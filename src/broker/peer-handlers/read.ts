// Serves this node's replicas to the `RemoteSource` and the `Leaders` of other nodes.

import { batchToWire, startFromWire } from '../../partition/read-codec.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Leaders } from '../leaders.js';
import type { LocalSource } from '../read/sources.js';

export function readPeerHandlers(
  local: LocalSource,
  leaders: Leaders,
): Pick<CallHandlers, 'findLeaders' | 'seek' | 'pull'> {
  return {
    findLeaders: async ({ groups }) => ({
      leaders: groups.flatMap((group) => {
        const leader = leaders.knownHere(Number(group));

        return leader === undefined ? [] : { group, node: leader.node, term: BigInt(leader.term) };
      }),
    }),

    async seek({ group, position }, signal) {
      const { offset, endOffset, isStale, leader, run } = await local.seek(
        Number(group),
        startFromWire(position),
        signal,
      );

      return {
        offset: BigInt(offset),
        endOffset: BigInt(endOffset),
        stale: isStale,
        leader,
        replicaRun: run,
      };
    },

    async pull(request, signal) {
      const pull = {
        ...request,
        offset: Number(request.offset),
        endOffset: Number(request.endOffset ?? Infinity),
      };
      const page = await local.pull(Number(request.group), request.replicaRun, pull, signal);

      return {
        fetched: {
          batches: page.batches.map(batchToWire),
          nextOffset: BigInt(page.nextOffset),
          endOffset: BigInt(page.endOffset),
          stale: page.isStale,
        },
        encodings: request.asStored ? page.batches.map(({ encoding = 0 }) => encoding) : [],
      };
    },
  };
}
