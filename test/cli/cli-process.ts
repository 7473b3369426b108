// Runs the compiled command line as a user would.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Condition } from '../../src/base/wait.js';
import { BIN } from '../e2e/outside-programs.js';

/** Nothing can be under a file, so a command neither reads the user's own profiles nor leaves any. */
const NO_PROFILES = `${BIN}/none`;
const PATIENCE_MS = 60_000;

/** Starts a command, which is killed when the test ends if it is still running. */
export function start(t, args, variables = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('TOWPATH_'));
  const child = spawn(process.execPath, [BIN, ...args], {
    env: { ...Object.fromEntries(inherited), TOWPATH_CONFIG_DIR: NO_PROFILES, ...variables },
  });
  const chunks = { stdout: [], stderr: [] };
  const changed = new Condition();
  const text = (name) => Buffer.concat(chunks[name]).toString();
  let hasEnded = false;

  for (const name of ['stdout', 'stderr']) {
    child[name].on('data', (chunk) => {
      chunks[name].push(chunk);
      changed.notify();
    });
  }

  // A command that fails does not read the rest of its input.
  child.stdin.on('error', () => {});
  t.teardown(() => void child.kill('SIGKILL'));

  const ended = once(child, 'close').then(([code]) => {
    hasEnded = true;
    changed.notify();

    return { code, stdout: text('stdout'), stderr: text('stderr'), bytes: Buffer.concat(chunks.stdout) };
  });

  async function printed(name, pattern) {
    await changed.until(() => hasEnded || pattern.test(text(name)), AbortSignal.timeout(PATIENCE_MS));

    const match = pattern.exec(text(name));

    if (match === null) {
      throw new Error(`The command ended without printing ${pattern}: ${text('stderr')}`);
    }

    return match[0];
  }

  return { child, ended, printed };
}

/** Runs a command to its end. A command line that is one string is split at its spaces. */
export function run(t, commandLine, { input = '', variables = {} } = {}) {
  const { child, ended } = start(
    t,
    Array.isArray(commandLine) ? commandLine : commandLine.split(' '),
    variables,
  );

  child.stdin.end(input);

  return ended;
}

/** `run` for the commands of one cluster. */
export function clientOf(t, address, token?) {
  const variables = { TOWPATH_SERVER: address, TOWPATH_TOKEN: token };

  return (commandLine, input) => run(t, commandLine, { input, variables });
}

/** A temporary folder that holds the files, given by name. */
export function folderWith(t, files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'towpath-cli-'));

  t.teardown(() => rmSync(folder, { recursive: true }));
  Object.entries(files).forEach(([name, content]) => writeFileSync(join(folder, name), content));

  return folder;
}

export function jsonLines(text) {
  return text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

/** Asserts on an exit code, and on an error of one or two lines. */
export function failsWith(t, { code, stderr }, expectedCode, pattern) {
  t.match(
    { code, stderr, isShort: /^error: .+\n(.+\n)?$/.test(stderr) },
    { code: expectedCode, stderr: pattern, isShort: true },
    `exits ${expectedCode} with ${pattern}`,
  );
}

/** Holds a port, and hangs up on whoever calls. */
export async function holdPort(t) {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');

  await once(server, 'listening');
  t.teardown(() => void server.close());

  return { server, port: server.address().port, address: `127.0.0.1:${server.address().port}` };
}
