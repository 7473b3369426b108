// `towpath grant`: who may do what, where in the tree of topics.

import { type Command, Option } from 'commander';
import { quote } from '../../base/error.js';
import type { Grant, Grantee, GrantExplanation, Rights } from '../../client/index.js';
import { filledArgument, repeated } from '../terminal/arguments.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { printJson, printLine } from '../terminal/output.js';
import { formatNames, printList, report } from '../terminal/report.js';
import { withSession } from '../connection/session.js';
import { formatTable, type Row } from '../terminal/table.js';
import { warnIfUnenforced } from './unenforced.js';
import { examples, UsageError } from '../terminal/usage.js';

const TOPIC_HELP = 'a name in the tree, which need not be a topic, or "/" for the root';
const SET_HELP = `
A grant passes down the tree, and of one grantee's grants only the nearest counts.
So one with no rights shuts its grantee out of a subtree.

With --publish-tag, --publish does not cancel scheduled messages. With
--subscribe-tag, --subscribe does not trace, or list scheduled messages.`;

const HEADING = ['TOPIC', 'KIND', 'NAME', 'RIGHTS', 'PUBLISH-TAGS', 'SUBSCRIBE-TAGS'];
const RIGHTS = ['publish', 'subscribe', 'manage'] as const;

interface GranteeOptions {
  readonly app?: string;
  readonly role?: string;
}

interface SetOptions extends GranteeOptions {
  readonly publish?: boolean;
  readonly subscribe?: boolean;
  readonly manage?: boolean;
  readonly publishTag?: string[];
  readonly subscribeTag?: string[];
}

function granteeOf({ app, role }: GranteeOptions): { grantee: Grantee; inWords: string } {
  if (app !== undefined) {
    return { grantee: { application: app }, inWords: `application ${quote(app)}` };
  }

  if (role !== undefined) {
    return { grantee: { role }, inWords: `role ${quote(role)}` };
  }

  throw new UsageError('Say whose grant it is, with --app NAME or --role NAME.');
}

/** Everything that a `list` prints has a name. */
function named(grant: Grant): Grant & { name: string } {
  return { name: grant.application ?? grant.role ?? '', ...grant };
}

function formatRights(rights: Rights): string {
  return RIGHTS.filter((right) => rights[right]).join(',') || 'none';
}

function cellsOf(grant: Grant): Row {
  return [
    grant.topic,
    grant.role === null ? 'app' : 'role',
    named(grant).name,
    formatRights(grant),
    formatNames(grant.publishTags),
    formatNames(grant.subscribeTags),
  ];
}

function formatExplanation(explanation: GrantExplanation): string {
  const { grants } = explanation;
  const verdicts = formatTable([
    ['RIGHT', 'ALLOWED', 'WHY'],
    ...RIGHTS.map((right) => [right, explanation[right] ? 'yes' : 'no', explanation[`${right}Reason`]]),
  ]);

  return grants.length === 0 ? verdicts : `${verdicts}\n\n${formatTable([HEADING, ...grants.map(cellsOf)])}`;
}

function set(topic: string, options: SetOptions, command: Command): Promise<void> {
  const { grantee, inWords } = granteeOf(options);
  const { publish, subscribe, manage, publishTag: publishTags, subscribeTag: subscribeTags } = options;

  return withSession(command, async ({ client, json }) => {
    const grant = await client.access.setGrant({
      topic,
      ...grantee,
      publish,
      subscribe,
      manage,
      publishTags,
      subscribeTags,
    });

    await report(
      json,
      named(grant),
      `Set the rights of ${inWords} at and below ${quote(grant.topic)}: ${formatRights(grant)}.`,
    );
    await warnIfUnenforced(client);
  });
}

function list(topic: string | undefined, { app, role }: GranteeOptions, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const grants = await client.access.listGrants({ topic, application: app, role });

    await printList(json, grants.map(named), {
      heading: HEADING,
      cellsOf,
      ifEmpty: 'No grant was found. Make one with "towpath grant set".',
    });
  });
}

async function remove(
  topic: string,
  options: GranteeOptions & { yes?: boolean },
  command: Command,
): Promise<void> {
  const { grantee, inWords } = granteeOf(options);
  const grantInWords = `the grant of ${inWords} on ${quote(topic)}`;

  if (!options.yes) {
    await confirm(`remove ${grantInWords}`);
  }

  await withSession(command, async ({ client, json }) => {
    await client.access.removeGrant({ topic, ...grantee });
    await report(
      json,
      { topic, application: null, role: null, ...grantee, removed: true },
      `Removed ${grantInWords}.`,
    );
  });
}

function explain(
  topic: string,
  { app, role, user }: GranteeOptions & { user?: string },
  command: Command,
): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const explanation = await client.access.explainGrants(topic, { application: app, role, user });

    await (json ? printJson(explanation) : printLine(formatExplanation(explanation)));
  });
}

function addGranteeOptions(command: Command): Command {
  return command
    .addOption(new Option('--app <name>', 'for this application').argParser(filledArgument).conflicts('role'))
    .option('--role <name>', 'for this role', filledArgument);
}

function tagOption(right: 'publish' | 'subscribe'): Option {
  return new Option(
    `--${right}-tag <tag>`,
    `${right} only with such tags; may be repeated, and implies --${right}`,
  )
    .argParser(repeated(filledArgument))
    .implies({ [right]: true });
}

export function addGrantCommand(program: Command): void {
  const grant = program
    .command('grant')
    .description('manage who may do what on which topics')
    .addHelpText(
      'after',
      examples('towpath grant set orders --app billing --subscribe', 'towpath grant explain orders'),
    );

  addGranteeOptions(grant.command('set'))
    .description("set an application's or a role's rights on a topic, in place of its grant there")
    .argument('<topic>', TOPIC_HELP)
    .option('--publish', 'write, use transactions, cancel scheduled messages, and add subtopics')
    .option('--subscribe', 'read, trace, list scheduled messages, and have subscriptions')
    .option(
      '--manage',
      "create, alter, compact and delete topics, cancel scheduled messages, and change grants and anyone's subscriptions",
    )
    .addOption(tagOption('publish'))
    .addOption(tagOption('subscribe'))
    .addHelpText('after', SET_HELP)
    .addHelpText(
      'after',
      examples(
        'towpath grant set orders --app billing --subscribe --subscribe-tag eu',
        'towpath grant set / --role operators --manage',
      ),
    )
    .action(set);

  addGranteeOptions(grant.command('list'))
    .description('list the grants that you hold or may change')
    .argument('[topic]', "only those that count there: each grantee's nearest")
    .addHelpText('after', examples('towpath grant list orders', 'towpath grant list --app billing'))
    .action(list);

  addGranteeOptions(grant.command('remove'))
    .description('remove a grant, so that the nearest one above counts again')
    .argument('<topic>', TOPIC_HELP)
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath grant remove orders --app billing --yes'))
    .action(remove);

  addGranteeOptions(grant.command('explain'))
    .description('say what you or another may do on a topic, and why')
    .argument('<topic>', TOPIC_HELP)
    .addOption(
      new Option('--user <name>', 'for this user').argParser(filledArgument).conflicts(['app', 'role']),
    )
    .addHelpText('after', examples('towpath grant explain orders.eu --app billing'))
    .action(explain);
}
