// The installed package under each way of loading it: Node, TypeScript's kinds of module, Jest and Vitest.

import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, run } from '../e2e/outside-programs.js';
import { startRelay } from '../host/receivers.js';

/** Release 5 is the last that resolves `module: commonjs` without `exports`, as most such projects still do. */
export const OLD_TYPESCRIPT = 'typescript@5.9';

const IMPORTS = `
  import { connect, TowpathError } from 'towpath';
  import { startBroker } from 'towpath/testing';
`;

const REQUIRES = `
  const { connect, TowpathError } = require('towpath');
  const { startBroker } = require('towpath/testing');
`;

const PROGRAM = `${IMPORTS}
  async function main() {
    const broker = await startBroker();
    const client = await connect({ servers: [broker.address] });

    await client.admin.createTopic({ name: 'orders' });
    await client.producer().send('orders', { value: 'paid' });
    await client.subscribe('orders', 'invoices').run({
      stopAtEnd: true,
      eachMessage: (message) => console.log(String(message.value)),
    });
    await broker.clock.advance(-1).catch((error: unknown) => console.log(error instanceof TowpathError));
    await client.close();
    await broker.close();

    // @ts-expect-error The types are real ones, and not "any".
    const port: number = broker.address;
  }

  void main();
`;

/** It reaches what is loaded late, or by a path: the codecs, the masking thread, the senders of posts and mail, and the console. */
const TEST = `
  test('a broker runs in the test', async () => {
    const broker = await startBroker({ smtpUrl: process.env.RELAY });
    const client = await connect({ servers: [broker.address] });
    const compressions = ['gzip', 'snappy', 'lz4', 'zstd'];
    const value = JSON.stringify({ pan: '4111', note: 'a'.repeat(200_000) });
    const url = 'http://' + broker.httpAddress + '/v1/topics/copies/messages';
    const copies = [];

    await client.admin.createTopic({ name: 'orders', sensitiveFields: ['pan'] });
    await client.admin.createTopic({ name: 'copies' });
    await client.admin.createSubscription({ topic: 'orders', name: 'hook', url });
    await client.admin.createSubscription({ topic: 'orders', name: 'mail', mail: 'a@example.com', format: 'xml', paused: true });

    for (const compression of compressions) {
      await client.producer({ compression }).send('orders', { value: Buffer.from(value), timestamp: new Date() });
    }

    for await (const message of client.read('copies')) {
      if (copies.push(JSON.parse(message.value).pan) === compressions.length) {
        break;
      }
    }

    expect(copies).toEqual(['***', '***', '***', '***']);
    expect(await client.admin.testSubscription('orders', 'mail')).toMatchObject({ delivered: true });
    expect((await fetch('http://' + broker.httpAddress + '/')).status).toBe(200);
    await expect(client.admin.describeTopic('none')).rejects.toBeInstanceOf(TowpathError);
    await expect(broker.clock.advance(-1)).rejects.toBeInstanceOf(TowpathError);
    await client.close();
    await broker.close();
  }, 60_000);
`;

const BOTH_WAYS = `
  import('towpath').then(({ TowpathError }) => console.log(TowpathError === require('towpath').TowpathError));
`;

/** Prints the folders of ours, and the packages, that V8 has compiled. A bundle names its modules in comments. */
const listLoaded = (load: string) => `
  ${load}.then(() => {
    const session = new (require('node:inspector').Session)();
    const loaded = new Set();

    session.connect();
    session.on('Debugger.scriptParsed', ({ params: { url } }) => {
      const [, path] = /.*node_modules\\/(.*)/.exec(url) ?? [];
      const text = path?.startsWith('towpath/dist/commonjs/') ? fs.readFileSync('node_modules/' + path, 'utf8') : '';
      const paths = text ? [...text.matchAll(/^\\/\\/ (dist\\/.*)/gm)].map(([, own]) => 'towpath/' + own) : [path];

      paths.filter(Boolean).forEach((each) => loaded.add(/^(towpath\\/dist\\/|@[^/]+\\/)?[^/]+/.exec(each)[0]));
    });
    session.post('Debugger.enable', () => console.log([...loaded].sort().join(' ')));
  });
`;

const SDK_FOLDERS = ['base', 'client', 'gen', 'protocol', 'record', 'settings'].map(
  (name) => `towpath/dist/${name}`,
);
const SDK_PACKAGES = /^(@bufbuild\/protobuf|@grpc\/.*|@js-sdsl\/.*)$/;

/** `cwd` has the package installed, with `OLD_TYPESCRIPT`. */
export async function testLoaders(t, cwd: string): Promise<void> {
  const variables = { RELAY: (await startRelay(t, { disabledCommands: ['STARTTLS'] })).url };
  const node = (args: string[], folder = cwd) => run(process.execPath, args, { cwd: folder, variables });

  function project(name: string, type: string, files: Record<string, string>): string {
    const folder = join(cwd, name);

    mkdirSync(folder);
    Object.entries({ ...files, 'package.json': JSON.stringify({ type }) }).forEach(([file, text]) =>
      writeFileSync(join(folder, file), text),
    );

    return folder;
  }

  for (const [module, type, compilerRoot] of [
    ['commonjs', 'commonjs', cwd],
    ['node16', 'commonjs', ROOT],
    ['nodenext', 'module', ROOT],
  ]) {
    await t.test(`a strict program compiles and runs with module: ${module}`, async (t) => {
      const compilerOptions = {
        strict: true,
        module,
        target: 'es2022',
        lib: ['es2022'],
        skipLibCheck: false,
      };
      const folder = project(module, type, {
        'program.ts': PROGRAM,
        'tsconfig.json': JSON.stringify({ compilerOptions, files: ['program.ts'] }),
      });
      const compiled = await node([join(compilerRoot, 'node_modules/typescript/bin/tsc')], folder);

      t.hasStrict(compiled, { code: 0, stdout: '' });
      t.hasStrict(await node(['program.js'], folder), { code: 0, stdout: 'paid\ntrue\n' });
    });
  }

  await t.test('Jest requires it, with no configuration', async (t) => {
    const folder = project('jest', 'commonjs', { 'orders.test.js': REQUIRES + TEST });
    const { code, stderr } = await node([join(ROOT, 'node_modules/jest/bin/jest.js'), '--no-cache'], folder);

    t.match({ code, stderr }, { code: 0, stderr: /Tests: +1 passed/ });
    t.notMatch(stderr, /did not exit|torn down/);
  });

  await t.test('Vitest imports it, with no configuration', async (t) => {
    const folder = project('vitest', 'module', { 'orders.test.js': IMPORTS + TEST });
    const args = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', '--globals', '--no-color'];

    t.match(await node(args, folder), { code: 0, stdout: /Tests +1 passed/ });
  });

  await t.test('a process that both imports and requires it has one copy', async (t) => {
    t.hasStrict(await node(['--eval', BOTH_WAYS]), { code: 0, stdout: 'true\n' });
  });

  await t.test('the SDK loads none of the server, as modules or as CommonJS', async (t) => {
    for (const args of [
      ['--eval', listLoaded("import('towpath')")],
      ['--no-experimental-require-module', '--eval', listLoaded("Promise.resolve(require('towpath'))")],
    ]) {
      const loaded = (await node(args)).stdout.trim().split(' ');

      t.strictSame(
        loaded.filter((name) => !SDK_PACKAGES.test(name)),
        SDK_FOLDERS,
      );
    }
  });
}
