// Joins the real host, a broker node and the gRPC port into a running daemon.

import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { GrpcServer } from '../api/grpc-server.js';
import { formatAddress, parseAddress } from '../base/address.js';
import { Deferred } from '../base/deferred.js';
import { messageOf, TowpathError } from '../base/error.js';
import { systemClock, systemRandom } from '../base/system.js';
import type { BrokerApi } from '../broker/broker-api.js';
import { BrokerNode } from '../broker/node.js';
import type { Clock } from '../env/clock.js';
import type { Logger } from '../env/logger.js';
import { LevelAuditStore } from '../history/level-audit-store.js';
import { LevelEventStore } from '../history/level-event-store.js';
import { readBootId } from '../host/boot-id.js';
import { RealOutbound } from '../host/real-outbound.js';
import { ScryptPasswords } from '../host/scrypt-passwords.js';
import { TcpNetwork } from '../host/tcp-network.js';
import { lockDirectory } from './directory-lock.js';
import { DiskWithReserve } from './disk-reserve.js';

export interface DaemonOptions {
  readonly dataDir: string;
  readonly nodeId: number;

  /** `host:port`. Port 0 picks a free one. */
  readonly listen: string;
  readonly peerListen: string;

  /** The founding nodes' peer addresses. Default: this node alone. */
  readonly cluster?: ReadonlyMap<number, string>;

  /** Default: the address listened on, with this machine's name in place of a wildcard. */
  readonly advertise?: string;

  /** Default: this node's address in `cluster`, or else as for `advertise`. */
  readonly advertisePeer?: string;

  /** That of the user `admin`. With it, access control is on. Default: none, and anyone may do anything. */
  readonly adminPassword?: string;

  /** What nodes prove to each other. Default: none, and a node is who it says it is. */
  readonly clusterSecret?: string;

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
  readonly logger: Logger;

  /** Default: the system's. */
  readonly clock?: Clock;
}

export interface Daemon {
  /** As really bound. */
  readonly address: string;
  readonly peerAddress: string;

  /** Resolves once the node is part of a cluster with a quorum. */
  readonly joined: Promise<void>;

  /** Resolves if the node meets a fault that it cannot go on from. */
  readonly failed: Promise<Error>;

  /** Waits until all that is due has been settled, and then nothing for `quietMs`. Returns the wall time when more falls due. */
  drain(quietMs: number, signal: AbortSignal): Promise<number>;

  /** Hands over leadership, flushes and releases everything. */
  close(): Promise<void>;
}

/** Returns the address that was bound. */
async function bind(flag: string, address: string, listen: () => Promise<number>): Promise<string> {
  const { host } = parseAddress(address);

  try {
    return formatAddress({ host, port: await listen() });
  } catch (error) {
    const message = messageOf(error).includes('EADDRINUSE')
      ? `The address ${address} is already in use. Stop the program that has it, or choose another with ${flag}.`
      : `Cannot listen on ${address} (${/\bE[A-Z_]{4,}\b/.exec(messageOf(error))?.[0] ?? messageOf(error)}). ` +
        `Give ${flag} an address of this machine.`;

    throw new TowpathError('CANNOT_START', message, { cause: error });
  }
}

function reachable(bound: string): string {
  const { host, port } = parseAddress(bound);

  return host === '0.0.0.0' || host === '::' ? formatAddress({ host: hostname(), port }) : bound;
}

export async function startDaemon(options: DaemonOptions): Promise<Daemon> {
  const { nodeId, logger, pushAllow, smtpUrl, mailFrom } = options;
  const outbound = new RealOutbound({ pushAllow, smtpUrl, mailFrom });
  const disk = new DiskWithReserve(resolve(options.dataDir));

  // Taking the lock writes to the disk.
  await disk.makeRoom();

  const lock = await lockDirectory(options.dataDir, logger);
  const api = new Deferred<BrokerApi>();
  const grpc = new GrpcServer(api.promise, logger);
  const network = new TcpNetwork();

  async function release(): Promise<void> {
    outbound.close();
    network.close();
    await grpc.close();
    await lock.release();
  }

  disk.startKeeping();

  try {
    const address = await bind('--listen', options.listen, () => grpc.listen(options.listen));
    const peerAddress = await bind('--peer-listen', options.peerListen, () =>
      network.listen(options.peerListen),
    );
    const advertisedPeer = options.advertisePeer ?? options.cluster?.get(nodeId) ?? reachable(peerAddress);
    const bootId = options.distrustUncleanStop ? undefined : await readBootId();
    const env = {
      clock: options.clock ?? systemClock,
      random: systemRandom,
      disk,
      network,
      outbound,
      passwords: new ScryptPasswords(),
      logger,
      bootId,
    };
    const node = await BrokerNode.start(env, {
      nodeId,
      founders: options.cluster ?? new Map([[nodeId, advertisedPeer]]),
      address: options.advertise ?? reachable(address),
      peerAddress: advertisedPeer,
      adminPassword: options.adminPassword,
      clusterSecret: options.clusterSecret,
      minFreeBytes: options.minFreeBytes,
      history: new LevelEventStore(lock.database, { logger, onDamage: () => void lock.markDamaged() }),
      auditStore: new LevelAuditStore(lock.database),
    });
    let closing: Promise<void> | undefined;

    api.resolve(node.api);
    grpc.setServing(true);

    return {
      address,
      peerAddress,
      joined: node.joined,
      failed: node.failed,
      drain: (quietMs, signal) => node.subscriptions.drain(quietMs, signal),
      close() {
        grpc.setServing(false);

        return (closing ??= node.close().finally(release));
      },
    };
  } catch (error) {
    await release();
    throw error;
  }
}
