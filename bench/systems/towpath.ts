// Towpath as its users run it: `towpath serve` processes with default settings, and the public SDK.

import type { Target } from '../../src/cli/bench/load.js';
import { type BenchRecord, type RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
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
import { startCluster, startWithTopic, TOPIC } from './towpath-cluster.js';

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
  const client = await startWithTopic(setup, sandbox);
  const call = setup.style === 'bulk' ? 'sendBatch' : 'send';
  const openTarget = (through: Client): Promise<Target> =>
    openTopicTarget(through, { topic: TOPIC, acks: -1, call, signal });
  const target = await openTarget(client);
  const servers = await leadersOf(client, signal);

  // Clients share no connections: each channel has a subchannel pool of its own.
  const send = await sendOver(setup.connections, async () => {
    const writer = await connect({ servers, signal });

    sandbox.onClose(() => writer.close({ signal }));

    const own = await openTarget(writer);

    return (records) => own.send(records);
  });

  return {
    send: setup.partitions > 1 ? withKeys(send) : send,
    readBack: (verifier, until) => target.readBack(verifier, until),
    follow: (accept, until) => follow(client, accept, until),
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

/** Their addresses. A client that began with another node would hold a connection to that one too. */
async function leadersOf(client: Client, signal: AbortSignal): Promise<string[]> {
  const { nodes } = await client.admin.describeCluster({ signal });
  const { partitions } = await client.admin.describeTopic(TOPIC, { signal });

  return nodes
    .filter(({ id }) => partitions.some(({ leader }) => leader === id))
    .flatMap(({ address }) => address ?? []);
}

/** A load uses its records again and again, so each is given its key once. */
function withKeys(send: Target['send']): Target['send'] {
  const keyed = new WeakMap<readonly BenchRecord[], readonly BenchRecord[]>();
  let count = 0;

  return (records) => {
    const withKey =
      keyed.get(records) ??
      records.map(({ value }) => ({ key: Buffer.from(`key-${count++ % KEYS}`), value }));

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
