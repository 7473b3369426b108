// Apache Kafka as two systems: with flush.messages=1, and without fsync as it is shipped.

import { present } from '../../src/base/assert.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import { kafkaApproach, openKafkaTarget } from '../kafka/client.js';
import type { Sandbox } from '../sandbox.js';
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

const WARM_UP_TOPIC = 'warm-up';
const WARM_UP_CONNECTIONS = 16;

/** The length of the JVM's own warm-up, as a multiple of the measured time. */
const WARM_UP_DURATIONS = 5;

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
  const { replicas, partitions, fsync, recordBytes } = setup;
  const addresses = await startNodes(installation, replicas, sandbox);
  const address = present(addresses[0], 'there is a node');

  /**
   * The JVM compiles a method fully after thousands of calls, which would take minutes of large or fsynced requests.
   * So the same leaders first take small ones without fsync, on a topic of their own.
   */
  async function warmUp(durationMs: number): Promise<void> {
    const topic = { name: WARM_UP_TOPIC, partitions: Math.min(partitions, replicas), fsync: false };
    const writing = { style: 'each', connections: WARM_UP_CONNECTIONS } as const;
    const load = {
      recordsPerSend: 1,
      window: WARM_UP_CONNECTIONS,
      durationMs: WARM_UP_DURATIONS * durationMs,
      maxBytes: Infinity,
    };

    await createTopic(addresses, topic, sandbox);

    const target = await openKafkaTarget(address, WARM_UP_TOPIC, writing, sandbox);

    await runLoad(target, new RecordSource(recordBytes), load, sandbox.signal);
  }

  await createTopic(addresses, { name: TOPIC, partitions, fsync }, sandbox);

  return { ...(await openKafkaTarget(address, TOPIC, setup, sandbox)), warmUp };
}
