// Joins the real host, a broker node and its ports into a running daemon.

import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { systemClock, systemRandom } from '../base/system.js';
import type { NodeOptions } from '../broker/node-options.js';
import { BrokerNode } from '../broker/node.js';
import type { Clock } from '../env/clock.js';
import { claimFormat } from '../history/format.js';
import { LevelAuditStore } from '../history/level-audit-store.js';
import { LevelEventStore } from '../history/level-event-store.js';
import { LevelFigureStore } from '../history/level-figure-store.js';
import { readBootId } from '../host/boot-id.js';
import type { CertificatePaths } from '../host/certificate-files.js';
import { Certificates } from '../host/certificates.js';
import { RealOutbound } from '../host/real-outbound.js';
import { ScryptPasswords } from '../host/scrypt-passwords.js';
import { type DirectoryLock, lockDirectory } from './directory/directory-lock.js';
import { DiskWithReserve } from './directory/disk-reserve.js';
import { DiskScratch } from '../scratch/disk-scratch.js';
import { batchThreads } from './batch-thread.js';
import { type BoundAddresses, endpointsOf, type PortOptions, Ports, reachable } from './ports.js';

export interface DaemonOptions extends PortOptions {
  readonly dataDir: string;

  /** A running node's peer address, through which a new data directory joins. Default: none. */
  readonly join?: string;

  /** Without `join`, a node that is not in `cluster` joins through any that is. Default: false. */
  readonly joinFounders?: boolean;

  /** Default: none. */
  readonly zone?: string;

  /** Default: this machine's host name. */
  readonly machine?: string;

  /** Ends the wait to join. */
  readonly signal?: AbortSignal;

  /** The bytes that this node copies to new replicas in a second, at most. Default: 100 MiB. */
  readonly moveRate?: number;

  /** Turns TLS on for all three ports. */
  readonly tls?: CertificatePaths;

  /** What nodes prove to each other. Default: none, and a node is who it says it is. */
  readonly clusterSecret?: string;

  /** A second one that other nodes may prove, while the secret is rotated. Default: none. */
  readonly acceptedClusterSecret?: string;

  /** Writes are refused below this much free space. Default: 256 MiB, or a tenth of the disk if that is less. */
  readonly minFreeBytes?: number;

  /** Takes every unclean stop for a power cut. For volumes that can lose writes while the machine stays up. */
  readonly distrustUncleanStop?: boolean;

  /** CIDR ranges that subscriptions may push to. Default: public addresses only. */
  readonly pushAllow?: readonly string[];

  /** The mail relay. It may hold a password. Default: none, and mail is refused. */
  readonly smtpUrl?: string;

  /** Default: `towpath` at this machine's name. */
  readonly mailFrom?: string;

  /** A test's, which is believed when it jumps. Default: the system's. */
  readonly clock?: Clock;
}

export interface Daemon extends BoundAddresses {
  /** Resolves once the node is part of a cluster with a quorum. */
  readonly joined: Promise<void>;

  /** Resolves if the node meets a fault that it cannot go on from. */
  readonly failed: Promise<Error>;

  /** Resolves if the node has been removed from the cluster. It should then be closed. */
  readonly removed: Promise<void>;

  /** Waits until all that is due has been settled, and then nothing for `quietMs`. Returns the wall time when more falls due. */
  untilQuiet(quietMs: number, signal: AbortSignal): Promise<number>;

  /** Reads the TLS files now, and not at the next poll. */
  reloadCertificates(): Promise<void>;

  /** Hands over leadership, flushes and releases everything. */
  close(): Promise<void>;
}

function nodeOptionsOf(options: DaemonOptions, bound: BoundAddresses, lock: DirectoryLock): NodeOptions {
  const { nodeId, logger } = options;
  const onFailedWrite = (): void => lock.reopenHistorySoon();

  return {
    nodeId,
    founders: options.cluster,
    join: options.join,
    joinFounders: options.joinFounders,
    moveBytesPerSecond: options.moveRate,
    address: options.advertise ?? reachable(bound.address),
    peerAddress: options.advertisePeer ?? options.cluster?.get(nodeId) ?? reachable(bound.peerAddress),
    endpoints: endpointsOf(options, bound, options.tls !== undefined),
    site: { zone: options.zone ?? '', machine: options.machine ?? hostname() },
    adminPassword: options.adminPassword,
    clusterSecret: options.clusterSecret,
    acceptedClusterSecret: options.acceptedClusterSecret,
    phaseIn: options.phaseIn,
    minFreeBytes: options.minFreeBytes,
    trustsClock: options.clock !== undefined,
    eventStore: new LevelEventStore(lock.database, {
      logger,
      startTimeMs: (options.clock ?? systemClock).wallMs(),
      onDamage: () => void lock.markDamaged(),
      onFailedWrite,
    }),
    auditStore: new LevelAuditStore(lock.database, onFailedWrite),
    figureStore: new LevelFigureStore(lock.database, onFailedWrite),
  };
}

export async function startDaemon(options: DaemonOptions): Promise<Daemon> {
  const { logger, pushAllow, smtpUrl, mailFrom } = options;
  const certificates = options.tls && (await Certificates.load(options.tls, logger));
  const outbound = new RealOutbound({ pushAllow, smtpUrl, mailFrom });
  const ports = new Ports(options, certificates);
  const disk = new DiskWithReserve(resolve(options.dataDir), ports.metrics.observeSync);

  // Taking the lock writes to the disk.
  await disk.makeRoom();

  const lock = await lockDirectory(options.dataDir, logger);
  const scratch = new DiskScratch(resolve(options.dataDir, 'scratch'));

  async function release(): Promise<void> {
    certificates?.close();
    outbound.close();
    await ports.close();
    await scratch.close();
    await lock.release();
  }

  disk.dependOn(lock);
  disk.startKeeping();
  certificates?.poll(systemClock);

  try {
    await claimFormat(lock.database);

    const bound = await ports.listen();
    const bootId = options.distrustUncleanStop ? undefined : await readBootId();
    const env = {
      clock: options.clock ?? systemClock,
      random: systemRandom,
      disk,
      network: ports.network,
      outbound,
      passwords: new ScryptPasswords(),
      batchWorker: batchThreads(),
      scratch,
      logger,
      bootId,
    };
    const settings: NodeOptions = {
      ...nodeOptionsOf(options, bound, lock),
      observeWrite: ports.metrics.observeWrite,
      observeAnonymous: (host, action) => ports.unprotected.enter('access-control', host, action),
    };
    const node = await BrokerNode.start(env, settings, options.signal);
    let closing: Promise<void> | undefined;

    ports.serve(node);

    return {
      ...bound,
      joined: node.joined,
      failed: Promise.race([lock.lost, node.failed]),
      removed: node.removed,
      untilQuiet: (quietMs, signal) => node.subscriptions.untilQuiet(quietMs, signal),
      reloadCertificates: async () => certificates?.reload(),
      close() {
        ports.announceClosing();

        // Without the lock nothing can be flushed, and `failed` has said so.
        return (closing ??= node
          .close()
          .catch((error: unknown) => (lock.isLost ? undefined : Promise.reject(error)))
          .finally(release));
      },
    };
  } catch (error) {
    await release();
    throw error;
  }
}
