// A simulated cluster with two applications, each of which owns a topic of its name.

import { SimCluster } from '../sim/sim-cluster.js';

export function withTenants(story, options = {}) {
  return SimCluster.run({ adminPassword: 'the admin password', ...options }, async (cluster, admin) => {
    async function addTenant(name) {
      const { token } = await admin.access.createApplication({ name });

      await admin.admin.createTopic({ name, application: name, partitions: 3 });

      return { token, client: await cluster.connect(cluster.ids, { token }) };
    }

    const tenants = { shop: await addTenant('shop'), blog: await addTenant('blog') };

    await cluster.whenHealthy();
    await story({ cluster, admin, ...tenants });
  });
}

/** On the simulator's clock. */
export async function secondsOf(cluster, work) {
  const startMs = cluster.clock.monotonicMs();

  await work();

  return (cluster.clock.monotonicMs() - startMs) / 1000;
}

export function records(count, bytes = 10_000) {
  return Array.from({ length: count }, () => ({ value: Buffer.alloc(bytes) }));
}
