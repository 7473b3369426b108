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

const TYPED_PROGRAM = `
  import { z } from 'zod';
  import { connect } from './types/client/index.js';
  import type { DeliveredMessage, Producer, ReadOptions, RunOptions, StandardSchema } from './types/client/index.js';
  import { startBroker } from './types/testing/index.js';

  type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
  declare function typeOf<Actual>(value: Actual): { is<Expected>(same: Same<Actual, Expected>): void };

  const schema = z.object({ id: z.string(), placed: z.string().transform((text) => new Date(text)) });
  type Order = { id: string; placed: Date };
  const value = { id: 'o-17', placed: '2025-06-30' };

  await using broker = await startBroker();
  await using client = await connect({ servers: [broker.address] });
  await using typed = client.producer({ schema });
  await using reader = client.read('orders', { schema, from: { 0: 42, 1: 'end' } });
  await using subscriber = client.subscribe('orders', 'billing', { schema, create: { retry: 'none' } });
  const plain: Producer = client.producer();

  typeOf((await typed.send('orders', { value })).offset).is<number>(true);
  await typed.sendBatch('orders', [{ value, deliverAt: new Date() }]);
  await typed.send('counts', { value: 7 }, { schema: z.number() });
  await typed.send('orders', { key: 'o-17' }, { schema: schema.optional() });
  await typed.transaction((tx) => tx.send('orders', { value }));
  await plain.send('orders', { value }, { schema });
  await plain.transaction((tx) => tx.sendBatch('orders', [{ value }], { schema }));

  // @ts-expect-error A field is missing.
  await typed.send('orders', { value: { id: 'o-17' } });
  // @ts-expect-error The value is missing.
  await typed.send('orders', { key: 'o-17' });
  // @ts-expect-error A send takes what the schema accepts, and not what it returns.
  await plain.send('orders', { value: { id: 'o-17', placed: new Date() } }, { schema });
  // @ts-expect-error An object takes a schema.
  await plain.send('orders', { value });
  // @ts-expect-error So it does in a transaction.
  await plain.transaction((tx) => tx.send('orders', { value }));
  // @ts-expect-error A type is no check.
  client.read<Order>('orders');

  for await (const { value } of reader) typeOf(value).is<Order>(true);
  for await (const { messages } of reader.batches()) typeOf(messages[0]!.value).is<Order>(true);
  for await (const { value } of subscriber) typeOf(value).is<Order>(true);
  for await (const { messages } of subscriber.batches()) typeOf(messages[0]!.value).is<Order>(true);

  await subscriber.run({ eachMessage: ({ value }) => typeOf(value).is<Order>(true) });
  await client.subscribe('orders', 'billing').run({
    eachBatch: ({ messages }) => typeOf(messages[0]!.value).is<Order>(true),
    schema,
  });

  declare const handMade: StandardSchema<string, number>;
  declare const readOptions: ReadOptions;
  declare const runOptions: RunOptions;
  declare const eachMessage: (message: DeliveredMessage) => void;

  for await (const { value } of client.read('counts', { schema: handMade })) typeOf(value).is<number>(true);
  for await (const { value } of client.read('orders', readOptions)) typeOf(value).is<Buffer | undefined>(true);

  for await (const message of client.subscribe('orders', 'billing', { concurrency: 2 })) {
    const { value, ack, header } = message;

    typeOf(value).is<Buffer | undefined>(true);
    typeOf(header('source')).is<string | undefined>(true);
    typeOf({ ...message }.id).is<string>(true);
    await plain.send('copies', message);
    await ack();
  }

  await client.subscribe('orders', 'billing').run(runOptions);
  await client.subscribe('orders', 'billing').run({ eachMessage });
`;

function compile(...flags: string[]) {
  const compiler = join(ROOT, 'node_modules/typescript/bin/tsc');

  return spawnSync(process.execPath, [compiler, ...flags], { cwd: ROOT, encoding: 'utf8' });
}

test('the declarations take undefined, infer values from a schema, bring the types of Node, and leave the insides out', async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'towpath-types-'));
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    module: 'nodenext',
    lib: ['es2022'],
    noEmit: true,
    types: [],
    paths: { zod: [join(ROOT, 'node_modules/zod/index.d.ts')] },
    typeRoots: [join(ROOT, 'node_modules/@types')],
  };

  t.teardown(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, 'package.json'), JSON.stringify({ type: 'module' }));
  await writeFile(
    join(folder, 'tsconfig.json'),
    JSON.stringify({ compilerOptions, files: ['user.ts', 'typed.ts'] }),
  );
  await writeFile(join(folder, 'user.ts'), PROGRAM);
  await writeFile(join(folder, 'typed.ts'), TYPED_PROGRAM);
  compile('--emitDeclarationOnly', '--outDir', join(folder, 'types'));

  const { status, stdout } = compile('--project', folder, '--listFiles');

  t.equal(status, 0);
  t.match(stdout, /client\/producer\/producer\.d\.ts/);
  t.same(
    stdout.split('\n').filter((line) => /error TS|types\/gen\/|client\/router|opentelemetry/.test(line)),
    [],
  );
});
