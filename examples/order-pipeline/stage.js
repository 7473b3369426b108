// Runs the example's programs in a temporary folder, with `towpath` on their PATH, and leaves nothing behind.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const PATIENCE_MS = 60_000;
const POLL_MS = 100;

export const PACKAGE = fileURLToPath(new URL('.', import.meta.resolve('towpath/package.json')));

const folder = mkdtempSync(join(tmpdir(), 'towpath-orders-'));
const children = [];

process.chdir(folder);
mkdirSync('bin');
symlinkSync(join(PACKAGE, 'dist/cli/bin.cjs'), 'bin/towpath');

// The user's own settings and profiles are for some other cluster.
const inherited = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('TOWPATH_'))),
  PATH: [join(folder, 'bin'), process.env.PATH].join(delimiter),
  TOWPATH_CONFIG_DIR: folder,
  no_grpc_proxy: '127.0.0.1',
};

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.once(signal, () => process.exit(128 + constants.signals[signal]));
}

process.once('exit', () => {
  children.forEach((child) => child.kill('SIGKILL'));
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});

export function say(speaker, line) {
  console.log(`  ${speaker.padEnd(10)} ${line}`.trimEnd());
}

/** Shows what the program prints under the speaker's name. `ended` rejects if it fails. */
export function start(speaker, [program, ...args], variables = {}) {
  const child = spawn(program, args, {
    env: { ...inherited, ...variables },
    stdio: ['ignore', 'pipe', 'pipe'],
  });

  children.push(child);

  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on('line', (line) => say(speaker, line));
  }

  const ended = once(child, 'close').then(([code, signal]) => {
    if (code !== 0 && !(child.killed && signal === 'SIGKILL')) {
      throw new Error(`${speaker}: ${program} ended with ${signal ?? code}.`);
    }
  });

  return {
    ended,
    stop(signal = 'SIGTERM') {
      child.kill(signal);

      return ended;
    },
  };
}

export function run(speaker, command, variables) {
  return start(speaker, command, variables).ended;
}

export async function until(what, isSo) {
  const deadline = AbortSignal.timeout(PATIENCE_MS);

  while (!(await isSo())) {
    if (deadline.aborted) {
      throw new Error(`Gave up waiting until ${what}.`);
    }

    await sleep(POLL_MS);
  }
}
