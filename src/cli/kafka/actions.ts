// What the two `kafka` commands do, on real clusters.

import type { Command } from 'commander';
import { quote, someOf } from '../../base/error.js';
import { notImporting } from '../../base/import-errors.js';
import { checkTopicName } from '../../base/topic-name.js';
import { callsOf } from '../backup/job.js';
import { timeoutOf, withSession } from '../connection/session.js';
import { tuneV8 } from '../serve/tune-v8.js';
import { confirm } from '../terminal/confirm.js';
import { interruptSignal } from '../terminal/interrupt.js';
import { countOf, printNote, printWarning, withProgress } from '../terminal/output.js';
import { report } from '../terminal/report.js';
import { UsageError } from '../terminal/usage.js';
import { ImportJob } from './import-job.js';
import { readProperties } from './properties.js';
import { Source } from './source.js';

export interface TopicChoice {
  readonly topic?: string[];
  readonly all?: boolean;
}

export interface ImportOptions extends TopicChoice {
  readonly from: string[];
  readonly follow?: boolean;
  readonly X?: string[];
  readonly properties?: string;
  readonly retention?: number;
  readonly allowExpired?: boolean;
  readonly skipGroups?: boolean;
}

export interface OpenOptions extends TopicChoice {
  readonly yes?: boolean;
}

/** Nothing stands for all. */
function namesOf({ topic, all }: TopicChoice): string[] | undefined {
  if (topic === undefined && !all) {
    throw new UsageError('Choose the topics with --topic NAME, or --all.');
  }

  return topic && [...new Set(topic.map((name) => checkTopicName(name)))];
}

export async function runImport(options: ImportOptions, command: Command): Promise<void> {
  const { follow, retention: minRetentionMs, allowExpired, skipGroups } = options;
  const names = namesOf(options);
  const properties = await readProperties(options.properties, options.X ?? []);
  const timeoutMs = timeoutOf(command);

  // Records pass through here as they do through a node.
  tuneV8();

  await withSession(command, async ({ client, json }) => {
    const source = new Source(options.from, properties, timeoutMs);
    const job = new ImportJob(
      { source, call: callsOf(client), note: printNote, warn: printWarning },
      { names, minRetentionMs, allowExpired, skipGroups, timeoutMs },
    );

    await withProgress(
      () => job.describe(),
      () => (follow ? job.follow(interruptSignal()) : job.finish()),
    ).finally(() => source.close());

    const summary = job.summary();
    const copied =
      `Copied ${countOf(summary.messageCount, 'message')} of ${countOf(summary.topics.length, 'topic')}, ` +
      `and the positions of ${countOf(summary.groups.length, 'group')}.`;
    const next = follow
      ? 'They stay closed to writers: to finish, stop the clients and run this again without --follow.'
      : 'They are open to writers.';

    await report(
      json,
      summary,
      summary.topics.length === 0 ? 'The source has no topics to copy.' : `${copied} ${next}`,
    );
  });
}

export function open(options: OpenOptions, command: Command): Promise<void> {
  const given = namesOf(options);

  return withSession(command, async ({ client, json }) => {
    const names =
      given ??
      (await client.admin.listTopics())
        .filter((topic) => topic.import?.finished === false)
        .map(({ name }) => name);

    for (const name of given ?? []) {
      if ((await client.admin.describeTopic(name)).import === null) {
        throw notImporting(name);
      }
    }

    if (names.length > 0 && !options.yes) {
      await confirm(`end the import of ${someOf(names.map(quote))}`);
    }

    // A topic inherits the sensitive fields of those that are opened before it.
    for (const name of names.toSorted()) {
      await callsOf(client)('finishImport', { name });
    }

    await report(
      json,
      { topics: names },
      names.length === 0 ? 'No topic is being imported.' : `Opened ${someOf(names.map(quote))} to writers.`,
    );
  });
}
