// Runs a command much as a container engine would: in a root folder of its own, in a given network, and as a given
// user. Every mount is in a namespace that ends with the process, so none is ever seen from outside.

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { needs } from '../e2e/outside-programs.js';

/** Options for a test that makes sandboxes and networks. */
export const NAMESPACES = needs(
  'root on Linux, util-linux and iproute2',
  'test "$(id -u)" = 0 && command -v nsenter setpriv && unshare --mount --net ip link add type veth',
);

/** Where a sandbox finds the Node that runs the tests. It stands in for the base image's. */
const NODE_PREFIX = '/opt/node';

/** `/usr` is this machine's, so what a root has in `/usr/local` is kept here. */
export const USR_LOCAL = '/.usr-local';

export interface Mount {
  readonly source: string;
  readonly target: string;
  readonly isWritable?: boolean;
}

export interface Sandbox {
  readonly root: string;
  readonly isWritable?: boolean;
  readonly mounts?: readonly Mount[];

  /** The process whose network it shares. Default: none, and it reaches nothing. */
  readonly networkOf?: number;

  /** `UID:GID`. Such a user has no capabilities. Default: root. */
  readonly user?: string;
  readonly workingDir?: string;
  readonly variables?: Readonly<Record<string, string>>;
}

export interface Running {
  readonly process: ChildProcess;
  readonly ended: Promise<number | null>;
  stdout: string;
  stderr: string;
}

/** Makes a root that holds nothing but this machine's programs. It looks names up in its `/etc/hosts` alone. */
export function makeRoot(root: string): string {
  for (const folder of ['etc', 'root', 'tmp', 'var/lib', `${USR_LOCAL}/bin`]) {
    mkdirSync(join(root, folder), { recursive: true });
  }

  for (const folder of ['bin', 'sbin', 'lib', 'lib64']) {
    symlinkSync(`usr/${folder}`, join(root, folder));
  }

  writeFileSync(join(root, 'etc/nsswitch.conf'), 'hosts: files\n');
  writeFileSync(join(root, 'etc/hosts'), '127.0.0.1 localhost\n');

  return root;
}

function shellLine(words: readonly string[]): string {
  return words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');
}

function makeMountPoint(source: string, path: string): void {
  if (statSync(source).isDirectory()) {
    mkdirSync(path, { recursive: true });
  } else if (!existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, '');
  }
}

function mountCommands({ root, isWritable, mounts = [] }: Sandbox): string[][] {
  const all: Mount[] = [
    { source: root, target: '/', isWritable },
    { source: '/usr', target: '/usr' },
    { source: join(root, USR_LOCAL), target: '/usr/local', isWritable },
    { source: dirname(dirname(process.execPath)), target: NODE_PREFIX },
    { source: '/proc', target: '/proc' },
    ...['/dev/null', '/dev/urandom'].map((device) => ({ source: device, target: device, isWritable: true })),
    ...mounts,
  ];

  return all.map((mount) => {
    const path = join(root, mount.target);

    makeMountPoint(mount.source, path);

    return ['mount', '--no-mtab', '-o', mount.isWritable ? 'bind,rw' : 'bind,ro', mount.source, path];
  });
}

/** The process is killed if the test's own dies. */
export function startProcess(command: readonly string[]): Running {
  const child = spawn('setpriv', ['--pdeathsig=KILL', ...command], { stdio: ['ignore', 'pipe', 'pipe'] });
  const running = {
    process: child,
    ended: once(child, 'close').then(([code]) => code),
    stdout: '',
    stderr: '',
  };

  child.stdout.setEncoding('utf8').on('data', (chunk) => (running.stdout += chunk));
  child.stderr.setEncoding('utf8').on('data', (chunk) => (running.stderr += chunk));

  return running;
}

export function inNetworkOf(pid: number | undefined): string[] {
  return pid === undefined ? ['unshare', '--net'] : ['nsenter', `--target=${pid}`, '--net'];
}

/** Each wrapper replaces itself with the next, so a signal to the process reaches the command. */
export function startIn(sandbox: Sandbox, command: readonly string[]): Running {
  const [uid, gid] = sandbox.user?.split(':') ?? [];
  const variables = {
    PATH: `/usr/local/bin:${NODE_PREFIX}/bin:/usr/sbin:/usr/bin`,
    HOME: '/root',
    ...sandbox.variables,
  };
  const asUser = [
    `--reuid=${uid}`,
    `--regid=${gid}`,
    '--clear-groups',
    '--bounding-set=-all',
    '--no-new-privs',
  ];
  const entry = [
    ...['exec', 'chroot', sandbox.root],
    ...(uid === undefined ? [] : ['setpriv', ...asUser, '--pdeathsig=KILL']),
    ...['env', '--ignore-environment', `--chdir=${sandbox.workingDir ?? '/'}`],
    ...Object.entries(variables).map(([name, value]) => `${name}=${value}`),
    ...command,
  ];
  const script = [...mountCommands(sandbox), entry].map(shellLine).join('\n');

  return startProcess([...inNetworkOf(sandbox.networkOf), 'unshare', '--mount', 'sh', '-ec', script]);
}

/** The output of a process that must succeed. */
export async function succeeded(running: Running): Promise<string> {
  const code = await running.ended;

  if (code !== 0) {
    throw new Error(`Exited with ${code}: ${running.stdout}${running.stderr}`);
  }

  return running.stdout;
}
