// One node's life in this process, from its start to a signal or a fault. Importing this loads the whole server.

import { resolve } from 'node:path';
import { format } from 'node:util';
import { setLogger } from '@grpc/grpc-js';
import { PROTECTION_NAMES, PROTECTIONS } from '../../base/protection.js';
import type { Logger } from '../../env/logger.js';
import { exposedListener, type LoadedConfig, openingsOf } from '../../server/config/config.js';
import { type Daemon, startDaemon } from '../../server/daemon.js';
import { createLogger } from '../../server/logger.js';
import { keepNewFilesPrivate } from '../../server/directory/private-directory.js';
import { whenAborted } from '../terminal/interrupt.js';
import { tuneV8 } from './tune-v8.js';

function warnOfExposure(config: LoadedConfig, logger: Logger): void {
  const fields = { node: config.nodeId };

  if (exposedListener(config) === undefined) {
    return;
  }

  for (const { lack, risk } of openingsOf(config)) {
    logger.warn(fields, `There is ${lack}: anyone who can connect may ${risk}`);
  }

  if (config.tlsCert === undefined) {
    logger.warn(fields, 'TLS is off: tokens and messages travel in the clear. Give --tls-cert and --tls-key');
  }
}

function warnOfUnfinishedRounds(
  { nodeId: node, phaseIn, acceptedClusterSecret }: LoadedConfig,
  logger: Logger,
): void {
  for (const protection of PROTECTIONS) {
    const subject = `This node is phasing in ${PROTECTION_NAMES[protection]}`;

    if (phaseIn?.[protection] === 'optional') {
      logger.warn(
        { node },
        `${subject}, and still serves those who come without it. Once every node and client has it, restart each node with --phase-in ${protection}=required`,
      );
    } else if (phaseIn?.[protection] === 'required') {
      logger.warn(
        { node },
        `${subject}, and still links with nodes on which it is optional. Once every node requires it, restart each without --phase-in ${protection}=required`,
      );
    }
  }

  if (acceptedClusterSecret !== undefined) {
    logger.warn(
      { node },
      'This node accepts a second cluster secret. Once every node has the new one in --cluster-secret-file, restart each without --accept-cluster-secret-file',
    );
  }
}

/** Resolves once the node has closed. A stop that comes during start-up takes effect when that is done. */
export async function runNode(
  config: LoadedConfig,
  stop: AbortSignal,
  onListening: (daemon: Daemon) => void = () => {},
): Promise<void> {
  const { nodeId, tlsCert: cert, tlsKey: key, tlsCa: ca } = config;
  const tls = cert !== undefined && key !== undefined ? { cert, key, ca } : undefined;
  const dataDir = resolve(config.dataDir);
  const logger = createLogger(config.logLevel);

  // grpc-js would print lines of its own among the log's, for faults that it also reports to its caller.
  setLogger({ error: (...parts: unknown[]) => logger.debug({ source: 'grpc-js' }, format(...parts)) });

  if (stop.aborted) {
    return;
  }

  tuneV8();
  keepNewFilesPrivate();

  const starting = startDaemon({ ...config, dataDir, tls, logger, signal: stop });

  process.on('SIGHUP', () => void starting.then((started) => started.reloadCertificates()).catch(() => {}));

  const daemon = await starting.catch((error: unknown) => (stop.aborted ? undefined : Promise.reject(error)));

  if (daemon === undefined) {
    return;
  }

  const { address, httpAddress, peerAddress } = daemon;

  // No orderly close: after a fault, what the node holds in memory must not reach its disk or its peers.
  void daemon.failed.then((error) => {
    logger.error({ node: nodeId, err: error }, `The node cannot go on: ${error.message}`);
    process.exit(1);
  });

  logger.info({ node: nodeId, address, httpAddress, peerAddress, dataDir }, 'Listening');

  warnOfExposure(config, logger);
  warnOfUnfinishedRounds(config, logger);
  onListening(daemon);
  await Promise.race([
    whenAborted(stop),
    daemon.removed.then(() =>
      logger.warn(
        { node: nodeId, dataDir },
        'This node has been removed from the cluster. Its data directory can be deleted',
      ),
    ),
  ]);

  logger.info({ node: nodeId }, 'Stopping');
  await daemon.close();
  logger.info({ node: nodeId }, 'Stopped');
}
