// Runs programs that npm does not install. `.ci/run` installs them all.

import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

/** The tests run from a build folder at the top of the repository. */
export const ROOT = fileURLToPath(new URL('../../../', import.meta.url));

/** The `towpath` command as it is shipped. */
export const BIN = join(ROOT, 'dist/cli/bin.cjs');

const PATIENCE_MS = 120_000;

/** A proxy that is set for this machine must not get the calls to a test's own servers. */
const VARIABLES = {
  ...process.env,
  PATH: [join(ROOT, '.tools', 'bin'), process.env.PATH].join(delimiter),
  no_proxy: '127.0.0.1',
  no_grpc_proxy: '127.0.0.1',
};

/** Options for a test that can run only if a shell command succeeds. With CI set, it runs and so fails. */
export function needs(what, probe) {
  const isThere = spawnSync('bash', ['-c', probe], { env: VARIABLES, stdio: 'ignore' }).status === 0;

  return { skip: isThere || process.env.CI ? false : `needs ${what}; see .ci/run` };
}

export async function run(program, args, { cwd = ROOT, variables = {} } = {}) {
  const child = spawn(program, args, {
    cwd,
    env: { ...VARIABLES, ...variables },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: PATIENCE_MS,
  });
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);

  return { code, stdout, stderr };
}

/** The output of a program that must succeed. */
export async function outputOf(program, args, options = {}) {
  const { code, stdout, stderr } = await run(program, args, options);

  if (code !== 0) {
    throw new Error(`${program} exited with ${code}: ${stderr}`);
  }

  return stdout;
}
