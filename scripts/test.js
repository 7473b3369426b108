// Builds everything and runs the tests: with `--long` those in `*.long.test.ts`, and otherwise all the others.
// Further arguments narrow the run: `npm test -- raft storage/log`.

import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { posix, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

/** These start first, so that a run does not end with one core waiting for the other. */
const SLOWEST_FOLDERS = ['chaos', 'sim', 'console', 'cli', 'e2e', 'upgrade', 'deploy', 'bench', 'broker'];

function node(args, variables = {}) {
  const env = { TAP_TIMEOUT: '600', ...process.env, ...variables };
  const { status } = spawnSync(process.execPath, args, { stdio: 'inherit', env });

  if (status !== 0) {
    process.exit(status ?? 1);
  }
}

function rankOf(file) {
  const rank = SLOWEST_FOLDERS.indexOf(posix.dirname(file));

  return rank === -1 ? SLOWEST_FOLDERS.length : rank;
}

/** Writes a module for each process, which imports its test files. They are numbered, as Node starts them by name. */
function writeEntries(files, processOf) {
  const imports = new Map();

  for (const file of files.toSorted((one, other) => rankOf(one) - rankOf(other))) {
    const name = processOf(file);

    imports.set(name, `${imports.get(name) ?? ''}import '../test/${file}';\n`);
  }

  mkdirSync('build/entries');

  return [...imports].map(([name, text], position) => {
    const entry = `build/entries/${String(position).padStart(3, '0')}-${name.replaceAll('/', '-')}.js`;

    writeFileSync(entry, text);

    return entry;
  });
}

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
node(['scripts/build.js', '--all']);

const isLong = process.argv.includes('--long');
const filters = process.argv.slice(2).filter((argument) => argument !== '--long');
const isNarrowed = filters.length > 0;
const files = readdirSync('build/test', { recursive: true, encoding: 'utf8' })
  .map((file) => file.replaceAll(sep, '/'))
  .filter((file) => file.endsWith('.test.js') && file.endsWith('.long.test.js') === isLong)
  .filter((file) => !isNarrowed || filters.some((filter) => file.includes(filter)));

if (files.length === 0) {
  const [kind, otherCommand] = isLong ? ['long', 'npm test'] : ['quick', 'npm run test:long'];

  console.error(`No ${kind} test file matches ${filters.join(' or ')}. "${otherCommand}" runs the others.`);
  process.exit(2);
}

// Most quick files take less time to run than to load and warm up, so those of a folder share a process.
const entries = writeEntries(files, (file) => (isLong ? file.replace(/\.js$/, '') : posix.dirname(file)));

// Node's default leaves a core free, which on two cores means one process at a time.
const concurrency = `--test-concurrency=${Math.max(availableParallelism() - 1, isLong ? 2 : 3)}`;

// Tests trust only the certificates that they make, and each of their many processes would first parse these.
const variables = { NODE_EXTRA_CA_CERTS: undefined };

// A narrowed run says more about a failure, and a whole one is faster: source maps slow every error that is made.
const flags = isNarrowed ? ['--enable-source-maps'] : ['--require', './test/without-async-hooks.cjs'];

node([...flags, '--test', concurrency, '--test-reporter=spec', ...entries], variables);
