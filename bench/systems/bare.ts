// The bare pipeline: Towpath's data path on gRPC, with nothing else. It has no terms, indexes,
// deduplication or per-record API. This file starts its servers, which are in `bench/bare/`, and is their client.

import type { Client } from '@grpc/grpc-js';
import { Deferred } from '../../src/base/deferred.js';
import { Queue } from '../../src/base/queue.js';
import { onAbort } from '../../src/base/wait.js';
import type { Target } from '../../src/cli/bench/load.js';
import { recordsPerBatch } from '../../src/cli/bench/records.js';
import {
  APPEND,
  checkedBatch,
  decodeFrame,
  encodeFrame,
  FOLLOW,
  frameLength,
  framesOf,
} from '../bare/protocol.js';
import { openGrpcConnection } from '../grpc-connection.js';
import { startReplicas } from '../replicas.js';
import { LOOPBACK, type Sandbox } from '../sandbox.js';
import { BARE, BATCH_WINDOWS, type Deployment, sendOver, type Setup, type System } from '../system.js';
import { packageVersion } from '../versions.js';

const PIPELINE = { folder: 'bare', lengthAt: frameLength, batchOf: checkedBatch };

export const bareSystem: System = {
  name: BARE,
  version: `on grpc-js ${packageVersion('@grpc/grpc-js')}`,
  promise:
    'a majority of the replicas have written the batch, and fsynced it where the workload says so. ' +
    'It is a yardstick and not a broker: it has no elections, recovery, indexes or deduplication.',

  approach: ({ style, recordBytes, partitions }) =>
    partitions > 1
      ? undefined
      : {
          call: 'gRPC stream',
          recordsPerSend: style === 'bulk' ? recordsPerBatch(recordBytes) : 1,
          windows: BATCH_WINDOWS,
        },

  start,
};

async function start(setup: Setup, sandbox: Sandbox): Promise<Deployment> {
  const replicas = await startReplicas(PIPELINE, setup, sandbox);
  const address = `${LOOPBACK}:${replicas.port}`;
  const reader = openGrpcConnection(address, sandbox);
  let logBytes = 0;

  return {
    send: await sendOver(setup.connections, async () =>
      openStream(openGrpcConnection(address, sandbox), sandbox, (frame) => (logBytes += frame.length)),
    ),
    follow: (accept, signal) => follow(reader, accept, signal),
    readBack: (verifier) => replicas.readBack(logBytes, verifier),
  };
}

function follow(client: Client, accept: (value: Buffer) => void, signal: AbortSignal): Promise<void> {
  const { path, requestSerialize, responseDeserialize } = FOLLOW;
  const call = client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, Buffer.alloc(0));

  call.on('data', (frames: Buffer) => {
    for (const frame of signal.aborted ? [] : framesOf(frames)) {
      for (const { value } of decodeFrame(frame)) {
        accept(value as Buffer);
      }
    }
  });

  return new Promise((resolve, reject) => {
    call.on('error', reject);
    onAbort(signal, () => {
      resolve();
      call.cancel();
    });
  });
}

function openStream(client: Client, sandbox: Sandbox, onFrame: (frame: Buffer) => void): Target['send'] {
  const call = client.makeBidiStreamRequest(APPEND.path, APPEND.requestSerialize, APPEND.responseDeserialize);
  const unanswered = new Queue<{ reply: Deferred; sentRecords: number }>();
  let sentRecords = 0;

  call.on('error', (error) => unanswered.drain().forEach(({ reply }) => reply.reject(error)));
  call.on('data', (storedRecords: number) => {
    const frame = unanswered.shift();

    if (frame?.sentRecords === storedRecords) {
      frame.reply.resolve();
    } else {
      frame?.reply.reject(new Error(`The leader counts ${storedRecords} records, not ${frame.sentRecords}.`));
    }
  });

  sandbox.onClose(() => call.cancel());

  return (records) => {
    const frame = encodeFrame(records);
    const reply = new Deferred();

    onFrame(frame);
    sentRecords += records.length;
    unanswered.push({ reply, sentRecords });
    call.write(frame);

    return reply.promise;
  };
}
