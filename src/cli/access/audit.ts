// `towpath audit`: the log of changes and denials.

import type { Command } from 'commander';
import type { AuditEntry, AuditOutcome } from '../../client/index.js';
import { choiceArgument, filledArgument, integerArgument, timeArgument } from '../terminal/arguments.js';
import { countOf, printWarning } from '../terminal/output.js';
import { formatTime, printList } from '../terminal/report.js';
import { withSession } from '../connection/session.js';
import type { Row } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

interface AuditOptions {
  readonly principal?: string;
  readonly outcome?: AuditOutcome;
  readonly since?: Date;
  readonly limit?: number;
}

function cellsOf({
  time,
  node,
  principal,
  clientAddress,
  action,
  outcome,
  detail,
  skipped,
}: AuditEntry): Row {
  const gap = skipped === 0 ? '' : ` (after ${countOf(skipped, 'denial')} left out)`;

  return [formatTime(time), node, principal, clientAddress ?? '-', action, outcome, detail + gap];
}

function list({ principal, outcome, since, limit }: AuditOptions, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const { entries, missingNodes } = await client.access.listAuditEntries({
      principal,
      outcome,
      since,
      limit,
    });

    if (missingNodes.length > 0) {
      printWarning(
        `Entries may be missing, as ${countOf(missingNodes.length, 'node')} did not answer: ${missingNodes.join(', ')}.`,
      );
    }

    // Everything that a `list` prints has a name.
    const named = entries.map((entry) => ({ name: entry.id, ...entry }));

    await printList(json, named, {
      heading: ['TIME', 'NODE', 'PRINCIPAL', 'FROM', 'ACTION', 'OUTCOME', 'DETAIL'],
      cellsOf,
      ifEmpty: 'No entry was found.',
    });
  });
}

export function addAuditCommand(program: Command): void {
  program
    .command('audit')
    .description('see who changed what, and who was denied')
    .addHelpText('after', examples('towpath audit list'))
    .command('list')
    .description('list changes and denials, newest first')
    .option('--principal <name>', "only this application's or user's", filledArgument)
    .option(
      '--outcome <outcome>',
      'only those that ended so: done, denied or unknown',
      choiceArgument<AuditOutcome>('done', 'denied', 'unknown'),
    )
    .option('--since <time>', 'none before this time: ISO 8601, or relative, such as -15m', timeArgument)
    .option('-n, --limit <count>', 'the most to list (default: 100)', integerArgument(1))
    .addHelpText(
      'after',
      examples(
        'towpath audit list --outcome denied --since -1h',
        'towpath audit list --principal ada -n 20 --json',
      ),
    )
    .action(list);
}
