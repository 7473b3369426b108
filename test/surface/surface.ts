// The names that users' programs depend on, one a line, as they are today. `buf breaking` watches the protos.
// `node build/test/surface/surface.js` prints them.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { createProgram } from '../../src/cli/main.js';
import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';
import { ROOT } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { membersOfExport } from './members.js';

function matchesIn(path: string, pattern: RegExp): string[] {
  return [...readFileSync(join(ROOT, path), 'utf8').matchAll(pattern)].map(([, name]) => name);
}

/** An option that a command shares with the one above it is listed there. */
function commandLines(command: Command, above = ''): string[] {
  const path = `${above} ${command.name()}`.trim();
  const flags = command.options
    .filter(({ flags: own }) => !command.parent?.options.some((option) => option.flags === own))
    .flatMap(({ short, long }) => [short, long].filter((flag) => flag !== undefined));

  return [
    `command ${path}`,
    ...flags.map((flag) => `flag ${path} ${flag}`),
    ...command.commands.flatMap((subcommand) => commandLines(subcommand, path)),
  ];
}

function exportLines(entry: string, path: string): string[] {
  const listed = matchesIn(path, /^export (?:type )?\{([^}]*)\}/gm).flatMap((list) => list.split(','));
  const declared = matchesIn(path, /^export (?:async )?(?:function|interface) (\w+)/gm);
  const declarations = join(ROOT, path.replace(/^src(.*)\.ts$/, 'dist$1.d.ts'));

  return [...listed, ...declared]
    .map((name) => name.replace('type ', '').trim())
    .filter((name) => name !== '')
    .flatMap((name) => [
      `export ${entry} ${name}`,
      ...membersOfExport(name, declarations).map((member) => `member ${entry} ${name}.${member}`),
    ]);
}

/** Some metrics are there only while a subscription has messages waiting. */
async function metricLines(): Promise<string[]> {
  const broker = await startBroker();
  const client = await connect({ servers: [broker.address] });

  try {
    await client.admin.createTopic({ name: 'orders' });
    await client.admin.createSubscription({ topic: 'orders', name: 'billing' });
    await client.producer().send('orders', { value: 'paid' });

    const text = await eventually(async () => (await fetch(`http://${broker.httpAddress}/metrics`)).text());

    return [...text.matchAll(/^# TYPE (\w+ \w+)$/gm)].map(([, metric]) => `metric ${metric}`);
  } finally {
    await client.close();
    await broker.close();
  }
}

export function reasons(): string[] {
  return matchesIn('src/base/error.ts', /^ {2}([A-Z_]+): \{ code/gm);
}

export async function surface(): Promise<string[]> {
  return [
    ...commandLines(createProgram()),
    ...exportLines('towpath', 'src/client/index.ts'),
    ...exportLines('towpath/testing', 'src/testing/index.ts'),
    ...reasons().map((reason) => `reason ${reason}`),
    ...(await metricLines()),
  ].toSorted();
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  console.log((await surface()).join('\n'));
}
