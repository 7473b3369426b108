// What the stories of damaged and changing clusters share.

import { numbers } from '../sim/sim-cluster.js';

export const VALUES = numbers(60);

/** Makes a topic of several segments that every replica has. */
export async function fill(cluster, client, settings = {}) {
  const producer = client.producer();

  await client.admin.createTopic({ name: 'orders', segmentBytes: 1024, ...settings });

  for (const value of VALUES) {
    await producer.send('orders', { value });
  }

  await cluster.whenHealthy();
  await cluster.sleep(500);
  await cluster.whenDrained();

  return producer;
}

export async function grow(cluster, ...ids) {
  for (const id of ids) {
    await cluster.join(id);
    await cluster.machine(id).process.node.joined;
  }

  await cluster.whenHealthy();
}

export async function replicasOf(client, topic = 'orders') {
  return (await client.admin.describeTopic(topic)).partitions[0].replicas;
}

export async function problemKinds(client) {
  return [...new Set<string>((await client.admin.describeCluster()).problems.map(({ kind }) => kind))].sort();
}

/** One node's own replica of the first topic's first partition. */
export function groupOn(cluster, id) {
  return cluster.machine(id).process.node.foundations.host.all.find((group) => group.id === 65_536);
}
