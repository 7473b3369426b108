// The journal of a real node that is killed.

import { constants, existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { folderWith, run } from '../cli/cli-process.js';
import { serve } from './node-process.js';

/** The flags with which a process has opened its journal, as Linux shows them. */
function journalFlagsOf(pid) {
  const descriptor = readdirSync(`/proc/${pid}/fd`).find(
    (name) =>
      existsSync(`/proc/${pid}/fd/${name}`) && readlinkSync(`/proc/${pid}/fd/${name}`).includes('/journal/'),
  );

  return parseInt(/flags:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/fdinfo/${descriptor}`, 'utf8'))[1], 8);
}

test('what only the journal has is seen by the offline tools, and is there after the restart', async (t) => {
  const dataDir = join(folderWith(t), 'data');
  const first = await serve(t, dataDir);

  await first.client.admin.createTopic({ name: 'orders' });
  await first.client.producer().send('orders', { value: 'paid-17' });

  if (process.platform === 'linux') {
    t.ok(journalFlagsOf(first.child.pid) & constants.O_DSYNC, 'each write to it is flushed');
  }

  await first.stop('SIGKILL');
  t.notOk(readFileSync(join(dataDir, 'partitions/1-0/0000000000000001.log')).includes('paid-17'));

  const verdict = JSON.parse((await run(t, ['log', 'verify', dataDir, '--json'])).stdout);

  t.match(verdict, { sound: true, logs: { 1: { topic: 'orders', recordCount: 1 } } });

  const second = await serve(t, dataDir);
  const values = [];

  for await (const { value } of second.client.read('orders', { stopAtEnd: true })) {
    values.push(String(value));
  }

  t.strictSame(values, ['paid-17']);
  await second.stop('SIGTERM');
  t.strictSame(readdirSync(join(dataDir, 'journal')), []);
});
