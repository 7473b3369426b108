// The ceiling: the least that three Node processes can do for a replicated write. Unlike the bare pipeline it has no
// gRPC, promises or consumers. This file starts its servers, which are in `bench/ceiling/`, and is their client.

import { once } from 'node:events';
import { connect } from 'node:net';
import { Deferred } from '../../src/base/deferred.js';
import { Queue } from '../../src/base/queue.js';
import type { Target } from '../../src/cli/bench/load.js';
import { recordsPerBatch } from '../../src/cli/bench/records.js';
import { encodeFrame } from '../bare/protocol.js';
import { checkedBatchOfEntry, entryLength } from '../ceiling/entry.js';
import { encodeRequest, messageLength, responseIdOf } from '../ceiling/produce.js';
import { splitter } from '../ceiling/splitter.js';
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
    send: await sendOver(setup.connections, () =>
      openConnection(replicas.port, sandbox, (frame) => (logBytes += entryLength(frame, 0))),
    ),
    readBack: (verifier) => replicas.readBack(logBytes, verifier),
  };
}

async function openConnection(
  port: string,
  sandbox: Sandbox,
  onFrame: (frame: Buffer) => void,
): Promise<Target['send']> {
  const socket = connect({ host: LOOPBACK, port: Number(port), noDelay: true });
  const unanswered = new Queue<Deferred>();
  let requests = 0;
  let responses = 0;

  function onResponse(response: Buffer): void {
    responses += 1;

    if (responseIdOf(response) === responses) {
      unanswered.shift()?.resolve();
    } else {
      socket.destroy(new Error(`The leader answered request ${responseIdOf(response)}, not ${responses}.`));
    }
  }

  socket.on('data', splitter(messageLength, onResponse));
  socket.on('error', (error) => unanswered.drain().forEach((reply) => reply.reject(error)));
  sandbox.onClose(() => socket.destroy());
  await once(socket, 'connect');

  return (records) => {
    const frame = encodeFrame(records);
    const reply = new Deferred();

    onFrame(frame);
    requests += 1;
    unanswered.push(reply);
    socket.write(encodeRequest(requests, frame));

    return reply.promise;
  };
}
