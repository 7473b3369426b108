// The commands that only a push subscription has: `towpath sub test` and `towpath sub rotate-secret`.

import type { Command } from 'commander';
import { TowpathError } from '../../base/error.js';
import { checkTopicName } from '../../base/topic-name.js';
import { durationArgumentWithin } from '../terminal/arguments.js';
import { printJson, printLine, printNote } from '../terminal/output.js';
import { addRotationOptions, rotate, type RotationOptions } from '../access/rotation.js';
import { withSession } from '../connection/session.js';
import { commandOnSubscription, nameInFull } from './name.js';
import { formatTable, printable } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

/** The secret alone goes to stdout, so that a script can keep it. */
export function showSecret(secret: string): Promise<void> {
  printNote('Keep this signing secret for the receiver, as it is not shown again:');

  return printLine(secret);
}

function test(topic: string, name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const outcome = await client.admin.testSubscription(topic, name);
    const { delivered, status, error, durationMs } = outcome;

    if (json) {
      await printJson(outcome);
    } else {
      await printLine(
        formatTable([
          ['Delivered', delivered ? 'yes' : 'no'],
          ...(status === null ? [] : [['Status', status]]),
          ['Took', `${Math.round(durationMs)}ms`],
        ]),
      );
    }

    // The error may quote what the receiver answered.
    if (!delivered) {
      throw new TowpathError('UNAVAILABLE', `The sample was not delivered. ${printable(error ?? '')}`);
    }
  });
}

function rotateSecret(
  topic: string,
  name: string,
  options: RotationOptions,
  command: Command,
): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const rotation = await rotate(
      options,
      () => client.admin.describeSubscription(topic, name),
      (wanted) => client.admin.rotateSubscriptionSecret(topic, name, wanted),
    );
    const fate =
      options.overlap === 0
        ? 'The old one signs no more posts.'
        : `The old one also signs posts until ${rotation.overlapEndTime.toISOString()}.`;

    if (json) {
      return printJson({ topic: checkTopicName(topic), name, ...rotation });
    }

    printNote(`Rotated the secret of ${nameInFull(topic, name)}. ${fate}`);
    await showSecret(rotation.secret);
  });
}

export function addPushCommands(sub: Command): void {
  commandOnSubscription(sub, 'test')
    .summary("send a sample to a push subscription's target")
    .description(
      "Send a sample to a push subscription's target, once, and show the outcome. The exit code is 1 if it " +
        'was not delivered.',
    )
    .addHelpText('after', examples('towpath sub test orders hook'))
    .action(test);

  addRotationOptions(commandOnSubscription(sub, 'rotate-secret'))
    .summary("replace an HTTP subscription's signing secret")
    .description(
      "Replace an HTTP subscription's signing secret, and show the new one once. During the overlap, each " +
        'post is signed with both, so the receiver can change over at any time.',
    )
    .option(
      '--overlap <duration>',
      'how long the old secret still signs, from 0s to 30d (default: 24h)',
      durationArgumentWithin('0s', '30d'),
    )
    .addHelpText('after', examples('towpath sub rotate-secret orders hook --overlap 1h'))
    .action(rotateSecret);
}
