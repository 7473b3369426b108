// The ceiling: the least that three Node processes can do for a replicated write. Unlike the bare pipeline it has no
// gRPC, promises or consumers. This file starts its servers, which are in `bench/ceiling/`, and is their client.

import { recordsPerBatch } from '../../src/cli/bench/records.js';
import { encodeFrame } from '../bare/protocol.js';
import { checkedBatchOfEntry, entryLength } from '../ceiling/entry.js';
import { TOPIC } from '../ceiling/produce.js';
import { openConnection } from '../kafka/connection.js';
import { encodeProduce } from '../kafka/messages.js';
import { startReplicas } from '../replicas.js';
import { LOOPBACK, type Sandbox } from '../sandbox.js';
import { BATCH_WINDOWS, CEILING, type Deployment, sendOver, type Setup, type System } from '../system.js';

const PIPELINE = { folder: 'ceiling', lengthAt: entryLength, batchOf: checkedBatchOfEntry };

export const ceilingSystem: System = {
  name: CEILING,
  version: `on Node ${process.versions.node}`,
  promise:
    'a majority of the replicas have checked and written the batch, and fsynced it where the workload says so. ' +
    'It is not a broker: it has no elections, recovery, indexes, deduplication or consumers.',

  approach: ({ replicas, style, recordBytes, partitions }) =>
    replicas === 1 || partitions > 1
      ? undefined
      : {
          call: 'Produce on TCP',
          recordsPerSend: style === 'bulk' ? recordsPerBatch(recordBytes) : 1,
          windows: BATCH_WINDOWS,
        },

  start,
};

async function start(setup: Setup, sandbox: Sandbox): Promise<Deployment> {
  const replicas = await startReplicas(PIPELINE, setup, sandbox);
  let logBytes = 0;

  return {
    send: await sendOver(setup.connections, async () => {
      const exchange = await openConnection({ host: LOOPBACK, port: Number(replicas.port) }, sandbox);

      return (records) => {
        const frame = encodeFrame(records);

        logBytes += entryLength(frame, 0);

        return exchange(encodeProduce(TOPIC, frame));
      };
    }),
    readBack: (verifier) => replicas.readBack(logBytes, verifier),
  };
}
