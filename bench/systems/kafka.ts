// Apache Kafka as two systems: with flush.messages=1, and without fsync as it is shipped.

import { present } from '../../src/base/assert.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import { kafkaApproach, openKafkaTarget } from '../kafka/client.js';
import type { Sandbox } from '../sandbox.js';
import { meterCompiling } from '../server-cost.js';
import {
  type Deployment,
  KAFKA,
  KAFKA_FSYNC,
  type MissingSystem,
  type Setup,
  type System,
} from '../system.js';
import { createTopic, findInstallation, type Installation, startNodes } from './kafka-cluster.js';
import { TOPIC } from './towpath-cluster.js';

const WARM_UP = {
  topic: 'warm-up',
  connections: 16,
  recordBytes: 100,
  recordsPerSendInBulk: 10,

  /** Seldom enough to cost little, and often enough that the compiled code allows for it. */
  requestsPerFsync: 20,

  /** It ends with the first round in which the compilers take less than this share of the CPU. */
  compilingShare: 0.05,
  maxRounds: 12,
};

/** A topic's own setting would leave out the coordinator's log, which has the decision to commit. */
const FLUSH_EVERY_LOG = { 'log.flush.interval.messages': 1 };

const REASON =
  'Apache Kafka was not found. Unpack a release, and set KAFKA_HOME to its folder or put its bin folder on PATH.';

export function findKafka(): (System | MissingSystem)[] {
  const installation = findInstallation();

  if (installation === undefined) {
    return [KAFKA_FSYNC, KAFKA].map((name) => ({ name, reason: REASON, isOptional: true }));
  }

  const { version } = installation;
  const held = 'every replica in sync, which is all three here and at least two, has written the batch';

  return [
    {
      name: KAFKA_FSYNC,
      version,
      promise: `${held} and fsynced it (acks -1, flush.messages=1). The producer is not idempotent.`,
      approach: (setup) => (setup.fsync ? kafkaApproach(setup) : undefined),
      start: (setup, sandbox) => start(installation, setup, sandbox),
    },
    {
      name: KAFKA,
      version,
      promise: `${held} (acks -1). As shipped, it does not fsync first, in any workload. The producer is not idempotent.`,
      approach: kafkaApproach,
      start: (setup, sandbox) => start(installation, { ...setup, fsync: false }, sandbox),
    },
  ];
}

async function start(installation: Installation, setup: Setup, sandbox: Sandbox): Promise<Deployment> {
  const { replicas, partitions, fsync } = setup;
  const addresses = await startNodes(
    installation,
    replicas,
    sandbox,
    fsync && setup.isTransactional ? FLUSH_EVERY_LOG : {},
  );

  await createTopic(addresses, { name: TOPIC, partitions, flushMessages: fsync ? 1 : undefined }, sandbox);

  return {
    ...(await openKafkaTarget(present(addresses[0], 'there is a node'), TOPIC, setup, sandbox)),
    warmUp: (durationMs) => warmUp(addresses, setup, durationMs, sandbox),
  };
}

/**
 * The JVM compiles a method fully after thousands of calls, which would take many minutes of large or fsynced requests.
 * So the same leaders first take small ones on a topic of their own, in rounds as long as the measured load.
 */
async function warmUp(
  addresses: readonly string[],
  { replicas, partitions, fsync, style, isTransactional = false }: Setup,
  durationMs: number,
  sandbox: Sandbox,
): Promise<void> {
  const { topic, connections } = WARM_UP;
  const recordsPerSend = style === 'bulk' ? WARM_UP.recordsPerSendInBulk : 1;
  const flushMessages = fsync ? WARM_UP.requestsPerFsync * recordsPerSend : undefined;

  await createTopic(
    addresses,
    { name: topic, partitions: Math.min(partitions, replicas), flushMessages },
    sandbox,
  );

  const address = present(addresses[0], 'there is a node');
  const target = await openKafkaTarget(
    address,
    topic,
    { style: 'each', connections, isTransactional },
    sandbox,
  );
  const source = new RecordSource(WARM_UP.recordBytes);
  const load = { recordsPerSend, window: connections, durationMs, maxBytes: Infinity };

  for (let round = 0; round < WARM_UP.maxRounds; round += 1) {
    const compilingShare = meterCompiling(sandbox.processIds);

    await runLoad(target, source, load, sandbox.signal);

    if (compilingShare() < WARM_UP.compilingShare) {
      return;
    }
  }
}
