// `towpath user`: the people who sign in.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import { filledArgument, repeated } from '../terminal/arguments.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { addPasswordOptions, type PasswordOptions, readPassword } from '../terminal/password.js';
import { formatNames, formatTime, printFacts, printList, report } from '../terminal/report.js';
import { withSession } from '../connection/session.js';
import { warnIfUnenforced } from './unenforced.js';
import { examples } from '../terminal/usage.js';
import { alterUser } from './user-alter.js';

async function create(
  name: string,
  options: PasswordOptions & { role?: string[] },
  command: Command,
): Promise<void> {
  const password = await readPassword(options, { name, isNew: true });

  await withSession(command, async ({ client, json }) => {
    const user = await client.access.createUser({ name, password, roles: options.role });

    await report(json, user, `Created user ${quote(name)}.`);
    await warnIfUnenforced(client);
  });
}

function list(prefix: string | undefined, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) =>
    printList(json, await client.access.listUsers({ prefix }), {
      heading: ['NAME', 'ROLES', 'CREATED'],
      cellsOf: ({ name, roles, createTime }) => [name, formatNames(roles), formatTime(createTime)],
      ifEmpty: 'No user was found. Make one with "towpath user create NAME".',
    }),
  );
}

function describe(name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const user = await client.access.describeUser(name);

    await printFacts(json, user, [
      ['Name', user.name],
      ['Roles', formatNames(user.roles)],
      ['Created', formatTime(user.createTime)],
    ]);
  });
}

async function remove(name: string, { yes }: { yes?: boolean }, command: Command): Promise<void> {
  if (!yes) {
    await confirm(`delete user ${quote(name)}`);
  }

  await withSession(command, async ({ client, json }) => {
    await client.access.deleteUser(name);
    await report(json, { name, deleted: true }, `Deleted user ${quote(name)}.`);
  });
}

export function addUserCommand(program: Command): void {
  const user = program
    .command('user')
    .description('manage the people who sign in')
    .addHelpText('after', examples('towpath user create ada --role support', 'towpath login ada'));

  addPasswordOptions(user.command('create'))
    .summary('make a user')
    .description('Make a user. On a terminal, the password is asked for: at least 8 characters.')
    .argument('<name>', 'a letter or digit, then letters, digits and ". _ @ -"')
    .option('--role <name>', 'a role that the user has; may be repeated', repeated(filledArgument))
    .addHelpText(
      'after',
      examples(
        'towpath user create ada --role support',
        'towpath user create ada --password-file password.txt',
      ),
    )
    .action(create);

  user
    .command('list')
    .description('list users')
    .argument('[prefix]', 'only names that begin with this')
    .addHelpText('after', examples('towpath user list'))
    .action(list);

  user
    .command('describe')
    .description("show a user's roles")
    .argument('<name>')
    .addHelpText('after', examples('towpath user describe ada'))
    .action(describe);

  addPasswordOptions(user.command('alter').option('--password', 'ask for a new password'))
    .summary("change a user's password or roles")
    .description("Change a user's password or roles. A new password ends the user's sessions.")
    .argument('<name>')
    .option(
      '--old-password-file <file>',
      'to change your own password with no terminal to ask on',
      filledArgument,
    )
    .option('--role <name>', 'replaces the roles; may be repeated', repeated(filledArgument))
    .option('--no-role', 'take all roles away')
    .addHelpText(
      'after',
      examples('towpath user alter ada --password', 'towpath user alter ada --role support --role admin'),
    )
    .action(alterUser);

  user
    .command('delete')
    .description('delete a user')
    .argument('<name>')
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath user delete ada --yes'))
    .action(remove);
}
