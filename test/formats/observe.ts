// All that a cluster shows of its stored state through the public API, as JSON. What the passing of time changes is left out.

import type { Client } from '../../src/client/index.js';

const PASSING = new Set(['lagSeconds', 'retentionLeftSeconds', 'obstacle', 'droppedEvents', 'usage']);

export async function listOf<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list: T[] = [];

  for await (const item of items) {
    list.push(item);
  }

  return list;
}

function toJson(found: unknown) {
  const text = JSON.stringify(found, (name, value) => {
    if (PASSING.has(name)) {
      return undefined;
    }

    return value?.type === 'Buffer' ? Buffer.from(value.data).toString('latin1') : value;
  });

  return JSON.parse(text);
}

async function observeTopic(client: Client, name: string) {
  const { partitions, ...settings } = await client.admin.describeTopic(name);
  const logs = partitions.map(async ({ id, startOffset, endOffset }) => ({
    startOffset,
    endOffset,
    messages: await listOf(client.read(name, { partition: id, stopAtEnd: true })),
  }));

  return {
    ...settings,
    logs: await Promise.all(logs),
    scheduled: await listOf(client.admin.listScheduled(name)),
  };
}

async function observeSubscription({ admin }: Client, topic: string, name: string) {
  const { partitions, ...settings } = await admin.describeSubscription(topic, name);

  return {
    ...settings,
    partitions: partitions.map(({ epoch: _epoch, ...progress }) => progress),
    deadLetters: await listOf(admin.listDeadLetters(topic, name)),
  };
}

/** What a backup holds too. */
export async function observeContents(client: Client) {
  const { admin, access } = client;
  const topics = (await admin.listTopics()).map(({ name }) => observeTopic(client, name));
  const subscriptions = (await admin.listSubscriptions()).map(({ topic, name }) =>
    observeSubscription(client, topic, name),
  );

  return toJson({
    topics: await Promise.all(topics),
    subscriptions: await Promise.all(subscriptions),
    groups: await Promise.all((await admin.listGroups()).map(({ name }) => admin.describeGroup(name))),
    applications: await access.listApplications(),
    quotas: await access.listQuotas(),
    users: await access.listUsers(),
    roles: await access.listRoles(),
    grants: await access.listGrants(),
  });
}

/** What only the data directory holds. */
export async function observeHistory({ admin, access }: Client, roots: readonly string[]) {
  const { clusterId, nodes } = await admin.describeCluster();

  return toJson({
    clusterId,
    nodeIds: nodes.map(({ id }) => id),
    traces: await Promise.all(roots.map((root) => admin.traceMessage(root, { key: 'o-3' }))),
    failures: await Promise.all(
      roots.map((root) => admin.listAttempts(root, 'billing', { failedOnly: true })),
    ),
    audit: (await access.listAuditEntries({ limit: 20 })).entries,
  });
}

/** How many messages the charts show as appended in the last hour. */
export async function observeFigures(httpAddress: string, token: string): Promise<number> {
  const response = await fetch(`http://${httpAddress}/towpath.v1.AdminService/GetMetricHistory`, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: '{}',
  });
  const { points, stepMs } = await response.json();

  return Math.round(points.reduce((sum, point) => sum + (point.messagesInPerSecond * stepMs) / 1000, 0));
}
