// The bare pipeline: Towpath's data path with nothing else, and so its ceiling. It has no terms, indexes,
// deduplication or per-record API. This file starts its servers, which are in `bench/bare/`, and is their client.

import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Client, credentials } from '@grpc/grpc-js';
import { Deferred } from '../../src/base/deferred.js';
import { Queue } from '../../src/base/queue.js';
import { MIB } from '../../src/base/units.js';
import { onAbort } from '../../src/base/wait.js';
import type { Target } from '../../src/cli/bench/load.js';
import { recordsPerBatch } from '../../src/cli/bench/records.js';
import { APPEND, decodeFrame, encodeFrame, FOLLOW, framesOf } from '../bare/protocol.js';
import { readLogs } from '../bare/read-back.js';
import { startProgram } from '../program.js';
import { LOOPBACK, type Sandbox } from '../sandbox.js';
import { BATCH_WINDOWS, type Deployment, sendOver, type Setup, type System } from '../system.js';
import { packageVersion } from '../versions.js';

export const bareSystem: System = {
  name: 'bare',
  version: `on grpc-js ${packageVersion('@grpc/grpc-js')}`,
  promise:
    'a majority of the replicas have written the batch, and fsynced it where the workload says so. ' +
    'It is a ceiling and not a broker: it has no elections, recovery, indexes or deduplication.',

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

async function start({ replicas, fsync, connections }: Setup, sandbox: Sandbox): Promise<Deployment> {
  const flush = fsync ? 'fsync' : 'no-fsync';
  const leaderLog = join(sandbox.folder, 'leader');
  const followerLogs = Array.from({ length: replicas - 1 }, (_, order) =>
    join(sandbox.folder, `follower-${order}`),
  );
  const followerPorts = await Promise.all(
    followerLogs.map((log) => startProgram(sandbox, 'bare/follower', [log, flush])),
  );
  const port = await startProgram(sandbox, 'bare/leader', [leaderLog, flush, ...followerPorts]);
  const reader = openConnection(port, sandbox);
  let sentBytes = 0;

  return {
    send: await sendOver(connections, async () =>
      openStream(openConnection(port, sandbox), sandbox, (frame) => (sentBytes += frame.length)),
    ),

    follow: (accept, signal) => follow(reader, accept, signal),

    async readBack(verifier) {
      // One replica may still be behind the majority.
      for (const log of [leaderLog, ...followerLogs]) {
        await sandbox.eventually(async () => {
          if ((await stat(log)).size < sentBytes) {
            throw new Error('A replica lacks some of what was sent.');
          }
        });
      }

      await readLogs(leaderLog, followerLogs, verifier);
    },
  };
}

/** Without a subchannel pool of its own, it would share one TCP connection with the other clients. */
function openConnection(port: string, sandbox: Sandbox): Client {
  const client = new Client(`${LOOPBACK}:${port}`, credentials.createInsecure(), {
    'grpc-node.flow_control_window': 8 * MIB,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_retries': 0,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_channelz': 0,
  });

  sandbox.onClose(() => client.close());

  return client;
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
