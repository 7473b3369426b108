// gRPC on the client port: the broker's calls, health and reflection.

import type { Socket } from 'node:net';
import { type ConnectionInjector, Server, ServerCredentials, type ServerOptions } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { systemClock } from '../../base/system.js';
import type { BrokerApi } from '../../broker/rpc/broker-api.js';
import type { Logger } from '../../env/logger.js';
import { SERVICES } from '../../protocol/methods.js';
import { isBulky } from '../../protocol/request-bounds.js';
import { operationsOf } from '../dispatch.js';
import { http2ServersOf, UploadWindows } from './flow-control.js';
import { GrpcCalls, markAsPublic } from './calls.js';
import { interceptorOf } from './interceptor.js';
import { GrpcKeepalive } from './keepalive.js';
import { addReflection } from './reflection.js';
import { Traffic } from '../traffic/traffic.js';

/** How long a shutdown lets clients take their last responses. */
const CLOSE_TIMEOUT_MS = 500;

const SERVER_OPTIONS: ServerOptions = {
  'grpc.max_concurrent_streams': 1024,
  'grpc.enable_channelz': 0,
};

/** grpc-js needs a handler and codecs for each path that it is to accept. */
function intercepted(): never {
  throw new Error('The interceptor serves the calls of the broker');
}

export class GrpcServer {
  private readonly server: Server;
  private readonly health = new HealthImplementation();
  private readonly windows: UploadWindows;
  private readonly keepalive = new GrpcKeepalive(systemClock);
  private readonly injector: ConnectionInjector;

  /** Calls that come before the broker is ready wait for it. */
  constructor(api: Promise<BrokerApi>, logger: Logger, traffic = new Traffic()) {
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
    this.injector = this.server.createConnectionInjector(ServerCredentials.createInsecure());

    for (const http2Server of http2ServersOf(this.server)) {
      this.windows.watch(http2Server);
      this.keepalive.watch(http2Server);
    }
  }

  /** Takes a connection of the client port, which has ended its TLS. */
  accept(socket: Socket, isPublic: boolean): void {
    if (isPublic) {
      markAsPublic(socket);
    }

    this.injector.injectConnection(socket);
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
}
