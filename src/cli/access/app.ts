// `towpath app`: the applications that programs connect as.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import type { ApplicationWithSecret } from '../../client/index.js';
import { durationArgumentWithin } from '../terminal/arguments.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { printJson, printLine, printNote } from '../terminal/output.js';
import { formatTime, printFacts, printList, report } from '../terminal/report.js';
import { addRotationOptions, rotate, type RotationOptions } from './rotation.js';
import { withSession } from '../connection/session.js';
import { printable } from '../terminal/table.js';
import { warnIfUnenforced } from './unenforced.js';
import { examples } from '../terminal/usage.js';

/** The token alone goes to stdout, so that a script can keep it. */
function showToken(json: boolean, application: ApplicationWithSecret, sentence: string): Promise<void> {
  if (json) {
    return printJson(application);
  }

  printNote(`${sentence} Keep this token (KEY:SECRET), as it is not shown again:`);

  return printLine(printable(application.token));
}

function create(name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    await showToken(
      json,
      await client.access.createApplication({ name }),
      `Created application ${quote(name)}.`,
    );
    await warnIfUnenforced(client);
  });
}

function rotateSecret(name: string, options: RotationOptions, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const application = await rotate(
      options,
      () => client.access.describeApplication(name),
      (wanted) => client.access.rotateApplicationSecret(name, wanted),
    );
    const { overlapEndTime } = application;
    const sentence =
      overlapEndTime === null
        ? 'No earlier secret works now.'
        : `The old secret works until ${formatTime(overlapEndTime)}.`;

    await showToken(json, application, sentence);
  });
}

function list(prefix: string | undefined, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) =>
    printList(json, await client.access.listApplications({ prefix }), {
      heading: ['NAME', 'KEY', 'TOPICS', 'CREATED'],
      cellsOf: ({ name, key, topicCount, createTime }) => [
        name,
        key ?? '-',
        topicCount,
        formatTime(createTime),
      ],
      ifEmpty: 'No application was found. Make one with "towpath app create NAME".',
    }),
  );
}

function describe(name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const application = await client.access.describeApplication(name);

    await printFacts(json, application, [
      ['Name', application.name],
      ['Key', application.key ?? '-'],
      ['Created', formatTime(application.createTime)],
      ['Topics', application.topicCount],
      ['Old secret works until', formatTime(application.overlapEndTime)],
    ]);
  });
}

async function remove(name: string, { yes }: { yes?: boolean }, command: Command): Promise<void> {
  if (!yes) {
    await confirm(`delete application ${quote(name)} with its secret and its grants`);
  }

  await withSession(command, async ({ client, json }) => {
    await client.access.deleteApplication(name);
    await report(json, { name, deleted: true }, `Deleted application ${quote(name)}.`);
  });
}

export function addAppCommand(program: Command): void {
  const app = program
    .command('app')
    .description('manage the applications that programs connect as')
    .addHelpText(
      'after',
      examples('towpath app create billing', 'towpath topic create invoices --app billing'),
    );

  app
    .command('create')
    .description('make an application, and print its token this once')
    .argument('<name>', 'a letter or digit, then letters, digits and ". _ @ -"')
    .addHelpText(
      'after',
      examples('towpath app create billing > billing.token', 'towpath app create billing --json'),
    )
    .action(create);

  app
    .command('list')
    .description('list applications')
    .argument('[prefix]', 'only names that begin with this')
    .addHelpText('after', examples('towpath app list'))
    .action(list);

  app
    .command('describe')
    .description('show an application, without its secret')
    .argument('<name>')
    .addHelpText('after', examples('towpath app describe billing'))
    .action(describe);

  addRotationOptions(app.command('rotate-secret'))
    .description('give an application a new secret, and print its token this once')
    .argument('<name>')
    .option(
      '--overlap <duration>',
      'how long the old secret works too (default: 24h)',
      durationArgumentWithin('0s', '30d'),
    )
    .addHelpText('after', examples('towpath app rotate-secret billing --overlap 1h'))
    .action(rotateSecret);

  app
    .command('delete')
    .description('delete an application that owns no topic, and its grants')
    .argument('<name>')
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath app delete billing --yes'))
    .action(remove);
}
