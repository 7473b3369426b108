// `towpath cluster`: how the nodes are doing, and evening them out.

import { type Command, Option } from 'commander';
import { someOf, TowpathError } from '../../base/error.js';
import { hasQuorum } from '../../client/admin/cluster-view.js';
import type { ClusterDescription } from '../../client/index.js';
import { durationArgument } from '../terminal/arguments.js';
import { waitForHealth } from './health.js';
import { describeMoves, formatMoves, NO_WAIT_OPTION, waitForMoves } from './moves.js';
import { formatNodes } from './node.js';
import { countOf, printJson, printLine, printWarning } from '../terminal/output.js';
import { addRecoverCommand } from './recover.js';
import { report } from '../terminal/report.js';
import { clientOptionsOf, withSession } from '../connection/session.js';
import { formatTable } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

const MAX_PRINTED_WARNINGS = 10;

function printWarnings({ warnings }: ClusterDescription): void {
  warnings.slice(0, MAX_PRINTED_WARNINGS).forEach(({ message }) => printWarning(message));

  if (warnings.length > MAX_PRINTED_WARNINGS) {
    printWarning(`--json shows ${countOf(warnings.length - MAX_PRINTED_WARNINGS, 'more warning')}.`);
  }
}

function formatProblems({ problems }: ClusterDescription): string {
  return formatTable([['PROBLEM', 'DETAIL'], ...problems.map(({ kind, message }) => [kind, message])]);
}

function formatLevel({ featureLevel, nodes }: ClusterDescription): string {
  const highest = Math.max(featureLevel, ...nodes.map((node) => node.featureLevel ?? 0));
  const behind = nodes.filter((node) => node.featureLevel !== highest).map(({ id }) => `node ${id}`);

  return highest === featureLevel || behind.length === 0
    ? String(featureLevel)
    : `${featureLevel} (level ${highest} waits for ${someOf(behind)})`;
}

function formatCluster(cluster: ClusterDescription): string {
  const facts = formatTable([
    ['Cluster', cluster.clusterId ?? 'not formed yet'],
    ['Health', cluster.healthy ? 'healthy' : countOf(cluster.problems.length, 'problem')],
    ['Metadata leader', cluster.metadataLeader ?? 'none'],
    ['Feature level', formatLevel(cluster)],
    ['Topics', cluster.topicCount],
    ['Partitions', cluster.partitionCount],
    ['Seen from node', cluster.nodeId],
  ]);

  return [facts, formatNodes(cluster), ...(cluster.healthy ? [] : [formatProblems(cluster)])].join('\n\n');
}

function formatHealth(cluster: ClusterDescription): string {
  const counts = [
    countOf(cluster.nodes.length, 'node'),
    countOf(cluster.topicCount, 'topic'),
    countOf(cluster.partitionCount, 'partition'),
  ];

  return cluster.healthy ? `Healthy: ${counts.join(', ')}.` : formatProblems(cluster);
}

async function health({ wait: waitMs }: { wait?: number }, command: Command): Promise<void> {
  const { target, json } = clientOptionsOf(command);
  const cluster = waitMs
    ? await waitForHealth(target, waitMs)
    : await withSession(command, ({ client }) => client.admin.describeCluster());
  const [first, ...others] = cluster.problems;

  await (json ? printJson(cluster) : printLine(formatHealth(cluster)));
  printWarnings(cluster);

  if (first !== undefined) {
    const more = others.length === 0 ? '' : ` (and ${countOf(others.length, 'more problem')})`;

    const verdict = hasQuorum(cluster)
      ? 'The cluster is not healthy'
      : `The cluster is not healthy as node ${cluster.nodeId} sees it, which is not part of a quorum`;

    throw new TowpathError('UNAVAILABLE', `${verdict}: ${first.message}${more}`);
  }
}

function describe(_options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const cluster = await client.admin.describeCluster();

    await (json ? printJson(cluster) : printLine(formatCluster(cluster)));
    printWarnings(cluster);
  });
}

function rebalance({ dryRun, wait }: { dryRun?: boolean; wait: boolean }, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const moves = await client.admin.rebalanceCluster({ dryRun });

    if (!json && moves.length > 0) {
      await printLine(formatMoves(moves));
    }

    if (wait && !dryRun) {
      await waitForMoves(client, ({ moveCount }) => moveCount === 0);
    }

    await report(
      json,
      { dryRun: dryRun ?? false, moves },
      dryRun ? `${countOf(moves.length, 'partition')} would move.` : describeMoves(moves, wait),
    );
  });
}

export function addClusterCommand(program: Command): void {
  const cluster = program
    .command('cluster')
    .description('look at the cluster, rebalance it or recover it')
    .addHelpText('after', examples('towpath cluster health --wait 30s', 'towpath cluster describe'));

  cluster
    .command('health')
    .summary('check that the cluster is healthy')
    .description(
      'Exit 0 if every node is up, every partition has a leader, every replica is caught up and sound, and nothing is moving. ' +
        'Replicas that share a zone or a machine get a warning.',
    )
    .addOption(
      new Option('--wait [duration]', 'keep trying for this long, through refused connections too')
        .preset('30s')
        .argParser(durationArgument),
    )
    .addHelpText('after', examples('towpath cluster health', 'towpath cluster health --wait 1m'))
    .action(health);

  cluster
    .command('describe')
    .description('show the nodes, what each holds, and any problems')
    .addHelpText('after', examples('towpath cluster describe', 'towpath cluster describe --json'))
    .action(describe);

  cluster
    .command('rebalance')
    .summary('spread replicas and leaders evenly')
    .description('Move replicas and leaders until they are spread evenly over the active nodes that are up.')
    .option('--dry-run', 'only show what would move')
    .option(...NO_WAIT_OPTION)
    .addHelpText('after', examples('towpath cluster rebalance --dry-run', 'towpath cluster rebalance'))
    .action(rebalance);

  addRecoverCommand(cluster);
}
