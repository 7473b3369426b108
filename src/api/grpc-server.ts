// The gRPC port: the broker's calls, health and reflection.

import { Server, ServerCredentials, type ServerOptions } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { systemClock } from '../base/system.js';
import { MINUTE_MS } from '../base/units.js';
import type { BrokerApi } from '../broker/broker-api.js';
import type { Logger } from '../env/logger.js';
import type { TlsMaterial, TlsSource } from '../env/tls-source.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../record/format.js';
import { SERVICES } from '../record/methods.js';
import { type Operation, operationsOf } from './dispatch.js';
import { http2ServersOf, withWideWindows } from './flow-control.js';
import { GrpcCalls, type Route } from './grpc-calls.js';
import { GrpcIntake } from './grpc-intake.js';
import { GrpcKeepalive } from './grpc-keepalive.js';
import { addReflection } from './reflection.js';

/** How long a shutdown lets clients take their last responses. */
const CLOSE_TIMEOUT_MS = 500;

/** So that clients cannot take the file descriptors which the logs need. */
const MAX_CONNECTIONS = 8192;
const DROP_WARNING_INTERVAL_MS = MINUTE_MS;

const SERVER_OPTIONS: ServerOptions = {
  'grpc.max_receive_message_length': MAX_GRPC_MESSAGE_BYTES,
  'grpc.max_concurrent_streams': 1024,
  'grpc.enable_channelz': 0,
};

/** grpc-js gives new connections the new certificate, and leaves the open ones alone. */
class ReloadingCredentials extends ServerCredentials {
  constructor(certificates: TlsSource) {
    const pair = (): TlsMaterial => ({ cert: certificates.current.cert, key: certificates.current.key });

    super({}, pair());
    certificates.onChange(() => this.updateSecureContextOptions(pair()));
  }

  override _equals(other: ServerCredentials): boolean {
    return other === this;
  }
}

function routeOf(calls: GrpcCalls, { method, serve }: Operation): Route {
  if (method.kind === 'unary') {
    return calls.unary(method, serve);
  }

  return method.kind === 'server_streaming' ? calls.serverStream(method, serve) : calls.duplex(method, serve);
}

export class GrpcServer {
  private readonly server = new Server(SERVER_OPTIONS);
  private readonly health = new HealthImplementation();
  private readonly intake: GrpcIntake;
  private readonly keepalive = new GrpcKeepalive(systemClock);
  private dropWarnedMs = -Infinity;

  /** Calls that come before the broker is ready wait for it. */
  constructor(
    api: Promise<BrokerApi>,
    private readonly logger: Logger,
  ) {
    const calls = new GrpcCalls(logger);
    const operations = operationsOf(api);
    const duplexes = operations.filter(({ method }) => method.kind === 'bidi_streaming');

    this.intake = new GrpcIntake(new Set(duplexes.map(({ method }) => method.path)));

    for (const operation of operations) {
      const { definition, handler } = routeOf(calls, operation);

      this.server.addService({ [definition.path]: definition }, { [definition.path]: handler });
    }

    this.setServing(false);
    this.health.addToServer(this.server);
    addReflection(this.server, SERVICES);
  }

  /** Returns the port. */
  async listen(address: string, certificates?: TlsSource): Promise<number> {
    const credentials = certificates
      ? new ReloadingCredentials(certificates)
      : ServerCredentials.createInsecure();
    const bind = (): Promise<number> =>
      new Promise((resolve, reject) => {
        this.server.bindAsync(`dns:${address}`, credentials, (error, port) =>
          error ? reject(error) : resolve(port),
        );
      });

    const port = await withWideWindows(this.server, bind);

    for (const http2Server of http2ServersOf(this.server)) {
      http2Server.maxConnections = MAX_CONNECTIONS;
      http2Server.on('drop', () => this.warnOfDrop());
      this.intake.watch(http2Server);
      this.keepalive.watch(http2Server);
    }

    return port;
  }

  setServing(isServing: boolean): void {
    for (const service of ['', ...SERVICES.map(({ typeName }) => typeName)]) {
      this.health.setStatus(service, isServing ? 'SERVING' : 'NOT_SERVING');
    }
  }

  async close(): Promise<void> {
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, CLOSE_TIMEOUT_MS);

      this.server.tryShutdown(() => {
        clearTimeout(timer);
        resolve();
      });
    });

    this.server.forceShutdown();
  }

  private warnOfDrop(): void {
    if (performance.now() - this.dropWarnedMs >= DROP_WARNING_INTERVAL_MS) {
      this.dropWarnedMs = performance.now();
      this.logger.warn(
        { connections: MAX_CONNECTIONS },
        'The gRPC port is full, and drops new connections. Share one client in each program, or add nodes',
      );
    }
  }
}
