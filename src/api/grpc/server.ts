// The gRPC port: the broker's calls, health and reflection.

import { Server, ServerCredentials, type ServerOptions } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { systemClock } from '../../base/system.js';
import { MINUTE_MS } from '../../base/units.js';
import type { BrokerApi } from '../../broker/rpc/broker-api.js';
import type { Logger } from '../../env/logger.js';
import type { TlsMaterial, TlsSource } from '../../env/tls-source.js';
import { SERVICES } from '../../protocol/methods.js';
import { isBulky } from '../../protocol/request-bounds.js';
import { operationsOf } from '../dispatch.js';
import { http2ServersOf, UploadWindows } from './flow-control.js';
import { GrpcCalls } from './calls.js';
import { interceptorOf } from './interceptor.js';
import { GrpcKeepalive } from './keepalive.js';
import { addReflection } from './reflection.js';
import { Traffic } from '../traffic/traffic.js';

/** How long a shutdown lets clients take their last responses. */
const CLOSE_TIMEOUT_MS = 500;

/** So that clients cannot take the file descriptors which the logs need. */
const MAX_CONNECTIONS = 8192;
const DROP_WARNING_INTERVAL_MS = MINUTE_MS;

const SERVER_OPTIONS: ServerOptions = {
  'grpc.max_concurrent_streams': 1024,
  'grpc.enable_channelz': 0,
};

/** grpc-js needs a handler and codecs for each path that it is to accept. */
function intercepted(): never {
  throw new Error('The interceptor serves the calls of the broker');
}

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

export class GrpcServer {
  private readonly server: Server;
  private readonly health = new HealthImplementation();
  private readonly windows: UploadWindows;
  private readonly keepalive = new GrpcKeepalive(systemClock);
  private dropWarnedMs = -Infinity;

  /** Calls that come before the broker is ready wait for it. */
  constructor(
    api: Promise<BrokerApi>,
    private readonly logger: Logger,
    traffic = new Traffic(),
  ) {
    const calls = new GrpcCalls(logger, traffic, this.keepalive);
    const operations = operationsOf(api);
    const methods = operations.map(({ method }) => method);
    const interceptor = interceptorOf(traffic, calls, operations);

    this.server = new Server({ ...SERVER_OPTIONS, interceptors: [interceptor] });
    this.windows = new UploadWindows(new Set(methods.filter(isBulky).map(({ path }) => path)));

    for (const { path } of methods) {
      this.server.register(path, intercepted, intercepted, intercepted, 'unary');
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
    const port = await new Promise<number>((resolve, reject) => {
      this.server.bindAsync(`dns:${address}`, credentials, (error, port) =>
        error ? reject(error) : resolve(port),
      );
    });

    for (const http2Server of http2ServersOf(this.server)) {
      http2Server.maxConnections = MAX_CONNECTIONS;
      http2Server.on('drop', () => this.warnOfDrop());
      this.windows.watch(http2Server);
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
    this.windows.close();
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
