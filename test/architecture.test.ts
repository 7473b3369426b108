// Holds the layering of `src/`: who may import whom, and which folders must stay deterministic.

import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { parsers } from 'prettier/plugins/babel';
import { test } from 'tap';

/** The tests run from a build folder beside `src/`. */
const SOURCE = new URL('../../src/', import.meta.url);

const SHARED = ['base', 'gen', 'env', 'settings'];
const SHARED_WITH_BROWSER = ['base', 'gen', 'settings'];
const CORE = ['raft', 'storage', 'peer', 'replication', 'metadata', 'partition'];
const FEATURES = ['access', 'masking', 'quota', 'subscription', 'push', 'coordinator'];

/** What each folder may import beside itself and the shared ones. Imports of types count. */
const MAY_IMPORT = {
  base: [],
  gen: [],
  env: [],
  settings: [],
  record: [],
  protocol: ['record'],
  raft: [],
  storage: [],
  peer: [],
  replication: ['raft', 'storage', 'peer'],
  metadata: ['replication'],
  partition: ['record', 'storage', 'replication'],
  access: ['record', 'metadata'],
  masking: ['record', 'metadata'],
  quota: ['metadata'],
  subscription: ['record', 'metadata', 'partition', 'access', 'masking', 'quota'],
  push: ['record', 'metadata', 'partition', 'access', 'quota', 'subscription'],
  coordinator: ['metadata', 'partition'],
  broker: ['record', 'protocol', ...CORE, ...FEATURES],
  kafka: ['record', 'storage', 'metadata', 'partition', 'access', 'quota', 'coordinator', 'broker'],
  history: ['broker', 'peer'],
  host: [],
  scratch: ['partition'],
  api: ['broker', 'kafka', 'history', 'record', 'protocol'],
  server: ['record', ...CORE, ...FEATURES, 'broker', 'kafka', 'history', 'host', 'scratch', 'api'],
  testing: ['server'],
  offline: ['record', 'storage', 'replication', 'metadata', 'partition', 'broker', 'host'],
  client: ['record', 'protocol'],
  cli: ['client', 'record', 'protocol', 'kafka', 'server', 'offline'],
  console: [],
};

const DETERMINISTIC = [...CORE, ...FEATURES, 'broker', 'kafka'];

/** What those may import is held to the same rule, except that it may handle a `Date` that it is given. */
const FOUNDATIONS = [...SHARED, 'record', 'protocol'];
const REAL_CLOCK_AND_RANDOM = 'base/system.ts';

/** The only outside modules that deterministic code may use. None reaches a file, socket, clock or entropy. */
const PURE_MODULES = /^(@bufbuild\/protobuf(\/.*)?|node:(buffer|events|path|zlib))$/;

const WHOLE = ['*'];
const PROOFS = { 'node:crypto': ['createHash', 'createHmac', 'hash', 'timingSafeEqual'] };

/** What some may use as well, to write envelopes, compress and check secrets. The rest of `node:crypto` holds entropy. */
const ALSO_PURE_IN = {
  partition: { 'node:crypto': ['createHash'] },
  push: { 'fast-xml-builder': ['default'], 'node:crypto': ['createHash', 'hash'] },
  record: { '@node-rs/crc32': ['crc32c'], snappy: WHOLE, 'lz4-napi': WHOLE, '@bokuweb/zstd-wasm': WHOLE },
  peer: PROOFS,
  access: PROOFS,
};

const IMPURE_GLOBALS = new Set([
  ...[
    'Date.now',
    'Date()',
    'performance',
    'setTimeout',
    'setInterval',
    'setImmediate',
    'AbortSignal.timeout',
  ],
  ...['Math.random', 'crypto', 'fetch', 'WebSocket', 'process', 'console', 'require', 'globalThis', 'global'],
]);

/** Every node of a syntax tree, but for the names of properties, which refer to nothing. */
function nodesOf(node) {
  const children = Object.entries(node)
    .filter(([key]) => node.computed || (key !== 'key' && key !== 'property'))
    .flatMap(([, value]) => value)
    .filter((value) => typeof value?.type === 'string');

  return [node, ...children.flatMap(nodesOf)];
}

/** Covers imports, re-exports, `import()` and import types. A module of ours is named by its path in `src/`. */
function importOf(path, node) {
  const source = node.type === 'TSImportType' ? (node.source ?? node.argument) : node.source;

  if (!source) {
    return [];
  }

  const specifier = source.value ?? '(computed)';
  const isOurs = specifier.startsWith('.');
  const name = isOurs ? posix.join(posix.dirname(path), specifier).replace(/\.js$/, '.ts') : specifier;

  const bindings = node.specifiers?.map(({ type, imported }) =>
    type === 'ImportDefaultSpecifier' ? 'default' : imported?.name,
  );

  return [{ name, isOurs, bindings }];
}

function namesDeclaredBy(node) {
  return node.type === 'ObjectPattern'
    ? node.properties.map(({ value }) => value?.name)
    : [node.local?.name ?? node.id?.name];
}

/** As `name`, `object.property` or, for a call without arguments, `name()`. */
function nameUsedBy(node) {
  if (node.type === 'MemberExpression') {
    return `${node.object.name}.${node.property.name}`;
  }

  return node.arguments?.length === 0 ? `${node.callee.name}()` : node.name;
}

async function moduleOf(path, text) {
  const nodes = nodesOf(await parsers['babel-ts'].parse(text, {}));
  const imports = nodes.flatMap((node) => importOf(path, node));
  const declared = new Set(nodes.flatMap(namesDeclaredBy));

  return { path, imports, globals: new Set(nodes.map(nameUsedBy).filter((name) => !declared.has(name))) };
}

function folderOf(path) {
  return path.split('/')[0];
}

function layeringFaults({ path, imports }) {
  const folder = folderOf(path);

  if (!(folder in MAY_IMPORT)) {
    return [`${path} is in no folder of the table`];
  }

  const shared = folder === 'console' ? SHARED_WITH_BROWSER : SHARED;
  const allowed = [folder, ...shared, ...MAY_IMPORT[folder]];

  return imports
    .filter(({ name, isOurs }) => (isOurs ? !allowed.includes(folderOf(name)) : name === '(computed)'))
    .map(({ name }) => `${path} imports ${name}`);
}

/** One for each import that closes a cycle, as the path around it. */
function cyclesIn(all) {
  const byPath = new Map(all.map((module) => [module.path.replace(/x$/, ''), module]));
  const visited = new Set();

  function cyclesFrom(path, trail) {
    if (trail.includes(path)) {
      return [[...trail.slice(trail.indexOf(path)), path].join(' > ')];
    }

    if (visited.has(path) || !byPath.has(path)) {
      return [];
    }

    visited.add(path);

    return byPath.get(path).imports.flatMap(({ name }) => cyclesFrom(name, [...trail, path]));
  }

  return [...byPath.keys()].flatMap((path) => cyclesFrom(path, []));
}

function isPure(path, { name, isOurs, bindings }) {
  if (isOurs) {
    return name !== REAL_CLOCK_AND_RANDOM;
  }

  const allowed = ALSO_PURE_IN[folderOf(path)]?.[name];

  return (
    PURE_MODULES.test(name) ||
    allowed === WHOLE ||
    (bindings?.length > 0 && bindings.every((one) => allowed?.includes(one)))
  );
}

function determinismFaults({ path, imports, globals }) {
  const isStrict = DETERMINISTIC.includes(folderOf(path));
  const isImpure = (name) => IMPURE_GLOBALS.has(name) || (isStrict && name === 'Date');

  if (!(isStrict || FOUNDATIONS.includes(folderOf(path))) || path === REAL_CLOCK_AND_RANDOM) {
    return [];
  }

  return [
    ...imports.filter((imported) => !isPure(path, imported)).map(({ name }) => `${path} imports ${name}`),
    ...[...globals].filter(isImpure).map((name) => `${path} uses ${name}`),
  ];
}

/** The folders of ours and the packages that a new process loads to import a compiled module. */
function loadedBy(module) {
  const build = new URL('../src/', import.meta.url);

  // The debugger hears of every script, whichever loader brought it in.
  const program = `
    import { Session } from 'node:inspector';

    const session = new Session();
    const urls = [];

    await import(process.argv[1]);
    session.connect();
    session.on('Debugger.scriptParsed', ({ params }) => urls.push(params.url));
    session.post('Debugger.enable');
    console.log(JSON.stringify(urls));
  `;
  const output = execFileSync(process.execPath, [
    '--input-type=module',
    '--eval',
    program,
    new URL(module, build).href,
  ]);
  const urls = JSON.parse(output.toString());
  const ours = urls.filter((url) => url.startsWith(build.href));

  return new Set([
    ...ours.map((url) => folderOf(url.slice(build.href.length))),
    ...urls.flatMap((url) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1] ?? []),
  ]);
}

const modules = await Promise.all(
  readdirSync(SOURCE, { recursive: true, encoding: 'utf8' })
    .filter((path) => /\.[cm]?tsx?$/.test(path))
    .map((path) => moduleOf(path.replaceAll('\\', '/'), readFileSync(new URL(path, SOURCE), 'utf8'))),
);

test('every folder imports only what the table allows', async (t) => {
  const node = modules.find(({ path }) => path === 'broker/node.ts');

  t.ok(node?.imports.length > 0, 'the source was found and read');
  t.ok(
    modules.some(({ path }) => path === 'console/main.tsx'),
    "and so was the console's",
  );
  t.strictSame(modules.flatMap(layeringFaults), []);
});

test('the gate, the write and the read know no protocol', async (t) => {
  const core = modules.filter(({ path }) => /^broker\/(gate\.ts|write\/|read\/)/.test(path));
  const faults = core.flatMap(({ path, imports }) =>
    imports
      .filter(({ name }) => /^(protocol|broker\/rpc)\//.test(name))
      .map(({ name }) => `${path} imports ${name}`),
  );

  t.ok(core.length >= 3, 'they were found');
  t.strictSame(faults, []);
});

test('no file imports itself, directly or through others, even for a type', async (t) => {
  const ring = await Promise.all([
    moduleOf('console/a.tsx', "import type { B } from './b.js';"),
    moduleOf('console/b.ts', "export * from './c.js';"),
    moduleOf('console/c.ts', "import './a.js';"),
  ]);

  t.strictSame(cyclesIn(ring), ['console/a.ts > console/b.ts > console/c.ts > console/a.ts']);
  t.strictSame(cyclesIn(modules), []);
});

test('raft/ to broker/ use no real file, socket, timer, date or randomness', async (t) => {
  t.strictSame(modules.flatMap(determinismFaults), []);
});

test('importing the SDK loads no server code', async (t) => {
  const serverFolders = Object.keys(MAY_IMPORT).filter(
    (folder) => ![...SHARED, 'client', 'record', 'protocol'].includes(folder),
  );
  const serverCode = [...serverFolders, 'level', 'pino', '@grpc/reflection', 'grpc-health-check', 'zod'];
  const sdk = loadedBy('client/index.js');
  const server = loadedBy('testing/index.js');

  t.strictSame(
    serverCode.filter((name) => sdk.has(name)),
    [],
  );
  t.ok(sdk.has('client') && server.has('broker') && server.has('level'), 'what is loaded is seen');
});

test('a node does not load nodemailer before it mails', async (t) => {
  const server = loadedBy('testing/index.js');

  t.notOk(server.has('nodemailer'));
});

test('partition/, push/, peer/ and access/ may hash, and may take nothing else from node:crypto', async (t) => {
  const faultsOf = async (path, text) => determinismFaults(await moduleOf(path, text)).length;

  t.equal(await faultsOf('push/sample.ts', "import { createHash, hash } from 'node:crypto';"), 0);
  t.equal(await faultsOf('push/sample.ts', "import { createHash, randomBytes } from 'node:crypto';"), 1);
  t.equal(await faultsOf('push/sample.ts', "import * as all from 'node:crypto';"), 1);
  t.equal(await faultsOf('push/sample.ts', "import all from 'node:crypto';"), 1);
  t.equal(await faultsOf('push/sample.ts', "await import('node:crypto');"), 1);
  t.equal(await faultsOf('peer/sample.ts', "import { createHmac, timingSafeEqual } from 'node:crypto';"), 0);
  t.equal(await faultsOf('access/sample.ts', "import { hash, randomBytes } from 'node:crypto';"), 1);
  t.equal(await faultsOf('raft/sample.ts', "import { createHash } from 'node:crypto';"), 1);
});

test('the layering check sees every way to import', async (t) => {
  const samples = [
    "import { Log } from '../storage/log.js';",
    "import type { Log } from '../storage/log.js';",
    "import '../storage/log.js';",
    "export * from '../storage/log.js';",
    "export type { Log } from './../base/../storage/log.js';",
    "const load = () => import('../storage/log.js');",
    "let log: import('../storage/log.js').Log;",
  ];
  const found = await Promise.all(samples.map((text) => moduleOf('raft/sample.ts', text)));

  t.strictSame(
    found.flatMap(layeringFaults),
    samples.map(() => 'raft/sample.ts imports storage/log.ts'),
  );
});

test('the determinism check sees real uses, and not words that only look like them', async (t) => {
  const sample = await moduleOf(
    'raft/sample.ts',
    `import { readFile } from 'node:fs/promises';
     import { systemClock } from '../base/system.js';
     import { fetch } from './fetch.js';

     // Not setInterval.
     const label = \`\${new Date()} is not performance\`;

     setTimeout(() => fetch({ crypto: queue.process() }), Math.random());`,
  );

  t.strictSame(
    determinismFaults(sample).map((fault) => fault.split(' ').at(-1)),
    ['node:fs/promises', 'base/system.ts', 'Date()', 'Date', 'setTimeout', 'Math.random'],
  );
});
