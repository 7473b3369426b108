// What the stories of Kafka's clients share. They are about partition 0 of "orders" unless they say otherwise.

import { leaderOf } from '../sim/sim-cluster.js';
import { batchOf, recordsIn } from './batches.js';
import { KafkaConnection, nameOfCode } from './connection.js';

export function partitionOf({ topics }) {
  const [answer] = topics[0].partitions;

  return { ...answer, error: nameOfCode(answer.errorCode) };
}

export class Kafka extends KafkaConnection {
  async signIn(token: string) {
    await this.call('SaslHandshake', { mechanism: 'PLAIN' });

    return this.call('SaslAuthenticate', { authBytes: Buffer.from(`\0${token.replace(':', '\0')}`) });
  }

  async ask(name: string, partition: object, { topic = 'orders', version, ...request } = {}) {
    const topics = [{ name: topic, partitions: [{ index: 0, ...partition }] }];

    return partitionOf(await this.call(name, { ...request, topics }, { version }));
  }

  /** Takes a batch, or the records and the options for one. */
  produce(given, { acks = -1, topic, version, ...options } = {}) {
    return this.ask(
      'Produce',
      { records: Buffer.isBuffer(given) ? given : batchOf(given, options) },
      { acks, topic, version },
    );
  }

  async fetch(fetchOffset = 0, { partition = {}, ...request } = {}) {
    const limits = { version: 12, minBytes: 1, maxBytes: 2 ** 24, ...request };
    const answer = await this.ask('Fetch', { fetchOffset, maxBytes: 2 ** 20, ...partition }, limits);

    return { ...answer, values: recordsIn(answer.records).map(({ value }) => value) };
  }

  offsetAt(timestamp: number) {
    return this.ask('ListOffsets', { timestamp });
  }
}

/** Once there is one that serves. */
export async function atLeader(cluster, client, token?: string, topic = 'orders'): Promise<Kafka> {
  let kafka: Kafka;

  await cluster.until(async () => {
    const leader = await leaderOf(client, topic).catch(() => null);

    kafka = leader && cluster.machine(leader).process && new Kafka(cluster, leader);

    const group =
      kafka &&
      cluster
        .machine(leader)
        .process.node.parts.replicas.all()
        .find((each) => each.topic().name === topic)?.group;

    return group?.decidingTerm !== undefined;
  });

  if (token !== undefined) {
    await kafka.signIn(token);
  }

  return kafka;
}

export async function withOrders(cluster, client, settings = {}): Promise<Kafka> {
  await client.admin.createTopic({ name: 'orders', ...settings });
  await cluster.whenHealthy();

  return atLeader(cluster, client, cluster.adminToken);
}

export async function atCoordinator(cluster, name = 'billing', token = cluster.adminToken): Promise<Kafka> {
  let found: Kafka;

  const connect = async (id) => {
    const kafka = new Kafka(cluster, id);

    return token === undefined ? kafka : kafka.signIn(token).then(() => kafka);
  };

  await cluster.until(async () => {
    const any = await connect(cluster.ids.find((id) => cluster.machine(id).process));
    const { nodeId } = await any.call('FindCoordinator', { key: name }, { version: 3 });

    found = nodeId > 0 && cluster.machine(nodeId).process ? await connect(nodeId) : undefined;

    return (
      found && nameOfCode((await found.call('Heartbeat', { groupId: name })).errorCode) !== 'NOT_COORDINATOR'
    );
  });

  return found;
}

/** One consumer, which takes each step of the protocol when it is told to. */
export class Consumer {
  memberId = '';
  generation = -1;

  constructor(
    public kafka: Kafka,
    readonly settings = {},
  ) {}

  get claim() {
    return { groupId: 'billing', memberId: this.memberId, generation: this.generation, ...this.settings };
  }

  async join(request = {}, version?: number) {
    const protocols = [{ name: 'range', metadata: Buffer.from([0xff, 0xfe]) }];
    const usual = {
      sessionTimeoutMs: 10_000,
      rebalanceTimeoutMs: 30_000,
      protocolType: 'consumer',
      protocols,
    };
    const answer = await this.kafka.call('JoinGroup', { ...usual, ...this.claim, ...request }, { version });
    const error = nameOfCode(answer.errorCode);

    this.memberId = answer.memberId;
    this.generation = answer.generation;

    return error === 'MEMBER_ID_REQUIRED' ? this.join(request, version) : { ...answer, error };
  }

  /** The leader gives each member its own id as its assignment. */
  async sync(members = []) {
    const assignments = members.map(({ memberId }) => ({ memberId, assignment: Buffer.from(memberId) }));
    const answer = await this.kafka.call('SyncGroup', { ...this.claim, assignments });

    return answer.errorCode === 0 ? String(answer.assignment) : nameOfCode(answer.errorCode);
  }

  async settle(request?: object) {
    return this.sync((await this.join(request)).members);
  }

  async heartbeat() {
    return nameOfCode((await this.kafka.call('Heartbeat', this.claim)).errorCode);
  }

  async commit(offset: number, partition = {}, topic = 'orders') {
    return (await this.kafka.ask('OffsetCommit', { offset, ...partition }, { ...this.claim, topic })).error;
  }

  async committed(topic = 'orders') {
    const topics = [{ name: topic, partitionIndexes: [0] }];
    const { groups } = await this.kafka.call('OffsetFetch', { groups: [{ ...this.claim, topics }] });

    return groups[0].errorCode === 0 ? partitionOf(groups[0]) : nameOfCode(groups[0].errorCode);
  }
}
