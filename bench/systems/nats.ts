// NATS JetStream with file storage, driven as fast as its Node client allows: connected to the stream's leader,
// without async stack traces, and in bulk through core publishes that carry a reply subject.

import { execFileSync } from 'node:child_process';
import { createInbox, type NatsConnection, type PubAck } from 'nats';
import { present } from '../../src/base/assert.js';
import { asBuffer } from '../../src/base/bytes.js';
import { Deferred } from '../../src/base/deferred.js';
import { Queue } from '../../src/base/queue.js';
import { systemClock } from '../../src/base/system.js';
import { SECOND_MS } from '../../src/base/units.js';
import { onAbort, sleep } from '../../src/base/wait.js';
import type { Target } from '../../src/cli/bench/load.js';
import { onlyRecord, type RecordSource } from '../../src/cli/bench/records.js';
import type { Verifier } from '../../src/cli/bench/verifier.js';
import { findProgram } from '../find-program.js';
import type { Sandbox } from '../sandbox.js';
import {
  type Deployment,
  type FailoverCluster,
  type MissingSystem,
  REPLICATED,
  sendOver,
  type Setup,
  type System,
} from '../system.js';
import { packageVersion } from '../versions.js';
import { open, startStream, STREAM } from './nats-cluster.js';

const WINDOWS = [256, 1024, 4096, 8192];
const REQUEST_TIMEOUT_MS = 30 * SECOND_MS;
const READ_AHEAD_MESSAGES = 8192;
/** The defaults of 5 s for a publish and 2 s between connections would be much of a failover's figure. */
export const NATS_FAILOVER = { timeoutMs: 100, pauseMs: 10 };

/** Debian installs the server in /usr/sbin, which is not on an ordinary user's PATH. */
export function findNats(extraFolders: readonly string[] = ['/usr/sbin']): System | MissingSystem {
  const program = findProgram('nats-server', extraFolders);

  if (program === undefined) {
    return {
      name: 'nats',
      reason: 'nats-server is not on PATH or in /usr/sbin. On Debian, run "apt-get install nats-server".',
    };
  }

  const banner = execFileSync(program, ['--version'], { encoding: 'utf8' });

  return {
    name: 'nats',
    version: `${banner.replace('nats-server: v', '').trim()} with nats.js ${packageVersion('nats')}`,
    promise:
      'a majority of the replicas have the message, in file storage. JetStream runs with its defaults, and ' +
      'does not fsync before it acknowledges, in any workload. Messages carry no id, so it does not deduplicate.',
    approach: ({ style, partitions }) =>
      partitions > 1
        ? undefined
        : { call: style === 'bulk' ? 'core publish' : 'js.publish', recordsPerSend: 1, windows: WINDOWS },
    start: (setup, sandbox) => start(program, setup, sandbox),
    startForFailover: (sandbox, source) => startForFailover(program, sandbox, source),
  };
}

async function start(
  program: string,
  { replicas, style, connections }: Setup,
  sandbox: Sandbox,
): Promise<Deployment> {
  const { addresses, leader } = await startStream(program, replicas, sandbox);
  const address = present(addresses[leader], 'the leader is one of our servers');
  const connection = await open(address, sandbox);
  const publisher = style === 'bulk' ? corePublisher : jetStreamPublisher;

  return {
    send: await sendOver(connections, async () => publisher(await open(address, sandbox))),
    follow: (accept, signal) => follow(connection, accept, signal),
    readBack: (verifier) => readBack(connection, verifier),
  };
}

async function startForFailover(
  program: string,
  sandbox: Sandbox,
  source: RecordSource,
): Promise<FailoverCluster> {
  const { timeoutMs, pauseMs } = NATS_FAILOVER;
  const { addresses, servers } = await startStream(program, REPLICATED.replicas, sandbox);
  const connection = await open([...addresses], sandbox, {
    maxReconnectAttempts: -1,
    reconnectTimeWait: pauseMs,
    reconnectJitter: 0,
  });
  const jetStream = connection.jetstream({ timeout: timeoutMs });
  const { streams } = await connection.jetstreamManager({ checkAPI: false });

  return {
    call: 'js.publish',
    async send(records) {
      const { value } = onlyRecord(records);
      const msgID = String(source.sequenceOf(value));

      for (;;) {
        try {
          return await jetStream.publish(STREAM, value, { msgID });
        } catch {
          await sleep(systemClock, pauseMs, sandbox.signal);
        }
      }
    },
    async findLeader() {
      const leader = (await streams.info(STREAM)).cluster?.leader;

      return leader ? servers[Number(leader)] : undefined;
    },
  };
}

/** The stream has one publisher and answers in order, so one reply subject serves for all its messages. */
function corePublisher(connection: NatsConnection): Target['send'] {
  const options = { reply: createInbox() };
  const unanswered = new Queue<Deferred>();
  let sequence = 0;

  connection.subscribe(options.reply, {
    callback(error, message) {
      const reply = unanswered.shift();
      const text = error?.message ?? message.string();
      const ack = text.startsWith('{') ? (JSON.parse(text) as Partial<PubAck>) : {};

      sequence += 1;

      if (ack.stream === STREAM && ack.seq === sequence && !ack.duplicate) {
        reply?.resolve();
      } else {
        reply?.reject(new Error(`Message ${sequence} was answered with: ${text}`));
      }
    },
  });

  return (records) => {
    const reply = new Deferred();

    unanswered.push(reply);
    connection.publish(STREAM, onlyRecord(records).value, options);

    return reply.promise;
  };
}

/** The library checks each PubAck, and rejects if it holds an error. */
function jetStreamPublisher(connection: NatsConnection): Target['send'] {
  const jetStream = connection.jetstream({ timeout: REQUEST_TIMEOUT_MS });

  return (records) => jetStream.publish(STREAM, onlyRecord(records).value);
}

/** A callback spares the client the promise that its iterator makes for each message. */
async function follow(
  connection: NatsConnection,
  accept: (value: Buffer) => void,
  signal: AbortSignal,
): Promise<void> {
  const consumer = await connection.jetstream({ timeout: REQUEST_TIMEOUT_MS }).consumers.get(STREAM);
  const messages = await consumer.consume({
    max_messages: READ_AHEAD_MESSAGES,
    callback: (message) => accept(asBuffer(message.data)),
  });

  await new Promise((resolve) => onAbort(signal, resolve));
  await messages.close();
}

async function readBack(connection: NatsConnection, verifier: Verifier): Promise<void> {
  const jetStream = connection.jetstream({ timeout: REQUEST_TIMEOUT_MS });
  const { state } = await (await jetStream.streams.get(STREAM)).info();

  if (state.messages === 0) {
    return;
  }

  const consumer = await jetStream.consumers.get(STREAM);

  for await (const message of await consumer.consume({ max_messages: READ_AHEAD_MESSAGES })) {
    verifier.accept(0, asBuffer(message.data));

    if (message.seq >= state.last_seq) {
      return;
    }
  }
}
