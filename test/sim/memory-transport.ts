// The SDK's transport in memory: calls go through the real codecs to a node's BrokerApi, on the fake clock.

import { Deferred } from '../../src/base/deferred.js';
import { TowpathError } from '../../src/base/error.js';
import { errorFromWire, errorToWire } from '../../src/base/error-codec.js';
import { Queue } from '../../src/base/queue.js';
import { abortReason, Condition, linkSignals, onAbort, sharedAbortController } from '../../src/base/wait.js';
import type { BrokerApi } from '../../src/broker/rpc/broker-api.js';
import type { Channel } from '../../src/client/connection/transport.js';
import type { Clock } from '../../src/env/clock.js';
import { methods } from '../../src/protocol/methods.js';
import { ClientLink, Lane } from './client-link.js';
import type { ProcessClock } from './fake-clock.js';

/** As in the SDK's gRPC options. */
const KEEPALIVE_INTERVAL_MS = 2000;
const KEEPALIVE_TIMEOUT_MS = 4000;

/** One run of a node's process, as clients meet it. */
export interface Endpoint {
  readonly api: BrokerApi;

  /** What it runs there waits while the process is paused, and never runs once it is dead. */
  readonly clock: ProcessClock;
  readonly link: ClientLink;

  /** Aborted when the process's connections are reset. After a power cut, that is at the next start. */
  readonly ended: AbortSignal;
}

/** One direction of a stream. A writer's callback tells it when the reader has taken its item. */
class Pipe<T> {
  private readonly items = new Queue<{ item: T; taken: () => void }>();
  private readonly changed = new Condition();
  private ending: { error?: TowpathError } | undefined;

  write(item: T, taken: () => void): void {
    this.items.push({ item, taken });
    this.changed.notify();
  }

  end(error?: TowpathError): void {
    this.ending ??= { error };
    this.changed.notify();
  }

  /** Ends at once. What has not been read is lost. */
  destroy(error: TowpathError): void {
    if (this.ending === undefined) {
      this.items.drain().forEach(({ taken }) => taken());
      this.end(error);
    }
  }

  async forEach(accept: (item: T) => Promise<void> | undefined): Promise<void> {
    for await (const item of this) {
      await accept(item);
    }
  }

  async *[Symbol.asyncIterator](): AsyncIterator<T> {
    for (;;) {
      await this.changed.until(() => this.items.length > 0 || this.ending !== undefined);

      const next = this.items.shift();

      if (next === undefined) {
        break;
      }

      next.taken();
      yield next.item;
    }

    if (this.ending?.error !== undefined) {
      throw this.ending.error;
    }
  }
}

export class MemoryChannel implements Channel {
  private readonly severed = sharedAbortController();
  private readonly link: ClientLink;
  private readonly outbound: Lane;
  private readonly inbound: Lane;
  private isClosed = false;
  private isReset = false;
  private openCalls = 0;
  private isPinging = false;

  /** With no endpoint, the connection is refused. */
  constructor(
    private readonly clock: Clock,
    readonly address: string,
    private readonly endpoint: Endpoint | undefined,
    private readonly token?: string,
  ) {
    this.link = endpoint?.link ?? new ClientLink();
    this.outbound = new Lane(endpoint?.clock ?? clock, this.link);
    this.inbound = new Lane(clock, this.link);

    if (endpoint === undefined) {
      this.sever();
    }
  }

  get isBroken(): boolean {
    return this.isClosed || this.severed.signal.aborted || this.endpoint?.ended.aborted === true;
  }

  /** Resets the connection: what is on its way, in either direction, is lost. */
  sever(): void {
    this.isReset = true;
    this.severed.abort();
  }

  async unary(method, request, { signal, timeoutMs }) {
    const timer = this.clock.after(timeoutMs, () => scope.abort(new TowpathError('TIMED_OUT', 'Timed out.')));
    const { scope, release } = linkSignals([signal]);
    const { responses } = this.open(method, scope.signal, async (api, call, _, sink) => {
      await sink.send(await api({ ...call, timeoutMs }, copy(method.request, request)));
    });

    try {
      for await (const response of responses) {
        return response;
      }

      throw new Error('A unary call ended with no response.');
    } finally {
      timer.cancel();
      release();
    }
  }

  serverStream(method, request, signal) {
    return this.open(method, signal, (api, call, _, sink) => api(call, copy(method.request, request), sink))
      .responses;
  }

  duplex(method, signal) {
    return this.open(method, signal, (api, call, requests, sink) => api(call, requests, sink));
  }

  pipeline(method, signal, listener) {
    const { send, responses } = this.duplex(method, signal);

    async function receive() {
      for await (const response of responses) {
        listener.onResponse(response);
      }
    }

    receive().then(
      () => listener.onEnd(),
      (error) => listener.onEnd(error),
    );

    return (request) => void send(request);
  }

  close(): void {
    this.isClosed = true;
  }

  private open(method, signal, serve) {
    const requests = new Pipe();
    const responses = new Pipe();
    const { scope, release } = linkSignals([signal, this.severed.signal, this.endpoint?.ended]);
    const serverSide = sharedAbortController();
    const name = Object.keys(methods).find((key) => methods[key] === method);
    const toServer = (action) => this.endpoint && this.outbound.send(action);
    const toClient = (action) => this.inbound.send(action);

    // What the client sent before it gave up still arrives, perhaps much later. Only a reset loses it.
    const carry = (send, pipe, item) => {
      const taken = new Deferred();
      const stopListening = onAbort(scope.signal, () => taken.resolve());

      if (!scope.signal.aborted) {
        send(
          () => (pipe === requests ? this.isReset : scope.signal.aborted) || pipe.write(item, taken.resolve),
        );
      }

      return taken.promise.finally(stopListening);
    };

    this.openCalls += 1;

    if (!this.isPinging) {
      this.isPinging = true;
      this.clock.after(KEEPALIVE_INTERVAL_MS, () => this.ping());
    }

    onAbort(scope.signal, (reason) => {
      this.openCalls -= 1;
      this.clock.defer(() => responses.destroy(this.failure(signal)));
      toServer(() => {
        serverSide.abort(reason);
        requests.destroy(reason);
      });
    });

    toServer(async () => {
      const api = (...args) => this.endpoint.api[name](...args);
      const call = { token: this.token, signal: serverSide.signal, timeoutMs: undefined };
      const send = (response) => carry(toClient, responses, copy(method.response, response));
      const sink = { send, post: (response, onTaken) => void send(response).then(onTaken) };
      const error = await serve(api, call, requests, sink).catch((thrown) => TowpathError.from(thrown));

      if (error) {
        this.link.onError(name, error);
      }

      toClient(() => {
        if (!scope.signal.aborted) {
          responses.end(error && errorFromWire(errorToWire(error)));
          release();
        }
      });
    });

    return {
      send: (request) => {
        const sent = copy(method.request, request);

        this.link.onStreamed(sent);

        return carry(toServer, requests, sent);
      },
      end: () => toServer(() => requests.end()),
      responses: (async function* () {
        try {
          yield* responses;
        } finally {
          release();
        }
      })(),
    };
  }

  /** A frozen, cut-off or unpowered node closes no socket. Only a ping that it leaves unanswered finds it out. */
  private ping(): void {
    if (this.openCalls === 0) {
      this.isPinging = false;

      return;
    }

    const timeout = this.clock.after(KEEPALIVE_TIMEOUT_MS, () => {
      this.link.onKeepaliveTimeout();
      this.severed.abort();
    });

    this.outbound.send(() =>
      this.inbound.send(() => {
        timeout.cancel();
        this.clock.after(KEEPALIVE_INTERVAL_MS, () => this.ping());
      }),
    );
  }

  private failure(signal: AbortSignal): TowpathError {
    if (signal.aborted) {
      return abortReason(signal).withOutcome('unknown');
    }

    return new TowpathError('UNAVAILABLE', `Cannot reach ${this.address}.`, { outcome: 'unknown' });
  }
}

function copy(codec, message) {
  return codec.decode(Buffer.from(codec.encode(message)));
}
