// `towpath sub`: making, changing, showing and deleting subscriptions.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import { checkTopicName } from '../../base/topic-name.js';
import type { Admin, Position, Subscription } from '../../client/index.js';
import { integerArgument, positionArgument } from '../terminal/arguments.js';
import { confirm, isAtTerminal, TERMINAL_YES_OPTION, YES_OPTION } from '../terminal/confirm.js';
import { countOf, printJson, printLine, printNote, warnOfStaleness } from '../terminal/output.js';
import { formatDifferences, report } from '../terminal/report.js';
import { wantsJson, withSession } from '../connection/session.js';
import { addAttemptsCommand } from './attempts.js';
import { confirmNarrowing } from './narrowing.js';
import { addPushCommands, showSecret } from './push.js';
import { commandOnSubscription, nameInFull, warnIfIdle } from './name.js';
import { descriptionToJson, formatDescription, formatMoves, formatSubscriptions } from './report.js';
import {
  addSubscriptionOptions,
  expireTimeOf,
  type Expiry,
  expiryArgument,
  formatExpiry,
  SETTINGS_HELP,
  settingsOf,
} from './settings.js';
import { examples, UsageError } from '../terminal/usage.js';

const DELAYS_STAY = ' Messages that already wait keep their delay, unless you run "towpath sub retry".';

interface CreateOptions {
  readonly from?: Position;
  readonly expires?: Expiry;
  readonly nonDurable?: boolean;
  readonly ifNotExists?: boolean;
}

interface SeekOptions {
  readonly to: Position;
  readonly partition?: number;
  readonly sourceTopic?: string;
  readonly dryRun?: boolean;
}

/** Makes one change, and shows the subscription as JSON or says in a sentence what was done. */
function change<Changed extends Subscription>(
  command: Command,
  call: (admin: Admin) => Promise<Changed>,
  sentenceFor: (changed: Changed) => string,
): Promise<Changed> {
  return withSession(command, async ({ client, json }) => {
    const changed = await call(client.admin);

    await report(json, changed, sentenceFor(changed));

    return changed;
  });
}

async function create(topic: string, name: string, options: CreateOptions, command: Command): Promise<void> {
  const wanted = {
    topic,
    name,
    ...settingsOf(options),
    from: options.from,
    expireTime: expireTimeOf(options.expires),
    durable: !options.nonDurable,
    ifNotExists: options.ifNotExists,
  };

  const { secret } = await change(
    command,
    (admin) => admin.createSubscription(wanted),
    ({ created, differences }) =>
      created
        ? `Created ${nameInFull(topic, name)}.`
        : `The ${nameInFull(topic, name)} already exists, and was left as it is.${formatDifferences(differences)}`,
  );

  if (secret !== null && !wantsJson(command)) {
    await showSecret(secret);
  }
}

async function alter(
  topic: string,
  name: string,
  options: { takeOver?: boolean; yes?: boolean },
  command: Command,
): Promise<void> {
  const settings = { ...settingsOf(options), takeOver: options.takeOver };

  if (Object.values(settings).every((value) => value === undefined)) {
    throw new UsageError('Give a setting to change, such as --retry decay. See "towpath sub alter --help".');
  }

  await change(
    command,
    async (admin) => {
      if (isAtTerminal(options)) {
        await confirmNarrowing(await admin.describeSubscription(topic, name), settings);
      }

      return admin.alterSubscription({ topic, name, ...settings });
    },
    () => `Altered ${nameInFull(topic, name)}.${settings.retry === undefined ? '' : DELAYS_STAY}`,
  );
}

async function pause(topic: string, name: string, _options: object, command: Command): Promise<void> {
  await change(
    command,
    (admin) => admin.pauseSubscription(topic, name),
    () => `Paused ${nameInFull(topic, name)}.`,
  );
}

async function resume(topic: string, name: string, _options: object, command: Command): Promise<void> {
  const resumed = await change(
    command,
    (admin) => admin.resumeSubscription(topic, name),
    () => `Resumed ${nameInFull(topic, name)}.`,
  );

  warnIfIdle(resumed);
}

async function renew(
  topic: string,
  name: string,
  { expires }: { expires: Expiry },
  command: Command,
): Promise<void> {
  const renewed = await change(
    command,
    (admin) => admin.renewSubscription(topic, name, expireTimeOf(expires)),
    (changed) => `Renewed ${nameInFull(topic, name)}. Expires: ${formatExpiry(changed)}.`,
  );

  warnIfIdle(renewed);
}

async function retry(topic: string, name: string, _options: object, command: Command): Promise<void> {
  const retried = await change(
    command,
    (admin) => admin.retrySubscription(topic, name),
    ({ count }) =>
      count > 0
        ? `Ended the wait of ${countOf(count, 'message')} of ${nameInFull(topic, name)}.`
        : `No message of ${nameInFull(topic, name)} was waiting for a retry.`,
  );

  warnIfIdle(retried);
}

function seek(topic: string, name: string, options: SeekOptions, command: Command): Promise<void> {
  const { to, partition, sourceTopic, dryRun = false } = options;

  return withSession(command, async ({ client, json }) => {
    const moves = await client.admin.seekSubscription(topic, name, { to, partition, sourceTopic, dryRun });
    const cursors = `${countOf(moves.length, 'cursor')} of ${nameInFull(topic, name)}`;

    if (json) {
      return printJson({ dryRun, moves });
    }

    if (moves.length > 0) {
      await printLine(formatMoves(moves));
    }

    printNote(dryRun ? `This would set ${cursors}. Nothing was changed.` : `Set ${cursors}.`);
  });
}

function list(prefix: string | undefined, { topic }: { topic?: string }, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const found = await client.admin.listSubscriptions({ prefix, topic, onStale: warnOfStaleness });
    const where = topic ? ` on or below topic ${quote(topic)}` : '';

    if (json) {
      await printJson(found);
    } else if (found.length > 0) {
      await printLine(formatSubscriptions(found));
    } else if (prefix) {
      printNote(`No subscription${where} has a name that begins with ${quote(prefix)}.`);
    } else {
      printNote(`There are no subscriptions${where}. Make one with "towpath sub create TOPIC NAME".`);
    }
  });
}

function describe(topic: string, name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const subscription = await client.admin.describeSubscription(topic, name);

    if (subscription.stale) {
      warnOfStaleness();
    }

    await (json ? printJson(descriptionToJson(subscription)) : printLine(formatDescription(subscription)));
  });
}

async function remove(
  topic: string,
  name: string,
  { yes }: { yes?: boolean },
  command: Command,
): Promise<void> {
  if (!yes) {
    await confirm(`delete ${nameInFull(topic, name)} with its place and its dead letters`);
  }

  await withSession(command, async ({ client, json }) => {
    await client.admin.deleteSubscription(topic, name);

    await report(
      json,
      { topic: checkTopicName(topic), name, deleted: true },
      `Deleted ${nameInFull(topic, name)}.`,
    );
  });
}

function addDefiningCommands(sub: Command): void {
  addSubscriptionOptions(commandOnSubscription(sub, 'create'), { isCreate: true })
    .summary('make a subscription')
    .description(
      'Make a subscription. Its name is a letter, followed by letters, digits and "-". With --url, ' +
        'its signing secret is shown, this once.',
    )
    .option(
      '--from <position>',
      'where to begin: start, end, an offset, or @ and a time, such as @-15m (default: end)',
      positionArgument,
    )
    .option(
      '--expires <time>',
      'when to stop delivering: ISO 8601, +7d or never (default: never)',
      expiryArgument,
    )
    .option('--non-durable', 'delete it when its last member goes')
    .option('--if-not-exists', 'succeed if the subscription exists, and leave it as it is')
    .addHelpText('after', SETTINGS_HELP)
    .addHelpText(
      'after',
      examples(
        'towpath sub create orders billing',
        'towpath sub create shop audit --scope tree --from start --order key --retry 1s,5s,1m',
        'towpath sub create orders hook --url https://example.com/hook --format json --rate 50/s',
        'towpath sub create orders crm --url https://example.com/in -H "x-api-key=$KEY" --pass-header x-tenant',
        'towpath sub create orders urgent --filter-tag urgent --to-topic escalations',
      ),
    )
    .action(create);

  addSubscriptionOptions(commandOnSubscription(sub, 'alter'), { isCreate: false })
    .description('change the settings that are given')
    .option('--take-over', 'become its creator, so that it delivers what you may read')
    .addHelpText('after', SETTINGS_HELP)
    .option(...TERMINAL_YES_OPTION)
    .addHelpText('after', examples('towpath sub alter orders billing --retry decay --no-filter-tag'))
    .action(alter);

  commandOnSubscription(sub, 'delete')
    .description('delete a subscription and its dead letters for good')
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath sub delete orders billing --yes'))
    .action(remove);
}

function addShowingCommands(sub: Command): void {
  sub
    .command('list')
    .description('list subscriptions')
    .argument('[prefix]', 'only names that begin with this')
    .option('--topic <name>', 'only those of this topic and the topics below it')
    .addHelpText('after', examples('towpath sub list', 'towpath sub list bill --topic shop --json'))
    .action(list);

  commandOnSubscription(sub, 'describe')
    .description('show settings, members, lag, and what is stuck')
    .addHelpText('after', examples('towpath sub describe orders billing'))
    .action(describe);
}

function addSteeringCommands(sub: Command): void {
  commandOnSubscription(sub, 'pause')
    .description('stop deliveries, and keep the place and the members')
    .addHelpText('after', examples('towpath sub pause orders billing'))
    .action(pause);

  commandOnSubscription(sub, 'resume')
    .description('deliver again after a pause')
    .addHelpText('after', examples('towpath sub resume orders billing'))
    .action(resume);

  commandOnSubscription(sub, 'renew')
    .summary('set a new expiry')
    .description('Set a new expiry. A subscription that had expired skips what was published meanwhile.')
    .requiredOption('--expires <time>', 'when to stop delivering: ISO 8601, +7d or never', expiryArgument)
    .addHelpText('after', examples('towpath sub renew orders billing --expires +30d'))
    .action(renew);

  commandOnSubscription(sub, 'retry')
    .summary('retry the waiting messages now')
    .description(
      'Deliver the messages that wait for a retry now, and end any wait for an overloaded receiver. They keep ' +
        'their order and their count of attempts, so one that fails its last attempt becomes a dead letter.',
    )
    .addHelpText('after', examples('towpath sub retry orders billing'))
    .action(retry);

  commandOnSubscription(sub, 'seek')
    .summary('move the cursors, to replay or to skip')
    .description(
      'Move the cursors, to replay messages or to skip them. Members may stay connected: what they hold is ' +
        'taken back. Failed attempts are forgotten.',
    )
    .requiredOption(
      '--to <position>',
      'start, end, an offset, or @ and a time, such as @-15m',
      positionArgument,
    )
    .option('-p, --partition <id>', 'move only the partitions with this number', integerArgument(0))
    .option('--source-topic <name>', 'move only this one of the topics in its scope')
    .option('--dry-run', 'show the moves, and change nothing')
    .addHelpText(
      'after',
      examples(
        'towpath sub seek orders billing --to @-2h --dry-run',
        'towpath sub seek orders billing --to 1500 -p 2',
      ),
    )
    .action(seek);
}

export function addSubCommand(program: Command): void {
  const sub = program
    .command('sub')
    .description('manage subscriptions')
    .addHelpText(
      'after',
      examples('towpath sub create orders billing', 'towpath sub describe orders billing'),
    );

  addDefiningCommands(sub);
  addShowingCommands(sub);
  addSteeringCommands(sub);
  addPushCommands(sub);
  addAttemptsCommand(sub);
}
