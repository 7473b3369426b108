// `towpath node`: the cluster's nodes, and taking one out.

import type { Command } from 'commander';
import { TowpathError } from '../../base/error.js';
import type { ClusterDescription, NodeDescription, Problem } from '../../client/index.js';
import { integerArgument } from '../terminal/arguments.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import { describeMoves, NO_WAIT_OPTION, waitForMoves } from './moves.js';
import { printJson, printLine } from '../terminal/output.js';
import { report } from '../terminal/report.js';
import { withSession } from '../connection/session.js';
import { formatTable } from '../terminal/table.js';
import { examples } from '../terminal/usage.js';

function describeState({ id, up, state }: NodeDescription, problems: readonly Problem[]): string {
  const isFull = problems.some(({ kind, node }) => kind === 'DISK_FULL' && node === id);

  return [up ? 'up' : 'down', state !== 'active' && state, isFull && 'disk full'].filter(Boolean).join(', ');
}

export function formatNodes({ nodes, problems }: ClusterDescription): string {
  return formatTable([
    ['NODE', 'STATE', 'ADDRESS', 'PEER-ADDRESS', 'METADATA', 'REPLICAS', 'LEADS', 'ZONE', 'MACHINE'],
    ...nodes.map((node) => [
      node.id,
      describeState(node, problems),
      node.address ?? '-',
      node.peerAddress,
      node.metadataVoter ? 'voter' : 'learner',
      node.replicaCount,
      node.leaderCount,
      node.zone ?? '-',
      node.machine ?? '-',
    ]),
  ]);
}

/** Throws if someone has called off the drain that is being waited for. */
function findUnlessActive(nodes: readonly NodeDescription[], id: number): NodeDescription | undefined {
  const node = nodes.find((other) => other.id === id);

  if (node?.state === 'active') {
    throw new TowpathError('CANCELLED', `Node ${id} has been made active again meanwhile.`);
  }

  return node;
}

function list(_options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const cluster = await client.admin.describeCluster();

    // Everything that a `list` prints has a name.
    const named = cluster.nodes.map((node) => ({ name: String(node.id), ...node }));

    await (json ? printJson(named) : printLine(formatNodes(cluster)));
  });
}

function drain(
  id: number,
  { cancel, wait }: { cancel?: boolean; wait: boolean },
  command: Command,
): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const moves = await client.admin.drainNode(id, { cancel });

    if (wait && !cancel) {
      await waitForMoves(client, ({ nodes, problems }) => {
        const node = findUnlessActive(nodes, id);
        const isMetadataMoving = problems.some(
          ({ kind, topic }) => kind === 'REPLICA_MOVING' && topic === null,
        );

        return node === undefined || (node.replicaCount + node.leaderCount === 0 && !isMetadataMoving);
      });
    }

    const sentence = cancel
      ? `Node ${id} is active. To give it back what has left, run "towpath cluster rebalance".`
      : `${wait ? 'Drained' : 'Draining'} node ${id}. ${describeMoves(moves, wait)}`;

    await report(json, { id, moves }, sentence);
  });
}

async function remove(
  id: number,
  { yes, wait, dead }: { yes?: boolean; dead?: boolean; wait: boolean },
  command: Command,
): Promise<void> {
  if (!yes) {
    await confirm(
      dead ? `give up node ${id} and all that only it holds` : `remove node ${id} from the cluster`,
    );
  }

  await withSession(command, async ({ client, json }) => {
    const moves = await client.admin.removeNode(id, { dead });

    if (wait) {
      await waitForMoves(client, ({ nodes }) => findUnlessActive(nodes, id)?.state !== 'leaving');
    }

    await report(
      json,
      { id, moves },
      `${wait ? 'Removed' : 'Removing'} node ${id}. ${describeMoves(moves, wait)}`,
    );
  });
}

export function addNodeCommand(program: Command): void {
  const node = program
    .command('node')
    .description('list, drain and remove nodes')
    .addHelpText('after', examples('towpath node list', 'towpath node drain 3', 'towpath node remove 3'));

  node
    .command('list')
    .description('show the nodes and what each holds')
    .addHelpText('after', examples('towpath node list --json'))
    .action(list);

  node
    .command('drain')
    .summary('move every replica off a node')
    .description(
      'Move every replica off a node, and give it no new ones. It stays in the cluster and serves clients.',
    )
    .argument('<id>', "the node's id", integerArgument(1))
    .option('--cancel', 'make a node that is draining or leaving active again')
    .option(...NO_WAIT_OPTION)
    .addHelpText('after', examples('towpath node drain 3', 'towpath node drain 3 --cancel'))
    .action(drain);

  node
    .command('remove')
    .summary('take a node out of the cluster for good')
    .description(
      'Drain a node, which may be down, and then take it out of the cluster. Its process ends, and its data ' +
        'directory cannot be used again.',
    )
    .argument('<id>', "the node's id", integerArgument(1))
    .option('--dead', 'give it up at once, with all that only it holds; switch it off first')
    .option(...YES_OPTION)
    .option(...NO_WAIT_OPTION)
    .addHelpText('after', examples('towpath node remove 3', 'towpath node remove 3 --dead --yes'))
    .action(remove);
}
