// What the SDK's tests share: a simulated cluster with one topic, and a way to freeze a node.

import { test } from 'tap';
import { SimCluster } from '../sim/sim-cluster.js';

/** Each story begins with a healthy cluster and an empty topic, `orders`. */
export function storiesOn(nodes: number) {
  return (name, tell) =>
    void test(name, (t) =>
      SimCluster.run({ nodes }, async (cluster, client) => {
        await client.admin.createTopic({ name: 'orders' });
        await cluster.whenHealthy();
        await tell(t, cluster, client);
      }),
    );
}

/** The node falls silent for good, to peers and clients alike, and closes no connection. */
export function freeze(cluster: SimCluster, id: number): void {
  cluster.machine(id).process.clock.kill();
  cluster.isolate(id);
}

/** Lists the requests of one kind that reach any node from now on. */
export function requestsTo(cluster: SimCluster, name: string): { node: number; request }[] {
  const requests = [];

  for (const node of cluster.ids) {
    const { api } = cluster.machine(node).process.node;
    const serve = api[name].bind(api);

    api[name] = (call, request, sink) => {
      requests.push({ node, request });

      return serve(call, request, sink);
    };
  }

  return requests;
}

export async function listed<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list = [];

  for await (const item of items) {
    list.push(item);
  }

  return list;
}

/** What a reader from the start meets now. */
export async function valuesIn(client, topic = 'orders'): Promise<string[]> {
  return (await listed(client.read(topic, { stopAtEnd: true }))).map(({ value }) => String(value));
}

export function recordsOf(values: string[]): { value: string }[] {
  return values.map((value) => ({ value }));
}
