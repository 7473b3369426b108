// `towpath topic delete`, which says what will go before it asks.

import type { Command } from 'commander';
import { quote, someOf, TowpathError } from '../../base/error.js';
import { checkTopicName, isInScope } from '../../base/topic-name.js';
import type { Admin } from '../../client/index.js';
import { confirm } from '../terminal/confirm.js';
import { countOf } from '../terminal/output.js';
import { report } from '../terminal/report.js';
import { withSession } from '../connection/session.js';

interface DeleteOptions {
  readonly recursive?: boolean;
  readonly force?: boolean;
  readonly yes?: boolean;
}

/** As in `2 topics ("a", "a.b")`. */
function countAndName(noun: string, names: readonly string[]): string {
  return `${countOf(names.length, noun)} (${someOf(names)})`;
}

async function describeLoss(
  admin: Admin,
  root: string,
  { recursive, force }: DeleteOptions,
): Promise<string> {
  const goes = (name: string): boolean => isInScope(name, root, recursive ? 'tree' : 'topic');
  const topics = (await admin.listTopics({ prefix: root })).map(({ name }) => name).filter(goes);

  if (topics.length === 0) {
    throw new TowpathError(
      'TOPIC_NOT_FOUND',
      `There is no topic ${quote(root)}${recursive ? ', and none below it' : ''}. See "towpath topic list --tree".`,
    );
  }

  // Without force, only those that have expired can go with their topic.
  const subscriptions = (await admin.listSubscriptions({ topic: root }))
    .filter(({ topic, state }) => goes(topic) && (force || state === 'expired'))
    .map(({ topic, name }) => `${quote(name)} on ${quote(topic)}`);
  const ofTopics = `delete ${countAndName('topic', topics.map(quote))} with all messages`;

  return subscriptions.length === 0
    ? ofTopics
    : `${ofTopics}, and ${countAndName('subscription', subscriptions)} with all dead letters`;
}

export async function deleteTopic(spelling: string, options: DeleteOptions, command: Command): Promise<void> {
  const name = checkTopicName(spelling);
  const { recursive, force, yes } = options;

  if (!yes) {
    await confirm(
      recursive || force
        ? await withSession(command, ({ client }) => describeLoss(client.admin, name, options))
        : `delete topic ${quote(name)} and all its messages`,
    );
  }

  await withSession(command, async ({ client, json }) => {
    await client.admin.deleteTopic(name, { recursive, force });

    await report(
      json,
      { name, deleted: true },
      recursive ? `Deleted the topics at and below ${quote(name)}.` : `Deleted topic ${quote(name)}.`,
    );
  });
}
