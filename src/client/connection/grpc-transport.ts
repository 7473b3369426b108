// The SDK's transport over grpc-js.

import { fromBinary } from '@bufbuild/protobuf';
import {
  type ChannelOptions,
  Client,
  type ClientReadableStream,
  connectivityState,
  Metadata,
  type ServiceError,
  status,
} from '@grpc/grpc-js';
import { asBuffer } from '../../base/bytes.js';
import { TowpathError } from '../../base/error.js';
import { errorFromWire } from '../../base/error-codec.js';
import { PendingWrites } from '../../base/pending-writes.js';
import { systemClock } from '../../base/system.js';
import { DAY_MS, formatSize, MIB, SECOND_MS } from '../../base/units.js';
import { abortReason, onAbort, timedOut } from '../../base/wait.js';
import { ErrorSchema } from '../../gen/towpath/v1/error_pb.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../../record/format.js';
import { ERROR_TRAILER, type Method } from '../../protocol/methods.js';
import { channelCredentials } from './grpc-connector.js';
import { GrpcPipeline } from './grpc-pipeline.js';
import { LinkClock } from './link-clock.js';
import { LinkWatch, Ticker } from './link-watch.js';
import { explainTlsFailure } from './tls-failure.js';
import type { CallLimits, Channel, Duplex, ResponseListener, Security, Transport } from './transport.js';

/** grpc-js keeps a deadline in a timer, which overflows at 25 days. */
const LONGEST_DEADLINE_MS = 20 * DAY_MS;

const CHANNEL_OPTIONS: ChannelOptions = {
  'grpc.max_receive_message_length': MAX_GRPC_MESSAGE_BYTES,
  'grpc-node.flow_control_window': 8 * MIB,

  // Pings give a node with nothing to say a reason to be heard. A late answer proves nothing, so `LinkWatch` judges.
  'grpc.keepalive_time_ms': 1000,
  'grpc.keepalive_timeout_ms': LONGEST_DEADLINE_MS,

  // The SDK does its own retrying, and a new channel must not inherit an old one's backoff.
  'grpc.enable_retries': 0,
  'grpc.use_local_subchannel_pool': 1,
  'grpc.service_config_disable_resolution': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_channelz': 0,
};

const CONGESTION_MEMORY_MS = 5 * SECOND_MS;

/** Needs no credentials, and its request is empty. */
const PROBE_PATH = '/grpc.health.v1.Health/Check';

const HANG_UP = /Failed to connect|Protocol error|Connection closed|ECONNRESET|EPIPE/;

function serializerOf<Request>(method: Method<Request, unknown>): (request: Request) => Buffer {
  return (request) => asBuffer(method.request.encode(request));
}

/** gRPC allows eight digits. */
function timeoutHeader(timeoutMs: number): string {
  const wholeMs = Math.max(Math.ceil(Math.min(timeoutMs, LONGEST_DEADLINE_MS)), 1);

  return wholeMs < 1e8 ? `${wholeMs}m` : `${Math.ceil(wholeMs / SECOND_MS)}S`;
}

const ticker = new Ticker(systemClock);

class GrpcChannel implements Channel {
  isBroken = false;
  private hasConnected = false;
  private readonly linkClock = new LinkClock(systemClock);
  private congestionListener: ((durationMs: number) => void) | undefined;
  private readonly watch = new LinkWatch(systemClock, ticker, {
    probe: (timeoutMs) => this.probe(timeoutMs),
    onCongestion: (durationMs) => {
      this.linkClock.discount(durationMs);
      this.congestionListener?.(durationMs);
    },
  });

  // These hold the token, so they are out of the reach of `inspect` and `JSON.stringify`.
  readonly #client: Client;
  readonly #security: Security;

  constructor(
    private readonly address: string,
    security: Security,
  ) {
    const credentials = channelCredentials(address, security.tls, (socket) => this.watch.attach(socket));

    this.#client = new Client(`dns:${address}`, credentials, CHANNEL_OPTIONS);
    this.#security = security;
    this.watchState(connectivityState.IDLE);
  }

  async whenConnected({ signal, timeoutMs }: CallLimits): Promise<void> {
    const channel = this.#client.getChannel();
    const deadline = Date.now() + timeoutMs;
    const stopListening = onAbort(signal, () => this.close());
    let state = channel.getConnectivityState(true);
    let isLate = false;

    while (!isLate && (state === connectivityState.IDLE || state === connectivityState.CONNECTING)) {
      isLate = await new Promise((resolve) =>
        channel.watchConnectivityState(state, deadline, (error) => resolve(error !== undefined)),
      );
      state = channel.getConnectivityState(false);
    }

    stopListening();

    if (isLate) {
      throw timedOut();
    }
  }

  onCongestion(listener: (durationMs: number) => void): void {
    this.congestionListener = listener;
  }

  unary<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    { signal, timeoutMs }: CallLimits,
  ): Promise<Response> {
    return new Promise((resolve, reject) => {
      this.throwIfBroken();

      const headers = this.headers();
      let isLate = false;

      // grpc-js is not told the deadline, since it would count the time on a slow link. Nor is the node, while its
      // answer may have to wait there.
      headers.set(
        'grpc-timeout',
        timeoutHeader(this.linkClock.hasStoodStillWithin(CONGESTION_MEMORY_MS) ? Infinity : timeoutMs),
      );

      const call = this.#client.makeUnaryRequest(
        method.path,
        serializerOf(method),
        method.response.decode,
        request,
        headers,
        (error, response) => {
          stopListening();
          deadline.cancel();

          if (error) {
            reject(isLate ? timedOut().withOutcome('unknown') : this.translate(error, signal));
          } else {
            resolve(response as Response);
          }
        },
      );
      const stopListening = onAbort(signal, () => call.cancel());
      const deadline = this.linkClock.after(timeoutMs, () => {
        isLate = true;
        call.cancel();
      });

      call.once('status', this.watch.beginCall());
    });
  }

  serverStream<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    signal: AbortSignal,
  ): AsyncIterable<Response> {
    this.throwIfBroken();

    const call = this.#client.makeServerStreamRequest(
      method.path,
      serializerOf(method),
      method.response.decode,
      request,
      this.headers(),
    );

    call.once('status', this.watch.beginCall());

    return this.responsesOf(call, signal);
  }

  duplex<Request, Response>(
    method: Method<Request, Response>,
    signal: AbortSignal,
  ): Duplex<Request, Response> {
    this.throwIfBroken();

    const call = this.#client.makeBidiStreamRequest(
      method.path,
      serializerOf(method),
      method.response.decode,
      this.headers(),
    );
    const writes = new PendingWrites();

    call.once('status', () => writes.end());
    call.once('status', this.watch.beginCall());

    return {
      send: (request) => writes.add((callback) => call.write(request, callback)),
      end: () => call.end(),
      responses: this.responsesOf(call, signal),
    };
  }

  pipeline<Request, Response>(
    method: Method<Request, Response>,
    signal: AbortSignal,
    listener: ResponseListener<Response>,
  ): (request: Request) => void {
    this.throwIfBroken();

    const endStream = this.watch.beginStream();
    const pipeline = new GrpcPipeline(
      this.#client.getChannel(),
      method,
      this.headers(),
      this.watch,
      (response) => listener.onResponse(response),
      (ending) => {
        const error = Object.assign(new Error(ending.details), ending);

        stopListening();
        endStream();
        listener.onEnd(ending.code === status.OK ? undefined : this.translate(error, signal));
      },
    );
    const stopListening = onAbort(signal, () => pipeline.cancel());

    return (request) => pipeline.write(request);
  }

  close(): void {
    this.isBroken = true;
    this.#client.close();
  }

  /**
   * A connection can be lost while no call is open to fail. grpc-js would then connect again, hold new calls for
   * as long as a frozen node leaves that unanswered, and not know if another node had taken the address.
   */
  private watchState(known: connectivityState): void {
    const channel = this.#client.getChannel();

    channel.watchConnectivityState(known, Infinity, () => {
      if (known === connectivityState.READY) {
        this.isBroken = true;
      } else if (!this.isBroken) {
        const state = channel.getConnectivityState(false);

        this.hasConnected ||= state === connectivityState.READY;
        this.watchState(state);
      }
    });
  }

  private probe(timeoutMs: number): Promise<boolean> {
    const same = (bytes: Buffer): Buffer => bytes;

    // A closed client makes no new call, though its old ones go on.
    if (this.isBroken) {
      return Promise.resolve(true);
    }

    return new Promise((resolve) =>
      this.#client.makeUnaryRequest(
        PROBE_PATH,
        same,
        same,
        Buffer.alloc(0),
        { deadline: Date.now() + timeoutMs },
        (error) => resolve(error?.code !== status.DEADLINE_EXCEEDED),
      ),
    );
  }

  private headers(): Metadata {
    const headers = new Metadata();

    if (this.#security.authorization !== undefined) {
      headers.set('authorization', this.#security.authorization);
    }

    return headers;
  }

  private throwIfBroken(): void {
    if (this.isBroken) {
      throw new TowpathError('UNAVAILABLE', `The connection to ${this.address} broke.`);
    }
  }

  /** The stream's own iterator would drop the responses that came just before an error. */
  private async *responsesOf<Response>(
    call: ClientReadableStream<Response>,
    signal: AbortSignal,
  ): AsyncIterable<Response> {
    const stopListening = onAbort(signal, () => call.cancel());
    let failure: ServiceError | undefined;
    let hasEnded = false;
    let wake = (): void => {};

    call.on('readable', () => wake());
    call.on('error', (error: ServiceError) => (failure = error));
    call.on('status', () => {
      hasEnded = true;
      wake();
    });

    try {
      for (let response = call.read(); response !== null || !hasEnded; response = call.read()) {
        if (response === null) {
          await new Promise<void>((resolve) => (wake = resolve));
        } else {
          yield response as Response;
        }
      }
    } finally {
      stopListening();
      call.cancel();
    }

    if (failure !== undefined) {
      throw this.translate(failure, signal);
    }
  }

  private translate(error: ServiceError, signal: AbortSignal): TowpathError {
    const [detail] = error.metadata.get(ERROR_TRAILER);

    if (error.code === status.UNAUTHENTICATED && this.#security.authorization === undefined) {
      return new TowpathError(
        'UNAUTHENTICATED',
        `${this.address} needs credentials, and no token was given. Give one (the token option, --token or ` +
          'TOWPATH_TOKEN), or run "towpath login".',
      );
    }

    if (detail instanceof Buffer) {
      return errorFromWire(fromBinary(ErrorSchema, detail));
    }

    if (signal.aborted) {
      return abortReason(signal).withOutcome('unknown');
    }

    if (error.code === status.DEADLINE_EXCEEDED) {
      return timedOut().withOutcome('unknown');
    }

    if (error.code === status.RESOURCE_EXHAUSTED && error.details.includes('larger than max')) {
      return new TowpathError('INVALID_ARGUMENT', `A request is over ${formatSize(MAX_GRPC_MESSAGE_BYTES)}.`);
    }

    this.isBroken = true;

    return this.connectionFailure(error);
  }

  private connectionFailure(error: ServiceError): TowpathError {
    const { address, hasConnected } = this;
    const details = { outcome: 'unknown', cause: error } as const;
    const isPlain = this.#security.tls === undefined;
    const tlsFailure = isPlain || hasConnected ? undefined : explainTlsFailure(address, error.details);

    if (tlsFailure !== undefined) {
      return new TowpathError('UNAVAILABLE', tlsFailure, { ...details, retryable: false });
    }

    // A TLS server says nothing that a plain client could read, so this is as sure as one can be.
    if (isPlain && !hasConnected && HANG_UP.test(error.details)) {
      return new TowpathError(
        'UNAVAILABLE',
        `Cannot reach ${address} (it hung up). If it serves TLS, use the tls option, --tls or --tls-ca FILE. ` +
          'If not, check its log.',
        details,
      );
    }

    if (this.watch.hasGivenUp) {
      return new TowpathError('UNAVAILABLE', `Cannot reach ${address} (it has fallen silent).`, details);
    }

    const cause =
      /\bE[A-Z_]{4,}\b/.exec(error.details)?.[0] ?? error.details.replace(/\.?\s*Resolution note.*/s, '');

    return new TowpathError('UNAVAILABLE', `Cannot reach ${address} (${cause}).`, details);
  }
}

export const grpcTransport: Transport = (address, security = {}) => new GrpcChannel(address, security);
