// `towpath role`: the names under which users get grants.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { formatNames, printFacts, printList, report } from '../terminal/report.js';
import { withSession } from '../connection/session.js';
import { examples } from '../terminal/usage.js';

function create(name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) =>
    report(json, await client.access.createRole({ name }), `Created role ${quote(name)}.`),
  );
}

function list(prefix: string | undefined, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) =>
    printList(json, await client.access.listRoles({ prefix }), {
      heading: ['NAME', 'USERS'],
      cellsOf: ({ name, users }) => [name, formatNames(users)],
      ifEmpty: 'No role was found. Make one with "towpath role create NAME".',
    }),
  );
}

function describe(name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const role = await client.access.describeRole(name);

    await printFacts(json, role, [
      ['Name', role.name],
      ['Users', formatNames(role.users)],
    ]);
  });
}

async function remove(name: string, { yes }: { yes?: boolean }, command: Command): Promise<void> {
  if (!yes) {
    await confirm(`delete role ${quote(name)} and its grants`);
  }

  await withSession(command, async ({ client, json }) => {
    await client.access.deleteRole(name);
    await report(json, { name, deleted: true }, `Deleted role ${quote(name)}.`);
  });
}

export function addRoleCommand(program: Command): void {
  const role = program
    .command('role')
    .description('manage the roles through which users get grants')
    .addHelpText(
      'after',
      examples('towpath role create support', 'towpath grant set orders --role support --subscribe'),
    );

  role
    .command('create')
    .description('make a role')
    .argument('<name>', 'a letter or digit, then letters, digits and ". _ @ -"')
    .addHelpText('after', examples('towpath role create support'))
    .action(create);

  role
    .command('list')
    .description('list roles')
    .argument('[prefix]', 'only names that begin with this')
    .addHelpText('after', examples('towpath role list'))
    .action(list);

  role
    .command('describe')
    .description('show who has a role')
    .argument('<name>')
    .addHelpText('after', examples('towpath role describe support', 'towpath grant list --role support'))
    .action(describe);

  role
    .command('delete')
    .description('delete a role and its grants, and take it from its users')
    .argument('<name>')
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath role delete support --yes'))
    .action(remove);
}
