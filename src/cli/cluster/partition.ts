// `towpath partition`: what an operator may have to do to one partition.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import { checkTopicName, isReserved } from '../../base/topic-name.js';
import { integerArgument } from '../terminal/arguments.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { countOf } from '../terminal/output.js';
import { report } from '../terminal/report.js';
import { withSession } from '../connection/session.js';
import { examples } from '../terminal/usage.js';

function describeRemains(startOffset: number, endOffset: number): string {
  return endOffset === startOffset
    ? 'no messages'
    : `${countOf(endOffset - startOffset, 'message')}, at offsets ${startOffset} to ${endOffset - 1}`;
}

async function acceptLoss(
  spelling: string,
  partition: number,
  { yes }: { yes?: boolean },
  command: Command,
): Promise<void> {
  // The health report names a partition of dead letters by its reserved topic.
  const topic = isReserved(spelling) ? spelling : checkTopicName(spelling);

  if (!yes) {
    await confirm(`give up the lost messages of partition ${partition} of topic ${quote(topic)}`);
  }

  await withSession(command, async ({ client, json }) => {
    const { startOffset, endOffset } = await client.admin.acceptLoss(topic, partition);

    await report(
      json,
      { topic, partition, startOffset, endOffset },
      `Partition ${partition} of topic ${quote(topic)} is back with ${describeRemains(startOffset, endOffset)}. ` +
        `Offsets from ${endOffset} on will be used again.`,
    );
  });
}

export function addPartitionCommand(program: Command): void {
  const partition = program
    .command('partition')
    .description('repair a partition')
    .addHelpText('after', examples('towpath partition accept-loss orders 0'));

  partition
    .command('accept-loss')
    .summary('bring back a partition of which no whole copy is left')
    .description(
      'Bring back a partition that is offline because no replica has a whole copy, with the most that any has ' +
        'left. Every node must be up, or removed as dead. The offsets of the lost messages are used again. Files that were ' +
        'set aside as damaged stay on disk; "towpath log verify" lists them.',
    )
    .argument('<topic>')
    .argument('<partition>', 'its number, from 0', integerArgument(0))
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath partition accept-loss orders 0 --yes'))
    .action(acceptLoss);
}
