// `towpath sub attempts`: a subscription's latest deliveries.

import type { Command } from 'commander';
import { quote, someOf } from '../../base/error.js';
import type { DeliveryAttempt } from '../../client/index.js';
import { integerArgument } from '../terminal/arguments.js';
import { formatDelay, formatResult, warnOfGaps } from '../trace/event-report.js';
import { printJson, printLine, printNote, printWarning } from '../terminal/output.js';
import { withSession } from '../connection/session.js';
import { commandOnSubscription, nameInFull } from './name.js';
import { formatTable, type Row } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

const HEADING = ['TIME', 'ID', 'TOPIC', 'ATTEMPT', 'OUTCOME', 'DELAY', 'DETAIL'];

function rowOf(event: DeliveryAttempt): Row {
  const { time, id, topic, attempt, outcome, delayMs } = event;

  return [
    time.toISOString(),
    id,
    topic ?? '-',
    attempt,
    outcome,
    formatDelay(delayMs),
    formatResult(event) || '-',
  ];
}

function list(
  topic: string,
  name: string,
  { limit, failed }: { limit?: number; failed?: boolean },
  command: Command,
): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const found = await client.admin.listAttempts(topic, name, { limit, failedOnly: failed });

    if (json) {
      await printJson(found);
    } else if (found.attempts.length > 0) {
      await printLine(formatTable([HEADING, ...found.attempts.map(rowOf)]));
    } else {
      printNote(`No ${failed ? 'failed ' : ''}attempts are recorded for the ${nameInFull(topic, name)}.`);
    }

    if (found.unloggedTopicCount > 0) {
      printWarning(
        `Logging is off for ${someOf(found.unloggedTopics.map(quote), found.unloggedTopicCount)}, so attempts there are not recorded. ` +
          'Switch it on with "towpath topic alter TOPIC --logging".',
      );
    } else if (!found.logging) {
      printWarning("Logging is on for no topic in this subscription's scope.");
    }

    warnOfGaps(found);
  });
}

export function addAttemptsCommand(sub: Command): void {
  commandOnSubscription(sub, 'attempts')
    .description('list the latest deliveries from topics whose logging is on, newest first')
    .option('-n, --limit <count>', 'how many to list, at most 1000 (default: 50)', integerArgument(1, 1000))
    .option('--failed', 'only failures and dead letters')
    .addHelpText('after', examples('towpath sub attempts orders billing --failed'))
    .action(list);
}
