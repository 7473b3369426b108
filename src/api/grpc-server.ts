// The gRPC port: the broker's calls, health and reflection.

import { Server, ServerCredentials, type ServerOptions } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { BrokerApi } from '../broker/broker-api.js';
import type { Logger } from '../env/logger.js';
import { AdminService } from '../gen/towpath/v1/admin_pb.js';
import { BrokerService } from '../gen/towpath/v1/broker_pb.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../record/format.js';
import { methods } from '../record/methods.js';
import { withWideWindows } from './flow-control.js';
import { GrpcCalls, type Route } from './grpc-calls.js';
import { reflectionOf } from './reflection.js';

const SERVICES = [BrokerService, AdminService];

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

function routesOf(calls: GrpcCalls, api: Promise<BrokerApi>): Record<keyof typeof methods, Route> {
  return {
    publish: calls.unary(methods.publish, async (...args) => (await api).publish(...args)),
    produce: calls.duplex(methods.produce, async (...args) => (await api).produce(...args)),
    read: calls.serverStream(methods.read, async (...args) => (await api).read(...args)),
    fetch: calls.unary(methods.fetch, async (...args) => (await api).fetch(...args)),
    locate: calls.unary(methods.locate, async (...args) => (await api).locate(...args)),
    createTopic: calls.unary(methods.createTopic, async (...args) => (await api).createTopic(...args)),
    getTopic: calls.unary(methods.getTopic, async (...args) => (await api).getTopic(...args)),
    listTopics: calls.unary(methods.listTopics, async (...args) => (await api).listTopics(...args)),
    updateTopic: calls.unary(methods.updateTopic, async (...args) => (await api).updateTopic(...args)),
    deleteTopic: calls.unary(methods.deleteTopic, async (...args) => (await api).deleteTopic(...args)),
    acceptLoss: calls.unary(methods.acceptLoss, async (...args) => (await api).acceptLoss(...args)),
    getCluster: calls.unary(methods.getCluster, async (call) => (await api).getCluster(call)),
  };
}

export class GrpcServer {
  private readonly server = new Server(SERVER_OPTIONS);
  private readonly health = new HealthImplementation();

  /** Calls that come before the broker is ready wait for it. */
  constructor(api: Promise<BrokerApi>, logger: Logger) {
    for (const [name, { definition, handler }] of Object.entries(routesOf(new GrpcCalls(logger), api))) {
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
