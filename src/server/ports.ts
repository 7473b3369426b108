// A node's ports: for clients, for HTTP and for peers. They are bound before the node starts, which must know its addresses.

import { hostname } from 'node:os';
import { ClientPort } from '../api/client-port.js';
import { GrpcServer } from '../api/grpc/server.js';
import { HttpServer } from '../api/http/server.js';
import { KafkaServer } from '../api/kafka/server.js';
import { Traffic } from '../api/traffic/traffic.js';
import { Metrics } from '../api/metrics.js';
import { UnprotectedClients } from '../api/unprotected-clients.js';
import { formatAddress, parseAddress } from '../base/address.js';
import { Deferred } from '../base/deferred.js';
import { messageOf, TowpathError } from '../base/error.js';
import { isClosed, type PhaseIn, stageOf } from '../base/protection.js';
import { systemClock } from '../base/system.js';
import type { NodeOptions } from '../broker/node-options.js';
import type { BrokerApi } from '../broker/rpc/broker-api.js';
import type { BrokerNode } from '../broker/node.js';
import type { Logger } from '../env/logger.js';
import type { TlsSource } from '../env/tls-source.js';
import { TcpNetwork } from '../host/tcp-network.js';
import type { KafkaOptions, Parts } from '../kafka/api.js';

const SCHEME = /^https?:\/\//;

export interface PortOptions extends Partial<KafkaOptions> {
  readonly nodeId: number;

  /** `host:port`. Port 0 picks a free one. */
  readonly listen: string;
  readonly httpListen: string;
  readonly peerListen: string;

  /** A second port for clients, who are told the nodes' public addresses there. Default: none. */
  readonly publicListen?: string;

  /** Whether the ports for clients also speak Kafka's protocol. Default: true. */
  readonly kafka?: boolean;

  /** The founding nodes' peer addresses. Default: this node alone. */
  readonly cluster?: ReadonlyMap<number, string>;

  /** Default: the address listened on, with this machine's name in place of a wildcard. */
  readonly advertise?: string;
  readonly advertiseHttp?: string;

  /** For clients outside the network. The second may begin with its scheme. Default: none. */
  readonly advertisePublic?: string;
  readonly advertisePublicHttp?: string;

  /** Default: this node's address in `cluster`, or else as for `advertise`. */
  readonly advertisePeer?: string;

  /** The web origins whose pages may call the HTTP port. Default: none. */
  readonly corsOrigin?: readonly string[];

  /** That of the user `admin`. With it, access control is on. Default: none, and anyone may do anything. */
  readonly adminPassword?: string;

  /** The protections that are on their way between off and on. Default: none. */
  readonly phaseIn?: PhaseIn;

  /** Opens `/metrics`. Default: none, and an admin may read them. */
  readonly metricsToken?: string;
  readonly logger: Logger;
}

/** As really bound. */
export interface BoundAddresses {
  readonly address: string;
  readonly httpAddress: string;
  readonly peerAddress: string;
}

export class ListenError extends TowpathError {
  /** `flag` is the one that the user can change the address with. */
  constructor(
    readonly address: string,
    flag: string,
    cause: unknown,
  ) {
    const message = messageOf(cause).includes('EADDRINUSE')
      ? `The address ${address} is already in use. Stop the program that has it, or choose another with ${flag}.`
      : `Cannot listen on ${address} (${/\bE[A-Z_]{4,}\b/.exec(messageOf(cause))?.[0] ?? messageOf(cause)}). ` +
        `Give ${flag} an address of this machine.`;

    super('CANNOT_START', message, { cause });
  }
}

/** Returns the address that was bound. */
async function bind(flag: string, address: string, listen: () => Promise<number>): Promise<string> {
  const { host } = parseAddress(address);

  try {
    return formatAddress({ host, port: await listen() });
  } catch (error) {
    throw new ListenError(address, flag, error);
  }
}

/** Puts this machine's name in place of a wildcard. */
export function reachable(bound: string): string {
  const { host, port } = parseAddress(bound);

  return host === '0.0.0.0' || host === '::' ? formatAddress({ host: hostname(), port }) : bound;
}

export function endpointsOf(
  options: PortOptions,
  bound: BoundAddresses,
  tls: boolean,
): NodeOptions['endpoints'] {
  const urlOf = (address: string): string =>
    SCHEME.test(address) ? address : `${tls ? 'https' : 'http'}://${address}`;

  return {
    url: urlOf(options.advertiseHttp ?? reachable(bound.httpAddress)),
    publicAddress: options.advertisePublic ?? '',
    publicUrl: options.advertisePublicHttp === undefined ? '' : urlOf(options.advertisePublicHttp),
    tls,
  };
}

/** Every name that the operator has given this node. */
function hostNamesOf(options: PortOptions): string[] {
  const { listen, httpListen, advertise, advertiseHttp, advertisePeer, cluster, nodeId } = options;
  const publicOnes = [options.advertisePublic, options.advertisePublicHttp?.replace(SCHEME, '')];

  return [listen, httpListen, advertise, advertiseHttp, advertisePeer, ...publicOnes, cluster?.get(nodeId)]
    .filter((address) => address !== undefined)
    .map((address) => parseAddress(reachable(address)).host);
}

export class Ports {
  readonly network: TcpNetwork;
  readonly unprotected: UnprotectedClients;
  readonly metrics: Metrics;

  private readonly api = new Deferred<BrokerApi>();
  private readonly kafkaParts = new Deferred<Parts>();
  private readonly clients: ClientPort;
  private readonly grpc: GrpcServer;
  private readonly http: HttpServer;
  private node: BrokerNode | undefined;

  constructor(
    private readonly options: PortOptions,
    certificates: TlsSource | undefined,
  ) {
    const { logger, adminPassword, metricsToken, phaseIn, kafka = true } = options;
    const accessControl = stageOf(adminPassword !== undefined, phaseIn?.['access-control']);
    const isTlsOptional = phaseIn?.tls === 'optional';
    const traffic = new Traffic();

    this.unprotected = new UnprotectedClients(systemClock, logger);
    this.metrics = new Metrics(this.unprotected);
    this.network = new TcpNetwork(certificates, isTlsOptional);
    this.grpc = new GrpcServer(this.api.promise, logger, traffic);
    this.clients = new ClientPort(
      {
        grpc: this.grpc,
        kafka: kafka ? new KafkaServer(this.kafkaParts.promise, logger, traffic) : undefined,
      },
      logger,
      certificates,
      isTlsOptional ? this.unprotected : undefined,
    );
    this.http = new HttpServer(this.api.promise, {
      logger,
      traffic,
      certificates,
      isTlsOptional,
      unprotected: this.unprotected,
      metrics: this.metrics,
      metricsToken,
      hostNames: isClosed(accessControl) ? 'any' : hostNamesOf(options),
      corsOrigins: options.corsOrigin,
      accessControl,
      hasStarted: () => this.node !== undefined,
      isReady: () => this.node?.isReady ?? false,
    });
  }

  async listen(): Promise<BoundAddresses> {
    const { listen, httpListen, peerListen, publicListen } = this.options;

    if (publicListen !== undefined) {
      await bind('--public-listen', publicListen, () =>
        this.clients.listen(publicListen, { isPublic: true }),
      );
    }

    return {
      address: await bind('--listen', listen, () => this.clients.listen(listen)),
      httpAddress: await bind('--http-listen', httpListen, () => this.http.listen(httpListen)),
      peerAddress: await bind('--peer-listen', peerListen, () => this.network.listen(peerListen)),
    };
  }

  /** Calls have waited until now. */
  serve(node: BrokerNode): void {
    const { autoCreateTopics = false, defaultPartitions = 1 } = this.options;

    this.node = node;
    this.kafkaParts.resolve({ ...node.core, options: { autoCreateTopics, defaultPartitions } });
    this.api.resolve(node.api);
    this.metrics.watch(() => node.takeReadings());
    this.grpc.setServing(true);
  }

  announceClosing(): void {
    this.grpc.setServing(false);
  }

  async close(): Promise<void> {
    this.network.close();
    this.metrics.close();
    this.clients.stopListening();
    await Promise.all([this.grpc.close(), this.http.close()]);
    this.clients.close();
    this.unprotected.close();
  }
}
