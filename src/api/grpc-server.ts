// The gRPC port: the broker's calls, health and reflection.

import { Server, ServerCredentials, type ServerOptions } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { BrokerApi } from '../broker/broker-api.js';
import type { Logger } from '../env/logger.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../record/format.js';
import { type Method, methods, SERVICES } from '../record/methods.js';
import { withWideWindows } from './flow-control.js';
import { GrpcCalls, type Route } from './grpc-calls.js';
import { reflectionOf } from './reflection.js';

/** How long a shutdown lets clients take their last responses. */
const CLOSE_TIMEOUT_MS = 500;

const SERVER_OPTIONS: ServerOptions = {
  'grpc.max_receive_message_length': MAX_GRPC_MESSAGE_BYTES,
  'grpc.max_concurrent_streams': 1024,

  // Frees the streams of a client that vanished without closing its socket.
  'grpc.keepalive_time_ms': 30_000,
  'grpc.keepalive_timeout_ms': 60_000,
  'grpc.enable_channelz': 0,
};

/** Each method is served by the broker's call of the same name. */
function routeOf(calls: GrpcCalls, api: Promise<BrokerApi>, name: keyof typeof methods): Route {
  const method = methods[name] as Method<unknown, unknown>;
  const serve = async (...args: unknown[]): Promise<void> => {
    const broker = await api;

    return Reflect.apply(broker[name], broker, args) as Promise<void>;
  };

  if (method.kind === 'unary') {
    return calls.unary(method, serve);
  }

  return method.kind === 'server_streaming' ? calls.serverStream(method, serve) : calls.duplex(method, serve);
}

export class GrpcServer {
  private readonly server = new Server(SERVER_OPTIONS);
  private readonly health = new HealthImplementation();

  /** Calls that come before the broker is ready wait for it. */
  constructor(api: Promise<BrokerApi>, logger: Logger) {
    const calls = new GrpcCalls(logger);

    for (const name of Object.keys(methods) as (keyof typeof methods)[]) {
      const { definition, handler } = routeOf(calls, api, name);

      this.server.addService({ [name]: definition }, { [name]: handler });
    }

    this.setServing(false);
    this.health.addToServer(this.server);
    reflectionOf(SERVICES).addToServer(this.server);
  }

  /** Returns the port. */
  listen(address: string): Promise<number> {
    const bind = (): Promise<number> =>
      new Promise((resolve, reject) => {
        this.server.bindAsync(`dns:${address}`, ServerCredentials.createInsecure(), (error, port) =>
          error ? reject(error) : resolve(port),
        );
      });

    return withWideWindows(this.server, bind);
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
}
