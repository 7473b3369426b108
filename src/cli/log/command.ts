// `towpath log`: looks into a data directory without a node, and changes nothing in it.

import type { Command } from 'commander';
import { TowpathError } from '../../base/error.js';
import type { LogDirectory } from '../../offline/log-directory.js';
import { describeFinding, isSerious } from '../../offline/finding.js';
import type { LogReport, Verdict } from '../../offline/log-verify.js';
import { countOf, printJson, printLine, withProgress } from '../terminal/output.js';
import { refuseServerOption, wantsJson } from '../connection/session.js';
import { formatTable } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

const DIRECTORY_HELP = "a stopped node's data directory, or one log's folder in it";

const KINDS_HELP = `
Among the kinds of entry:
  records        messages, also those of a transaction that has committed
  archived       the messages that compaction has kept of these offsets
  gap            offsets that have no message
  aborted-write  of a transaction that was aborted; never delivered
  open-write     of a transaction that has not ended in this log
  unsure-write   of a transaction whose end may have been lost to damage
  commit-marker, abort-marker
                 the end of a transaction
  table          idempotency keys and scheduled messages, as last saved`;

/** The storage code is loaded only now, so that other commands start without it. */
async function openDirectory(path: string, command: Command): Promise<LogDirectory> {
  refuseServerOption(command, 'the path of a directory');

  const { openLogDirectory } = await import('../../offline/log-directory.js');

  return openLogDirectory(path);
}

function damageFound(path: string, faults: number): TowpathError {
  return new TowpathError(
    'DATA_DAMAGED',
    `Found ${countOf(faults, 'fault')} in ${path}. A node that starts on it refills a damaged log from the other ` +
      'replicas.\nIf none has a whole copy, see "towpath partition accept-loss --help".',
  );
}

function formatVerdict({ logs, findings, sound }: Verdict): string {
  const table = formatTable([
    ['FOLDER', 'TOPIC', 'PARTITION', 'ENTRIES', 'RECORDS', 'END-OFFSET', 'BYTES', 'STATE'],
    ...logs.map((log) => [
      log.path,
      log.topic ?? '-',
      log.partition ?? '-',
      log.entryCount,
      log.recordCount,
      log.endOffset ?? '-',
      log.bytes,
      log.sound ? 'sound' : 'damaged',
    ]),
  ]);
  const conclusion = sound ? `No damage in ${countOf(logs.length, 'log')}.` : '';

  return [table, findings.map(describeFinding).join('\n'), conclusion].filter(Boolean).join('\n\n');
}

async function verify(path: string, _options: object, command: Command): Promise<void> {
  const directory = await openDirectory(path, command);
  const { verifyDirectory } = await import('../../offline/log-verify.js');
  let current: LogReport | undefined;

  const verdict = await withProgress(
    () => `Checking ${current?.path ?? path}: ${countOf(current?.bytes ?? 0, 'byte')}`,
    () => verifyDirectory(directory, (report) => (current = report)),
  );

  await (wantsJson(command) ? printJson(verdict) : printLine(formatVerdict(verdict)));

  if (!verdict.sound) {
    throw damageFound(path, verdict.findings.filter(isSerious).length);
  }
}

async function dump(
  path: string,
  { records = false }: { records?: boolean },
  command: Command,
): Promise<void> {
  const directory = await openDirectory(path, command);
  const { dumpLogs } = await import('./dump.js');
  const faults = await dumpLogs(directory, { json: wantsJson(command), records });

  if (faults > 0) {
    throw damageFound(path, faults);
  }
}

export function addLogCommand(program: Command): Command {
  const log = program
    .command('log')
    .description("look into a stopped node's files, without changing them")
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      examples('towpath log verify towpath-data', 'towpath log dump towpath-data/metadata'),
    );

  log
    .command('verify')
    .summary('check every file, and exit 1 on damage')
    .description(
      'Check every segment, index, checkpoint, archive and table, the votes and the identity, and name each ' +
        'fault with its file and byte. Exit 1 on damage. A torn tail or a bad index is no damage: the node repairs it.',
    )
    .argument('<dir>', DIRECTORY_HELP)
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      examples('towpath log verify towpath-data', 'towpath log verify towpath-data --json'),
    )
    .action(verify);

  log
    .command('dump')
    .summary('print the entries of logs')
    .description('Print each entry, committed or not. After damage, go on with the next segment and exit 1.')
    .argument('<dir>', DIRECTORY_HELP)
    .option('--records', 'print the records and the scheduled messages of each entry too')
    .option('--json', 'print one JSON array, with an entry on each line')
    .addHelpText('after', KINDS_HELP)
    .addHelpText(
      'after',
      examples('towpath log dump towpath-data', 'towpath log dump towpath-data/partitions/1-0 --records'),
    )
    .action(dump);

  return log;
}
