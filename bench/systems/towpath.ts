// Towpath as its users run it: `towpath serve` processes with default settings, and the public SDK.

import type { Target } from '../../src/cli/bench/load.js';
import {
  type BenchRecord,
  onlyRecord,
  type RecordSource,
  recordsPerBatch,
} from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { type Client, connect } from '../../src/client/index.js';
import type { Sandbox } from '../sandbox.js';
import {
  BATCH_WINDOWS,
  type Deployment,
  type FailoverCluster,
  REPLICATED,
  sendOver,
  type Setup,
  SUBJECT,
  type System,
} from '../system.js';
import { verify } from '../verify.js';
import { packageVersion } from '../versions.js';
import { startCluster, startSettled, startWithTopic, TOPIC } from './towpath-cluster.js';

const MESSAGE_WINDOWS = [1024, 4096, 16_384];
const KEYS = 10_000;

export const towpathSystem: System = {
  name: SUBJECT,
  version: packageVersion(),
  promise:
    'a majority of the replicas have written the record, and fsynced it where the workload says so ' +
    '(acks -1). The producer is idempotent.',

  approach: ({ style, recordBytes }) =>
    style === 'bulk'
      ? { call: 'sendBatch', recordsPerSend: recordsPerBatch(recordBytes), windows: BATCH_WINDOWS }
      : { call: 'send', recordsPerSend: 1, windows: MESSAGE_WINDOWS },

  start,
  startForFailover,
};

async function start(setup: Setup, sandbox: Sandbox): Promise<Deployment> {
  const { signal } = sandbox;
  const { client, leaders, countElections } = await startSettled(setup, sandbox);
  const target = await openTopicTarget(client, { topic: TOPIC, acks: -1, call: 'send', signal });

  // A client that began with another node would hold a connection to that one too.
  const servers = leaders.map(({ address }) => address);

  // Clients share no connections: each channel has a subchannel pool of its own.
  const send = await sendOver(setup.connections, async () => {
    const writer = await connect({ servers, signal });
    const producer = writer.producer({ acks: -1 });

    sandbox.onClose(() => writer.close({ signal }));

    return setup.style === 'bulk'
      ? (records) => producer.sendBatch(TOPIC, records)
      : (records) => producer.send(TOPIC, onlyRecord(records));
  });
  const withKeys = setup.style === 'bulk' ? withFixedKeys : withNextKey;

  return {
    send: setup.partitions > 1 ? withKeys(send) : send,
    readBack: (verifier, until) => target.readBack(verifier, until),
    follow: (accept, until) => follow(client, accept, until),
    countElections,
  };
}

async function startForFailover(sandbox: Sandbox, source: RecordSource): Promise<FailoverCluster> {
  const { signal } = sandbox;
  const nodes = await startCluster(REPLICATED.replicas, sandbox);
  const client = await startWithTopic(REPLICATED, sandbox, { nodes });
  const target = await openTopicTarget(client, { topic: TOPIC, acks: -1, call: 'send', signal });

  return {
    call: 'send',
    send: (records) => target.send(records),
    async findLeader() {
      const [partition] = (await client.admin.describeTopic(TOPIC, { signal })).partitions;

      return nodes.find(({ id }) => id === partition?.leader)?.server;
    },
    check: () => verify(target, new Verifier(source), signal),
  };
}

function keyOf(order: number): Buffer {
  return Buffer.from(`key-${order % KEYS}`);
}

/** Each message has the next key, so every connection writes to every partition. */
function withNextKey(send: Target['send']): Target['send'] {
  let count = 0;

  return (records) => send(records.map(({ value }) => ({ key: keyOf(count++), value })));
}

/** A load in bulk uses its records again and again, so each is given its key once. */
function withFixedKeys(send: Target['send']): Target['send'] {
  const keyed = new WeakMap<readonly BenchRecord[], readonly BenchRecord[]>();
  let count = 0;

  return (records) => {
    const withKey = keyed.get(records) ?? records.map(({ value }) => ({ key: keyOf(count++), value }));

    keyed.set(records, withKey);

    return send(withKey);
  };
}

async function follow(client: Client, accept: (value: Buffer) => void, signal: AbortSignal): Promise<void> {
  try {
    for await (const { messages } of client.read(TOPIC, { signal }).batches()) {
      for (const { value } of messages) {
        accept(value as Buffer);
      }
    }
  } catch (error) {
    if (!signal.aborted) {
      throw error;
    }
  }
}
