// Towpath through Kafka's protocol: the same nodes and topic as for the SDK, and the client that also drives Kafka.

import { present } from '../../src/base/assert.js';
import { kafkaApproach, openKafkaTarget } from '../kafka/client.js';
import { SUBJECT_ON_KAFKA, type System } from '../system.js';
import { packageVersion } from '../versions.js';
import { startSettled, TOPIC } from './towpath-cluster.js';

export const towpathKafkaSystem: System = {
  name: SUBJECT_ON_KAFKA,
  version: packageVersion(),
  promise:
    'a majority of the replicas have written the batch, and fsynced it where the workload says so (acks -1). ' +
    'The producer is not idempotent.',
  approach: kafkaApproach,

  async start(setup, sandbox) {
    const { nodes, countElections } = await startSettled(setup, sandbox);
    const { address } = present(nodes[0], 'there is a node');

    return { ...(await openKafkaTarget(address, TOPIC, setup, sandbox)), countElections };
  },
};
