// The HTTP port: its connections and their bounds, the health checks, and the routes behind the guard.

import { once } from 'node:events';
import { createServer, type RequestListener, type Server, type ServerOptions } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { Code } from '@connectrpc/connect';
import { fastify, type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { parseAddress } from '../../base/address.js';
import { quote, TowpathError } from '../../base/error.js';
import { KIB, MINUTE_MS, SECOND_MS } from '../../base/units.js';
import type { BrokerApi } from '../../broker/rpc/broker-api.js';
import type { Logger } from '../../env/logger.js';
import type { TlsMaterial, TlsSource } from '../../env/tls-source.js';
import { addConnectRoutes } from './connect-routes.js';
import { addConsoleAssets, addConsolePages } from '../console-files.js';
import { noteFailure, operationsOf } from '../dispatch.js';
import { takePlainToo } from '../optional-tls.js';
import { HttpCalls } from './calls.js';
import { withCors } from './cors.js';
import { bodyOf, headersOf, HttpError, statusOf } from './errors.js';
import { addFollowRoute } from './follow-route.js';
import { checkProvenance, type HostNames } from './guard.js';
import { addMessageRoute } from './message-route.js';
import { addMetricsRoute, type MetricsOptions } from './metrics-route.js';
import { addPullRoutes } from './pull-routes.js';
import { addSessionRoutes } from './session-routes.js';
import type { Traffic } from '../traffic/traffic.js';

const MAX_CONNECTIONS = 1024;
const SILENCE_TIMEOUT_MS = 2 * MINUTE_MS;

/** How long a shutdown lets clients take their last responses. */
const CLOSE_TIMEOUT_MS = 500;

const SERVER_OPTIONS = {
  maxHeaderSize: 16 * KIB,
  headersTimeout: 10 * SECOND_MS,
  requestTimeout: MINUTE_MS,
  connectionsCheckingInterval: 2 * SECOND_MS,

  // Longer than load balancers keep an idle connection, so that they never reuse one that we have closed.
  keepAliveTimeout: 75 * SECOND_MS,

  // TCP's own, which ends the quiet streams of a client that vanished.
  keepAlive: true,
  keepAliveInitialDelay: 30 * SECOND_MS,
} satisfies ServerOptions;

/** For every answer on the port, so that none can be framed, or taken for another type. */
const SAFETY_HEADERS = {
  'content-security-policy': "default-src 'none'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
};

export interface HttpOptions extends MetricsOptions {
  readonly traffic: Traffic;
  readonly logger: Logger;
  readonly certificates: TlsSource | undefined;
  readonly isTlsOptional?: boolean;
  readonly hostNames: HostNames;

  /** Whose pages may call, as browsers spell them. Default: none. */
  readonly corsOrigins?: readonly string[] | undefined;
  readonly isReady: () => boolean;
}

function serverOf(
  listener: RequestListener,
  { certificates, isTlsOptional, unprotected }: HttpOptions,
): Server {
  if (certificates === undefined) {
    return createServer(SERVER_OPTIONS, listener);
  }

  const pair = (): TlsMaterial => ({ cert: certificates.current.cert, key: certificates.current.key });
  const handshakeTimeout = SERVER_OPTIONS.headersTimeout;
  const server = createTlsServer({ ...SERVER_OPTIONS, ...pair(), handshakeTimeout }, listener);

  certificates.onChange(() => server.setSecureContext(pair()));

  if (isTlsOptional) {
    takePlainToo(server, handshakeTimeout, unprotected);
  }

  return server;
}

/** No route has a schema. Saying so saves loading the compilers for them. */
function noCompiler(): never {
  throw new Error('Routes check their own input');
}

export class HttpServer {
  private readonly app: FastifyInstance;
  private readonly sockets = new Set<Socket>();

  /** Calls that come before the broker is ready wait for it. */
  constructor(
    api: Promise<BrokerApi>,
    private readonly options: HttpOptions,
  ) {
    const { logger, hostNames, accessControl, corsOrigins = [] } = options;
    const calls = new HttpCalls(options.traffic);

    this.app = fastify({
      serverFactory: (listener) => serverOf(withCors(corsOrigins, listener), options),
      schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
      routerOptions: { maxParamLength: SERVER_OPTIONS.maxHeaderSize },
      frameworkErrors: (_, request, reply) =>
        this.fail(
          new TowpathError('INVALID_ARGUMENT', 'The path is not percent-encoded UTF-8.'),
          request,
          reply,
        ),
    });

    // Routes read their own bodies, whatever the content type, and within the budget of `HttpCalls`.
    for (const method of this.app.supportedMethods) {
      this.app.addHttpMethod(method, { hasBody: false, overrideExisting: true });
    }

    this.app.addHook('onRequest', (_, reply, done) => {
      void reply.headers(SAFETY_HEADERS);
      done();
    });
    this.app.setErrorHandler((error, request, reply) => this.fail(TowpathError.from(error), request, reply));
    this.app.setNotFoundHandler((request, reply) => {
      // The preflight of a page that may not call gets the reason that its request would.
      if (request.method === 'OPTIONS') {
        checkProvenance(request.raw, hostNames, corsOrigins);
      }

      this.failUnrouted(request, reply);
    });
    this.addHealthRoutes();
    addConsoleAssets(this.app);

    void this.app.register(async (guarded) => {
      guarded.addHook('onRequest', (request, _, done) => {
        checkProvenance(request.raw, hostNames, corsOrigins);
        done();
      });
      addConnectRoutes(guarded, operationsOf(api), calls, logger);
      addMessageRoute(guarded, api, calls);
      addPullRoutes(guarded, api, calls);
      addFollowRoute(guarded, api, calls, logger);
      addMetricsRoute(guarded, api, calls, options);
      addSessionRoutes(guarded, api, calls, accessControl);
      addConsolePages(guarded);
    });
  }

  /** Returns the port. */
  async listen(address: string): Promise<number> {
    const { server } = this.app;

    server.maxConnections = MAX_CONNECTIONS;
    server.timeout = SILENCE_TIMEOUT_MS;
    server.on('connection', (socket: Socket) => {
      this.sockets.add(socket);
      socket.once('close', () => this.sockets.delete(socket));
    });

    await this.app.ready();
    await once(server.listen(parseAddress(address)), 'listening');

    // A connection that cannot be accepted, say for want of file descriptors, is its client's to retry.
    server.on('error', () => {});

    return (server.address() as AddressInfo).port;
  }

  async close(): Promise<void> {
    const timer = setTimeout(() => this.sockets.forEach((socket) => socket.destroy()), CLOSE_TIMEOUT_MS);

    await new Promise((resolve) => this.app.server.close(resolve));
    clearTimeout(timer);
  }

  /** They tell nothing and change nothing, so a probe may call them by any name. */
  private addHealthRoutes(): void {
    this.app.get('/healthz', async () => ({ status: 'ok' }));
    this.app.get('/readyz', async () => {
      if (!this.options.isReady()) {
        throw new TowpathError(
          'UNAVAILABLE',
          'The node is starting, stopping or without a quorum. Use another.',
        );
      }

      return { status: 'ok' };
    });
  }

  private failUnrouted(request: FastifyRequest, reply: FastifyReply): void {
    const [url = ''] = request.url.split('?');
    const allowed = ['POST', 'GET'].filter((method) => this.app.findRoute({ method, url }) !== null);
    const advice = 'Use POST /v1/topics/NAME/messages, or POST /towpath.v1.SERVICE/METHOD.';

    // The method is an allowed one when a route has found no such file.
    if (allowed.length === 0 || allowed.includes(request.method)) {
      this.fail(
        new HttpError(404, 'INVALID_ARGUMENT', `Nothing is served at ${quote(url)}. ${advice}`, {
          // What Connect's clients make of a 404, and what gRPC says of an unknown method.
          code: Code.Unimplemented,
        }),
        request,
        reply,
      );
    } else {
      const error = new HttpError(
        405,
        'INVALID_ARGUMENT',
        `${quote(url)} takes no ${request.method}. Use ${allowed.join(' or ')}.`,
      );

      this.fail(error, request, reply.header('allow', allowed.join(', ')));
    }
  }

  private fail(error: TowpathError, request: FastifyRequest, reply: FastifyReply): void {
    noteFailure(this.options.logger, request.routeOptions.url ?? '', error);
    void reply.code(statusOf(error)).headers(headersOf(error)).send(bodyOf(error));
  }
}
