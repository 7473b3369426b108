import { join } from 'node:path';
import { test } from 'tap';
import { brokerWith } from './broker.js';
import { folderWith, run } from './cli-process.js';

test('a backup is made, verified, and restored into another broker', async (t) => {
  const source = await brokerWith(t, { name: 'orders' });
  const target = await brokerWith(t);
  const directory = join(folderWith(t), 'monday');

  await source.client.admin.createSubscription({ topic: 'orders', name: 'billing' });
  await source.client.producer().sendBatch('orders', [{ value: 'placed' }, { value: 'paid' }]);

  t.match(await source.towpath(['backup', 'create', directory]), { code: 0 });
  t.match(await run(t, ['backup', 'verify', directory]), { code: 0, stderr: /The backup is whole/ });
  t.match(await target.towpath(['backup', 'restore', directory]), { code: 0, stderr: /Restored 1 topic/ });

  t.strictSame(await target.storedValues('orders'), ['placed', 'paid']);
  t.equal((await target.client.admin.describeSubscription('orders', 'billing')).lag, 2);
});
