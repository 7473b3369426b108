// The SDK's type declarations, as a strict user's compiler meets them.

import { spawnSync } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { test } from 'tap';

/** The tests run from a build folder beside `src/`. */
const ROOT = fileURLToPath(new URL('../../../', import.meta.url));

const PROGRAM = `
  import { connect } from './types/client/index.js';
  import type { HeaderInput, ListPrincipalsOptions, RotateSecretOptions, UserSettings } from './types/client/index.js';
  import type { RecordInput, SendResult } from './types/client/index.js';

  declare const text: string | undefined;
  declare const count: number | undefined;
  declare const signal: AbortSignal | undefined;

  const client = await connect({ timeoutMs: count, signal });
  const topic = await client.admin.createTopic({ name: 'orders', partitions: count, description: text });
  const replicas: number = topic.replicas;

  await client.producer({ timeoutMs: count }).send('orders', { key: text }, { partition: count, signal });

  declare const record: RecordInput;

  const producer = client.producer({ transactionalId: text });
  const results: SendResult[] = [
    await producer.send('orders', record),
    await producer.send('orders', JSON.parse('{}')),
    await producer.send('orders', { value: 'paid', idempotencyKey: text }),
    await producer.transaction((tx) => tx.send('orders', record)),
    ...(await producer.sendBatch('orders', [record])),
    ...(await producer.sendBatch('orders', [])),
  ];
  const offsets: number[] = results.map(({ offset }) => offset);

  // @ts-expect-error A scheduled message has no offset.
  offsets.push((await producer.send('orders', { value: 'late', deliverAt: new Date() })).offset);

  // @ts-expect-error Nor has one that may be scheduled.
  offsets.push(...(await producer.sendBatch('orders', [{ deliverAt: count }])).map(({ offset }) => offset));

  for await (const message of client.read('orders', { from: count, onOpen: undefined })) {
    // @ts-expect-error It is read-only.
    message.value = Buffer.alloc(replicas);
  }
`;

function compile(...flags: string[]) {
  const compiler = join(ROOT, 'node_modules/typescript/bin/tsc');

  return spawnSync(process.execPath, [compiler, ...flags], { cwd: ROOT, encoding: 'utf8' });
}

test('the declarations take undefined, bring the types of Node, and leave the insides out', async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'towpath-types-'));
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    module: 'nodenext',
    lib: ['es2022'],
    noEmit: true,
    types: [],
    typeRoots: [join(ROOT, 'node_modules/@types')],
  };

  t.teardown(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, 'package.json'), JSON.stringify({ type: 'module' }));
  await writeFile(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['user.ts'] }));
  await writeFile(join(folder, 'user.ts'), PROGRAM);
  compile('--emitDeclarationOnly', '--outDir', join(folder, 'types'));

  const { status, stdout } = compile('--project', folder, '--listFiles');

  t.equal(status, 0);
  t.match(stdout, /client\/producer\/producer\.d\.ts/);
  t.same(
    stdout.split('\n').filter((line) => /error TS|types\/gen\/|client\/router/.test(line)),
    [],
  );
});
