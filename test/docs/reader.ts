// A reader at two shells: one runs a node or a cluster, and the other runs commands and programs.
//
// What is typed differs from the page in these ways alone:
// - The default ports become free ones, and are changed back in what is printed.
// - `npm start` leaves out its build, and `npx towpath` is the package's bin, since both would build `dist/` again
//   under the other tests.
// - `PID` is the process id of node 1.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DEFAULT_ADDRESS } from '../../src/base/address.js';
import { SETTINGS, variableOf } from '../../src/server/config/settings.js';
import { ROOT, run } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { sourceOf } from './markdown.js';

const MANIFEST = sourceOf('package.json');
const { bin, scripts } = JSON.parse(MANIFEST);

const ADDRESS = /127\.0\.0\.1:\d+/g;
const LISTENERS = ['listen', 'httpListen', 'peerListen'] as const;

/** None of this machine's own settings may send a command to another cluster. */
const UNSET = Object.fromEntries(
  Object.keys(process.env)
    .filter((name) => name.startsWith('TOWPATH_'))
    .map((name) => [name, undefined]),
);

export class Reader {
  /** Stands for the clone, so that nothing is written to the real one. */
  private readonly folder = mkdtempSync(join(tmpdir(), 'towpath-docs-'));
  private readonly variables = { ...UNSET, XDG_CONFIG_HOME: this.folder };

  /** The real address for each of the page's. */
  private addresses = new Map<string, string>();
  private firstPid = '';
  private interrupt = async () => {};

  constructor() {
    writeFileSync(join(this.folder, 'package.json'), MANIFEST);
    symlinkSync(join(ROOT, 'dist'), join(this.folder, 'dist'));
  }

  async npmStart() {
    const command = scripts.start.replace('node scripts/build.js && ', '');
    const variables = Object.fromEntries(LISTENERS.map((name) => [variableOf(name), '127.0.0.1:0']));
    const log = await this.serve(command, variables, /"Listening".*\n/);
    const { address, httpAddress, peerAddress } = JSON.parse(/^.*"Listening".*$/m.exec(log)[0]);
    const real = [address, httpAddress, peerAddress];

    this.addresses = new Map(LISTENERS.map((name, order) => [SETTINGS[name].default, real[order]]));
  }

  /** Resolves with what it prints. */
  async towpathDev() {
    const output = await this.serve(`${bin.towpath} dev --port 0`, {}, /^127\.0\.0\.1:\S+\n/m);
    const rows = output.match(/^\d .*$/gm).map((row) => row.trim().split(/ +/));

    this.firstPid = rows[0].at(-1);
    this.addresses = new Map(
      rows.flatMap((row, node) =>
        row.slice(1, -1).map((real, step) => [`127.0.0.1:${7400 + 10 * node + step}`, real]),
      ),
    );

    return this.asOnPage(output);
  }

  /** Resolves with what it prints on both streams, and rejects if any command fails. */
  async type(script: string) {
    const typed = this.asHere(script)
      .replaceAll('npx towpath', bin.towpath)
      .replaceAll(/\bPID\b/g, this.firstPid);
    const { code, stdout } = await run('bash', ['-e', '-o', 'pipefail', '-c', `exec 2>&1\n${typed}`], {
      cwd: this.folder,
      variables: { ...this.variables, TOWPATH_SERVER: this.asHere(DEFAULT_ADDRESS) },
    });

    if (code !== 0) {
      throw new Error(`This exited with ${code}:\n${typed}\n\n${stdout}`);
    }

    return this.asOnPage(stdout);
  }

  save(name: string, program: string) {
    writeFileSync(join(this.folder, name), this.asHere(program));
  }

  async open(url: string) {
    return (await fetch(this.asHere(url), { headers: { accept: 'text/html' } })).text();
  }

  async close() {
    await this.interrupt();
    rmSync(this.folder, { recursive: true });
  }

  /** Takes over the first shell. Resolves with the output so far, once that shows it to be ready. */
  private async serve(command: string, variables, ready: RegExp) {
    await this.interrupt();

    const child = spawn('bash', ['-c', `exec ${command} 2>&1`], {
      cwd: this.folder,
      env: { ...process.env, ...this.variables, ...variables },
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const ended = once(child, 'close');
    let output = '';

    child.stdout.on('data', (chunk) => (output += chunk));
    this.interrupt = async () => {
      child.kill('SIGINT');
      await ended;
    };

    await eventually(() => ready.test(output) || child.exitCode !== null);

    if (!ready.test(output)) {
      throw new Error(`${command} ended:\n${output}`);
    }

    return output;
  }

  private asHere(text: string) {
    return text.replaceAll(ADDRESS, (address) => {
      if (!this.addresses.has(address)) {
        throw new Error(`The page has started nothing at ${address}.`);
      }

      return this.addresses.get(address);
    });
  }

  private asOnPage(text: string) {
    const shown = new Map([...this.addresses].map(([address, real]) => [real, address]));

    return text.replaceAll(ADDRESS, (real) => shown.get(real) ?? real);
  }
}
