// Runs the snippets of a topic's Endpoints as the page shows them: each client's Publish, and then its Read.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { delimiter, join } from 'node:path';
import type { Page } from 'playwright-core';
import type { Client } from '../../src/client/index.js';
import { partitionForKey } from '../../src/record/partitioner.js';
import { AUTHORITY } from '../e2e/guarded-cluster.js';
import { BIN, needs, outputOf, ROOT } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';

/** With this many, the snippets' key is not in partition 0, and librdkafka's default partitioner puts it elsewhere. */
export const PARTITIONS = 3;

const VALUE = '{"hello":"world"}';
const SHELL = ['bash', '-c'];
const NODE = [process.execPath, '--input-type=module', '--eval'];

/** `shown` is how the client prints the value, if not as it is. Java's tools are not among the programs that CI installs. */
export const CLIENTS = {
  curl: { command: SHELL, needs: needs('curl', 'command -v curl'), shown: JSON.stringify(VALUE) },
  CLI: { command: SHELL },
  Node: { command: NODE },
  grpcurl: { command: SHELL, needs: needs('grpcurl', 'command -v grpcurl'), shown: btoa(VALUE) },
  kcat: { command: SHELL, needs: needs('kcat', 'command -v kcat') },
  kafkajs: { command: NODE },
  Python: {
    command: ['/usr/bin/python3', '-c'],
    needs: needs("Python's confluent-kafka", '/usr/bin/python3 -c "import confluent_kafka"'),
  },
};

export function topicOf(client: string): string {
  return `orders.${client.toLowerCase()}`;
}

/** A folder and variables as a user has them who followed the advice above the snippets. */
function workplaceOf(t, token = '') {
  const [key, secret] = token.split(':');
  const cwd = t.testdir({
    'ca.pem': AUTHORITY.cert,
    bin: { towpath: t.fixture('symlink', BIN) },
    'package.json': '{}',
    node_modules: {
      towpath: t.fixture('symlink', ROOT),
      kafkajs: t.fixture('symlink', join(ROOT, 'node_modules/kafkajs')),
    },
  });
  const PATH = [join(cwd, 'bin'), join(ROOT, '.tools/bin'), process.env.PATH].join(delimiter);
  const direct = { no_proxy: '127.0.0.1', no_grpc_proxy: '127.0.0.1' };

  return {
    cwd,
    variables: { PATH, ...direct, ...(token && { TOWPATH_TOKEN: token, APP_KEY: key, APP_SECRET: secret }) },
  };
}

/** A snippet that reads runs until it is stopped. */
async function readUntil(wanted: string, [program, ...args]: string[], { cwd, variables }): Promise<string> {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...variables }, detached: true });
  const ended = once(child, 'close');
  let output = '';

  child.stdout.on('data', (chunk) => (output += chunk));
  child.stderr.on('data', (chunk) => (output += chunk));

  await eventually(() => output.includes(wanted) || child.exitCode !== null).catch(() => {});

  if (child.exitCode === null) {
    process.kill(-Number(child.pid), 'SIGKILL');
  }

  await ended;

  return output;
}

/** A subtest for each client, on the topic that `topicOf` names. */
export async function testSnippets(t, page: Page, { admin }: Client, token?: string): Promise<void> {
  const workplace = workplaceOf(t, token);
  const shownFor = new Map<string, string[]>();

  for (const client of Object.keys(CLIENTS)) {
    await page.goto(`/topics/${topicOf(client)}/endpoints?client=${client}`);
    await page.getByRole('button', { name: client, exact: true, pressed: true }).waitFor();
    shownFor.set(client, await page.locator('.snippet pre').allTextContents());
  }

  t.jobs = shownFor.size;

  await Promise.all(
    Object.entries<{ command: string[]; needs?: object; shown?: string }>(CLIENTS).map(
      ([client, { command, needs: options = {}, shown = VALUE }]) =>
        t.test(client, options, async (t) => {
          const [publish, read] = shownFor.get(client);

          await outputOf(command[0], [...command.slice(1), publish], workplace);

          const { partitions } = await admin.describeTopic(topicOf(client));

          t.equal(
            partitions[partitionForKey('k-1', PARTITIONS)].endOffset,
            1,
            'the key has its usual partition',
          );
          t.match(await readUntil(shown, [...command, read], workplace), shown);
        }),
    ),
  );
}
