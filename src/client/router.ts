// The SDK's connections: one to each node that it has needed. It goes straight to a node where it can, and
// through any other where it cannot.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { isTransient, retry } from '../base/retry.js';
import { abortable, sharedAbortController, throwIfAborted, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { LocateRequestSchema, type LocateResponse } from '../gen/towpath/v1/broker_pb.js';
import { type Method, methods } from '../record/methods.js';
import type { Channel, Transport } from './transport.js';

const DIAL_TIMEOUT_MS = 5000;

/** How long a node's own address is left alone after a try, as long as another way in works. */
const REDIAL_AFTER_MS = 1000;

export interface CallOptions {
  readonly signal?: AbortSignal;

  /** How long to keep trying, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number;
}

export interface Connection {
  readonly address: string;
  readonly nodeId: NodeId;
  readonly channel: Channel;
}

export class Router {
  /** The one to use first comes first. */
  private connections: Connection[] = [];
  private readonly dials = new Map<string, Promise<Connection>>();
  private readonly lastDialMs = new Map<string, number>();
  private readonly closing = sharedAbortController();
  private addresses: Readonly<Record<NodeId, string>> = {};
  private clusterId = '';

  constructor(
    readonly clock: Clock,
    private readonly transport: Transport,
    readonly servers: readonly string[],
    readonly timeoutMs: number,
  ) {}

  /** Aborted once the client has closed. */
  get closed(): AbortSignal {
    return this.closing.signal;
  }

  /** A working connection: to the given node if there is one, and meanwhile to any. */
  async connect(nodeId?: NodeId): Promise<Connection> {
    const working = this.working();
    const direct = working.find((connection) => connection.nodeId === nodeId);

    if (direct === undefined && nodeId !== undefined) {
      this.dialInBackground(this.addresses[nodeId]);
    }

    return direct ?? working[0] ?? this.dialAll();
  }

  /** A connection to this address and no other. */
  async connectTo(address: string): Promise<Connection> {
    return this.working().find((connection) => connection.address === address) ?? this.dial(address);
  }

  /** Like `connect`, but gives the node a moment to answer, for a stream that will stay where it starts. */
  async connectPatiently(nodeId: NodeId, patienceMs: number): Promise<Connection> {
    const fallback = await this.connect(nodeId);
    const dial = this.dials.get(this.addresses[nodeId] ?? '');

    if (dial === undefined || fallback.nodeId === nodeId) {
      return fallback;
    }

    return withTimeout(this.clock, patienceMs, [], (signal) => abortable(dial, signal)).catch(() => fallback);
  }

  /** The node could not serve a call. It may be cut off from the others, so they are tried first from now on. */
  demote(connection: Connection): void {
    if (this.connections.includes(connection)) {
      this.connections = [...this.connections.filter((other) => other !== connection), connection];
    }

    for (const address of this.knownAddresses()) {
      if (!this.connections.some((other) => other.address === address && !other.channel.isBroken)) {
        this.dialInBackground(address);
      }
    }
  }

  /** Makes a call that is safe to repeat, on whichever node can answer it. */
  call<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    { signal: parent, timeoutMs = this.timeoutMs }: CallOptions = {},
  ): Promise<Response> {
    const deadlineMs = this.clock.monotonicMs() + timeoutMs;

    return withTimeout(this.clock, timeoutMs, [parent, this.closed], (signal) =>
      retry(this.clock, signal, async () => {
        throwIfAborted(signal);

        const connection = await abortable(this.connect(), signal);

        try {
          return await connection.channel.unary(method, request, {
            signal,
            timeoutMs: deadlineMs - this.clock.monotonicMs(),
          });
        } catch (error) {
          if (isTransient(TowpathError.from(error))) {
            this.demote(connection);
          }

          throw error;
        }
      }),
    );
  }

  async locate(topic: string, options?: CallOptions): Promise<LocateResponse> {
    const located = await this.call(methods.locate, create(LocateRequestSchema, { topic }), options);

    this.learn(located);

    return located;
  }

  close(): void {
    this.closing.abort(new TowpathError('CLOSED', 'The client is closed. Connect again to go on.'));

    for (const { channel } of this.connections.splice(0)) {
      channel.close();
    }
  }

  private working(): readonly Connection[] {
    if (this.connections.some(({ channel }) => channel.isBroken)) {
      this.connections.filter(({ channel }) => channel.isBroken).forEach(({ channel }) => channel.close());
      this.connections = this.connections.filter(({ channel }) => !channel.isBroken);
    }

    return this.connections;
  }

  private knownAddresses(): Set<string> {
    return new Set([...this.servers, ...Object.values(this.addresses)]);
  }

  private learn({ clusterId, addresses }: LocateResponse): void {
    this.clusterId = clusterId;
    this.addresses = addresses;
  }

  private async dialAll(): Promise<Connection> {
    try {
      return await Promise.any([...this.knownAddresses()].map((address) => this.dial(address)));
    } catch (error) {
      const causes = (error as AggregateError).errors.map((cause) => TowpathError.from(cause).message);

      throwIfAborted(this.closed);
      throw new TowpathError(
        'UNAVAILABLE',
        `${causes.join(' ')} Check the address, or start a broker with "towpath serve".`,
      );
    }
  }

  private dialInBackground(address: string | undefined): void {
    if (
      address &&
      this.clock.monotonicMs() - (this.lastDialMs.get(address) ?? -Infinity) >= REDIAL_AFTER_MS
    ) {
      this.dial(address).catch(() => {});
    }
  }

  private dial(address: string): Promise<Connection> {
    const dial = this.dials.get(address) ?? this.greet(address).finally(() => this.dials.delete(address));

    this.dials.set(address, dial);
    this.lastDialMs.set(address, this.clock.monotonicMs());

    return dial;
  }

  private async greet(address: string): Promise<Connection> {
    throwIfAborted(this.closed);

    const channel = this.transport(address);

    try {
      const options = { signal: this.closed, timeoutMs: DIAL_TIMEOUT_MS };
      const located = await channel.unary(methods.locate, create(LocateRequestSchema), options);
      const connection = { address, nodeId: located.nodeId, channel };

      throwIfAborted(this.closed);

      // Seen from here, say through a tunnel, an address that a node advertises may be another cluster's.
      if (!this.servers.includes(address) && located.clusterId !== this.clusterId) {
        throw new TowpathError('UNAVAILABLE', `${address} belongs to another cluster.`);
      }

      this.learn(located);
      this.connections.push(connection);

      return connection;
    } catch (error) {
      const failure = TowpathError.from(error);

      channel.close();

      // Nothing but the greeting was sent.
      throw failure.reason === 'TIMED_OUT'
        ? new TowpathError('UNAVAILABLE', `Cannot reach ${address} (no answer).`)
        : failure.withOutcome('not-written');
    }
  }
}
