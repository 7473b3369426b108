// `towpath cluster recover`: going on from one node when a majority is gone for good.

import type { Command } from 'commander';
import type { Recovery } from '../../server/recover-directory.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { interruptSignal } from '../terminal/interrupt.js';
import { countOf, printJson, printLine, printNote, withProgress } from '../terminal/output.js';
import { refuseServerOption, wantsJson } from '../connection/session.js';
import { formatTable } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

const LOSSES = {
  whole: 'nothing',
  recent: 'records after the last',
  partial: 'records after the last; this copy may be far behind',
  none: 'everything; this node had no copy',
};

function timeOf(timeMs: number): string | null {
  return timeMs === 0 ? null : new Date(timeMs).toISOString();
}

function formatPartitions({ partitions }: Recovery): string {
  return formatTable([
    ['TOPIC', 'PARTITION', 'END', 'LAST-RECORD', 'MAY-BE-LOST'],
    ...partitions.map(({ topic, partition, endOffset, lastAppendTimeMs, copy }) => [
      topic,
      partition,
      endOffset,
      timeOf(lastAppendTimeMs) ?? '-',
      LOSSES[copy],
    ]),
  ]);
}

function adviceOn({ nodeId, clusterId, droppedNodes, metadataDamaged, setAside }: Recovery): string[] {
  return [
    `Node ${nodeId} is now the only node of cluster ${clusterId}. ${countOf(droppedNodes.length, 'other node')} dropped.`,
    metadataDamaged
      ? 'Its metadata was damaged: every change to topics, subscriptions and grants after the damage is lost.'
      : 'The latest changes to topics, subscriptions and grants may be lost too. Check them, revoked grants above all.',
    ...setAside.map((path) => `No known topic claims ${path}; "towpath log dump" prints it.`),
    'Offsets from END on will be used again. Start this node, restart the clients, and add empty nodes with --join:',
    'topics get their replicas back as nodes come.',
  ];
}

async function recover(
  { dataDir, yes }: { dataDir: string; yes?: boolean },
  command: Command,
): Promise<void> {
  refuseServerOption(command, '--data-dir');

  if (!yes) {
    await confirm(`give up every other node, and all that is not in ${dataDir}`);
  }

  const { recoverDirectory } = await import('../../server/recover-directory.js');
  const recovery = await withProgress(
    () => `Recovering ${dataDir}`,
    () => recoverDirectory(dataDir, interruptSignal()),
  );

  if (wantsJson(command)) {
    const partitions = recovery.partitions.map(({ lastAppendTimeMs, ...partition }) => ({
      ...partition,
      lastAppendTime: timeOf(lastAppendTimeMs),
    }));

    await printJson({ ...recovery, partitions });
  } else {
    await printLine(formatPartitions(recovery));
    printNote(`\n${adviceOn(recovery).join('\n')}`);
  }
}

export function addRecoverCommand(cluster: Command): void {
  cluster
    .command('recover')
    .summary('go on from one stopped node, after a majority is lost for good')
    .description(
      "Make a stopped node's data directory a new cluster of one, with all that it holds, and say what may be " +
        'lost. The other nodes can never rejoin with their data. Copy the directory first.',
    )
    .requiredOption('--data-dir <dir>', "the survivor's data directory")
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath cluster recover --data-dir /var/lib/towpath'))
    .action(recover);
}
