// Builds everything and runs the tests. Arguments narrow the run: `npm test -- raft storage/log`.

import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

function node(args, variables = {}) {
  const env = { TAP_TIMEOUT: '300', ...process.env, ...variables };
  const { status } = spawnSync(process.execPath, args, { stdio: 'inherit', env });

  if (status !== 0) {
    process.exit(status ?? 1);
  }
}

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
node(['scripts/build.js', '--all']);

const filters = process.argv.slice(2);
const files = readdirSync('build/test', { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.test.js'))
  .filter((file) => filters.length === 0 || filters.some((filter) => file.includes(filter)))
  .map((file) => join('build/test', file));

if (files.length === 0) {
  console.error(`No test file matches ${filters.join(' or ')}.`);
  process.exit(2);
}

// Node's default leaves a core free, which on two cores means one file at a time.
const concurrency = `--test-concurrency=${Math.max(availableParallelism() - 1, 2)}`;

// Tests trust only the certificates that they make, and each of their many processes would first parse these.
const variables = { NODE_EXTRA_CA_CERTS: undefined };

// A narrowed run says more about a failure, and a whole one is faster: source maps slow every error that is made.
const flags = filters.length > 0 ? ['--enable-source-maps'] : ['--require', './test/without-async-hooks.cjs'];

node([...flags, '--test', concurrency, '--test-reporter=spec', ...files], variables);
