// The package as a program uses it: by name, in a process of its own.

import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test } from 'tap';
import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';

const PROGRAM = `
  import { connect } from 'towpath';
  import { startBroker } from 'towpath/testing';

  const broker = await startBroker();
  const client = await connect({ servers: [broker.address] });

  await client.admin.createTopic({ name: 'orders', partitions: 3 });
  await client.producer().send('orders', { key: 'o-17', value: 'paid' });

  for await (const message of client.read('orders')) {
    console.log(String(message.value));
    void client.close();
  }

  await broker.close();
`;

test('nothing keeps the process alive once the client and the broker are closed', async (t) => {
  const cwd = fileURLToPath(new URL('../../..', import.meta.url));
  const output = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', PROGRAM], {
    cwd,
  });

  t.same(output, { stdout: 'paid\n', stderr: '' });
});

test('a data directory is refused while it is in use, and opens again with its data', async (t) => {
  const dataDir = t.testdir();
  const first = await startBroker({ dataDir });
  const writer = await connect({ servers: [first.address] });

  await writer.admin.createTopic({ name: 'orders' });
  await writer.producer().send('orders', { value: 'paid' });
  await writer.close();
  await t.rejects(startBroker({ dataDir }), { reason: 'CANNOT_START', message: /in use/ });
  await first.close();

  const second = await startBroker({ dataDir });
  const reader = await connect({ servers: [second.address] });

  t.match(await reader.admin.describeTopic('orders'), { partitions: [{ startOffset: 0, endOffset: 1 }] });
  await reader.close();
  await second.close();
});
