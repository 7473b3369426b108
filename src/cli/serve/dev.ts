// `towpath dev`: a cluster on this machine, of real processes.

import { type Command, Option } from 'commander';
import { TowpathError } from '../../base/error.js';
import { SECOND_MS } from '../../base/units.js';
import { abortable } from '../../base/wait.js';
import { parseOrigin } from '../../server/config/origin.js';
import { LOG_LEVELS } from '../../server/config/settings.js';
import { argument, integerArgument, repeated } from '../terminal/arguments.js';
import { type DevCluster, type DevClusterOptions, PORTS_PER_NODE, startDevCluster } from './dev-cluster.js';
import { waitForHealth } from '../cluster/health.js';
import { interruptSignal } from '../terminal/interrupt.js';
import { printJson, printLine, printNote, printWarning } from '../terminal/output.js';
import { refuseServerOption, wantsJson } from '../connection/session.js';
import { formatTable } from '../terminal/table.js';
import { examples, UsageError } from '../terminal/usage.js';

const MAX_NODES = 9;
const HEALTH_WAIT_MS = 60 * SECOND_MS;

async function announce(
  { dataDir, nodes }: DevCluster,
  servers: readonly string[],
  json: boolean,
): Promise<void> {
  const described = await Promise.all(
    nodes.map(async ({ id, listening, peerAddress, process: { pid } }) => ({
      id,
      ...(await listening),
      peerAddress,
      pid,
    })),
  );

  if (json) {
    return printJson({ servers, dataDir, nodes: described });
  }

  const rows = described.map((node) => Object.values(node).map(String));

  printNote(formatTable([['NODE', 'ADDRESS', 'HTTP-ADDRESS', 'PEER-ADDRESS', 'PID'], ...rows]));
  printNote(`\nThe cluster is healthy, with its data in ${dataDir}. Ctrl-C stops it.`);
  printNote('Give these addresses to --server, or set TOWPATH_SERVER to them:');

  return printLine(servers.join(','));
}

/** Only ends by throwing. The loss of some nodes does not end it, as killing one is a way to try out failover. */
async function supervise(cluster: DevCluster, json: boolean, stop: AbortSignal): Promise<never> {
  const servers = await Promise.all(cluster.nodes.map(async (node) => (await node.listening).address));
  const [problem] = (await waitForHealth({ servers }, HEALTH_WAIT_MS, stop)).problems;

  if (problem !== undefined) {
    throw new TowpathError('CANNOT_START', `The cluster did not become healthy: ${problem.message}`);
  }

  await announce(cluster, servers, json);
  await Promise.all(
    cluster.nodes.map(async ({ id, ended }) => {
      const how = await ended;

      if (!stop.aborted) {
        printWarning(`Node ${id} has ended (${how}).`);
      }
    }),
  );

  throw new TowpathError('UNAVAILABLE', 'Every node has ended.');
}

async function dev(options: DevClusterOptions, command: Command): Promise<void> {
  refuseServerOption(command, '--port');

  if (options.port + options.nodes * PORTS_PER_NODE > 2 ** 16) {
    throw new UsageError(
      `--port ${options.port} leaves too few ports: each node has ${PORTS_PER_NODE}. Use a lower one.`,
    );
  }

  const stop = interruptSignal();
  const cluster = await startDevCluster(options);

  try {
    await abortable(supervise(cluster, wantsJson(command), stop), stop);
  } catch (error) {
    if (!stop.aborted) {
      throw error;
    }
  } finally {
    await Promise.all(cluster.nodes.map((node) => node.stop()));
  }
}

export function addDevCommand(program: Command): Command {
  return program
    .command('dev')
    .summary('run a cluster on this machine')
    .description('Run a cluster of real processes on loopback, and print its addresses once it is healthy.')
    .option('--nodes <count>', 'how many nodes', integerArgument(1, MAX_NODES), 3)
    .option(
      '--port <port>',
      `the first node's port; the others follow in steps of ${PORTS_PER_NODE}, and 0 picks free ports`,
      integerArgument(0, 65_535),
      7400,
    )
    .option('--data-dir <dir>', 'keep the data here (default: a temporary directory, removed on exit)')
    .option(
      '--cors-origin <url...>',
      'let web pages from this origin call the HTTP API; repeatable',
      repeated(argument(parseOrigin)),
    )
    .addOption(new Option('--log-level <level>', "the nodes' logging").choices(LOG_LEVELS).default('error'))
    .option('--json', 'print the addresses and process ids as JSON')
    .addHelpText('after', examples('towpath dev', 'towpath dev --nodes 5 --port 0 --json'))
    .action(dev);
}
