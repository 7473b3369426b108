// How the Helm chart's check judges what a node reports. kubernetes.long.test.ts runs it against real nodes.

import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { test } from 'tap';
import { run } from '../e2e/outside-programs.js';

const ORDERS = { topic: 'orders', partition: 0, message: 'orders/0' };

/** Asks node 2, which has these problems to report. */
async function check(problems: object[], ...question: string[]) {
  const nodes = [1, 2, 3, 4].map((id) => ({ id, up: true }));
  const server = createServer((_, response) => response.end(JSON.stringify({ nodeId: 2, nodes, problems })));

  await once(server.listen(0, '127.0.0.1'), 'listening');

  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  return run(process.execPath, ['deploy/cluster-check.js', url, '', ...question]).finally(() =>
    server.close(),
  );
}

test('a node has not caught up while it has no quorum, or trails a leader', async (t) => {
  t.match(await check([{ kind: 'NO_LEADER' }], 'caught-up'), { code: 1, stdout: 'not part of a quorum' });

  for (const kind of ['REPLICA_BEHIND', 'REPLICA_SUSPECT']) {
    t.match(await check([{ kind, node: 2, ...ORDERS }], 'caught-up'), { code: 1, stdout: 'orders/0' });
  }
});

test("it does not wait for another node's replicas, for free space, or for a partition that is offline", async (t) => {
  const problems = [
    { kind: 'REPLICA_BEHIND', node: 3, ...ORDERS, partition: 1 },
    { kind: 'DISK_FULL', node: 2 },
    { kind: 'NO_LEADER', ...ORDERS },
    { kind: 'REPLICA_SUSPECT', node: 2, ...ORDERS },
  ];

  t.match(await check(problems, 'caught-up'), { code: 0 });
});

test('a cluster fits a count that no id is above', async (t) => {
  t.match(await check([], 'fits', '4'), { code: 0 });
  t.match(await check([], 'fits', '2'), {
    code: 1,
    stdout: '"towpath node remove 3" and "towpath node remove 4"',
  });
});
