// The SDK's connections: one to each node that it has needed. It goes straight to a node where it can, and
// through any other where it cannot.

import { create } from '@bufbuild/protobuf';
import { isDenial, TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { isTransient, retry } from '../../base/retry.js';
import { abortable, sharedAbortController, throwIfAborted, timedOut, withTimeout } from '../../base/wait.js';
import type { Clock, Timer } from '../../env/clock.js';
import { LocateRequestSchema, type LocateResponse } from '../../gen/towpath/v1/broker_pb.js';
import { type Method, methods } from '../../protocol/methods.js';
import type { CredentialCheck } from './credential-check.js';
import { LinkClock } from './link-clock.js';
import type { CallOptions } from '../options.js';
import type { CallLimits, Channel, Transport } from './transport.js';

const DIAL_TIMEOUT_MS = 5000;

/** How long a node's own address is left alone after a try, as long as another way in works. */
const REDIAL_AFTER_MS = 1000;

/** How long to wait for further nodes to answer, when there is already a connection to go on with. */
const BRIEF_WAIT_MS = 250;

/** How long to wait for a direct connection to a node, before a stream goes through another. */
const DIRECT_CONNECT_MS = 250;

/** A client whose nodes are all replaced must have heard of the new ones by then. */
const ADDRESS_REFRESH_MS = 5000;

export interface Connection {
  readonly address: string;
  readonly nodeId: NodeId;
  readonly channel: Channel;
}

/** A failure that waiting will not mend, such as an untrusted certificate, names its own fix. */
function noneReached(failures: readonly TowpathError[]): TowpathError {
  const lasting = failures.find(({ retryable }) => !retryable);
  const causes = failures.map(({ message }) => message).join(' ');

  return (
    lasting ??
    new TowpathError('UNAVAILABLE', `${causes} Check the address, or start a broker with "towpath serve".`)
  );
}

export function clientClosed(): TowpathError {
  return new TowpathError('CLOSED', 'The client is closed. Connect again to go on.');
}

export class Router {
  /** For the timeouts of calls. */
  readonly linkClock: LinkClock;

  /** The one to use first comes first. */
  private connections: Connection[] = [];
  private readonly demoted = new WeakSet<Connection>();
  private readonly dials = new Map<string, Promise<Connection>>();
  private readonly lastDialMs = new Map<string, number>();
  private readonly closing = sharedAbortController();
  private addresses: Readonly<Record<NodeId, string>> = {};

  /** The first cluster that a node named, and that node's address. No node of another is ever used. */
  private cluster: { readonly id: string; readonly address: string } | undefined;

  /** Why the latest node of another cluster was turned down. */
  private mismatch: TowpathError | undefined;

  /** After a timeout, calls give the other nodes a moment to connect, or the next would meet the same silence. */
  private replacement = Promise.resolve();
  private refreshTimer: Timer | undefined;

  constructor(
    readonly clock: Clock,
    private readonly transport: Transport,
    readonly servers: readonly string[],
    readonly timeoutMs: number,

    /** Absent if the client has no credentials. */
    private readonly credentialCheck?: CredentialCheck,
    private readonly zone = '',
  ) {
    this.linkClock = new LinkClock(clock);
  }

  /** Aborted once the client has closed. */
  get closed(): AbortSignal {
    return this.closing.signal;
  }

  /** Makes the first connection. Servers that disagree are refused, or the quickest would choose the cluster. */
  async open(signal: AbortSignal | undefined): Promise<void> {
    const { clock, timeoutMs } = this;

    try {
      await withTimeout(clock, timeoutMs, [signal], (scope) => abortable(this.dialAll(), scope));
    } catch (error) {
      const isSilence = TowpathError.from(error).reason === 'TIMED_OUT' && !signal?.aborted;
      const advice = `No answer from ${this.servers.join(', ')}. Check the address, or wait longer.`;

      throw isSilence ? new TowpathError('TIMED_OUT', `Timed out. ${advice}`) : error;
    }

    await this.waitBriefly(Promise.allSettled(this.dials.values()), signal);
    throwIfAborted(signal);

    if (this.mismatch !== undefined) {
      throw new TowpathError('INVALID_ARGUMENT', `${this.mismatch.message} Give the servers of one cluster.`);
    }

    this.refreshAddressesLater();
  }

  /** A working connection: to the given node if there is one, and meanwhile to any. */
  async connect(nodeId?: NodeId): Promise<Connection> {
    return this.connected(nodeId) ?? this.dialAll();
  }

  /** Like `connect`, but nothing if no connection works now. */
  connected(nodeId?: NodeId): Connection | undefined {
    const working = this.working();
    const direct = working.find((connection) => connection.nodeId === nodeId);

    if (direct === undefined && nodeId !== undefined) {
      this.dialInBackground(this.addresses[nodeId]);
    }

    return direct ?? working[0];
  }

  /** A connection to this address and no other. */
  async connectTo(address: string): Promise<Connection> {
    return this.working().find((connection) => connection.address === address) ?? this.dial(address);
  }

  /** Like `connect`, but gives the node a moment to answer, for a stream that will stay where it starts. */
  async connectForStream(nodeId: NodeId): Promise<Connection> {
    const fallback = await this.connect(nodeId);
    const dial = this.dials.get(this.addresses[nodeId] ?? '');

    if (dial === undefined || fallback.nodeId === nodeId) {
      return fallback;
    }

    return withTimeout(this.clock, DIRECT_CONNECT_MS, [], (signal) => abortable(dial, signal)).catch(
      () => fallback,
    );
  }

  /** For a stream that reads from a topic, or from a tree if that is empty. Nothing if the client's zone has no node. */
  async connectInZone(topic: string, options: CallOptions): Promise<Connection | undefined> {
    const [nearest] = this.zone === '' ? [] : (await this.locate(topic, options)).zoneNodes;

    return nearest === undefined ? undefined : abortable(this.connectForStream(nearest), options.signal);
  }

  /** The node could not serve a call. It may be frozen or cut off, so the others are tried first from now on. */
  demote(connection: Connection): void {
    if (this.connections.includes(connection)) {
      this.connections = [...this.connections.filter((other) => other !== connection), connection];
      this.demoted.add(connection);
    }

    for (const address of this.knownAddresses()) {
      if (!this.connections.some((other) => other.address === address && !other.channel.isBroken)) {
        this.dialInBackground(address);
      }
    }
  }

  /** Demotes the node if another might have done better. */
  noteFailure(connection: Connection, error: unknown): void {
    const failure = TowpathError.from(error);

    if (isTransient(failure) || failure.reason === 'TIMED_OUT') {
      this.demote(connection);
    }

    if (failure.reason === 'TIMED_OUT') {
      this.replacement = this.waitBriefly(Promise.any(this.dials.values()), this.closed);
    }
  }

  /** Makes a call that is safe to repeat, on whichever node can answer it. */
  call<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    options?: CallOptions,
    firstNode?: NodeId,
  ): Promise<Response> {
    return this.onAnyNode(
      ({ channel }, limits) => channel.unary(method, request, limits),
      options,
      firstNode,
    );
  }

  /** A node that has no quorum is believed only if it knows of more partitions than `beyondCount`. */
  locate(topic: string, options?: CallOptions, beyondCount = -1): Promise<LocateResponse> {
    return this.onAnyNode(async (connection, limits) => {
      const located = await this.locateOn(connection, topic, limits);

      if (located.stale && located.leaders.length <= beyondCount) {
        throw new TowpathError(
          'NO_LEADER',
          `${connection.address} has no quorum to ask for the topic's partitions.`,
        );
      }

      return located;
    }, options);
  }

  /** One attempt, on one node. */
  async locateOn(connection: Connection, topic: string, limits: CallLimits): Promise<LocateResponse> {
    const located = await connection.channel.unary(
      methods.locate,
      create(LocateRequestSchema, { topic, zone: this.zone }),
      limits,
    );

    this.learn(connection.address, located);

    if (located.stale) {
      this.demote(connection);
    }

    return located;
  }

  /** The connections that are not broken, the one to use first coming first. */
  working(): readonly Connection[] {
    if (this.connections.some(({ channel }) => channel.isBroken)) {
      this.connections.filter(({ channel }) => channel.isBroken).forEach(({ channel }) => channel.close());
      this.connections = this.connections.filter(({ channel }) => !channel.isBroken);
    }

    return this.connections;
  }

  close(): void {
    this.refreshTimer?.cancel();
    this.closing.abort(clientClosed());

    for (const { channel } of this.connections.splice(0)) {
      channel.close();
    }
  }

  private onAnyNode<Response>(
    attempt: (connection: Connection, limits: CallLimits) => Promise<Response>,
    { signal: parent, timeoutMs = this.timeoutMs }: CallOptions = {},
    firstNode?: NodeId,
  ): Promise<Response> {
    const { clock, linkClock } = this;
    const deadlineMs = linkClock.monotonicMs() + timeoutMs;
    const lastRetryMs = clock.monotonicMs() + timeoutMs;
    let wanted = firstNode;

    return withTimeout(linkClock, timeoutMs, [parent, this.closed], (signal) =>
      retry(clock, signal, async () => {
        throwIfAborted(signal);
        await abortable(this.replacement, signal);

        const connection = await abortable(this.connect(wanted), signal);

        wanted = undefined;

        try {
          return await attempt(connection, { signal, timeoutMs: deadlineMs - linkClock.monotonicMs() });
        } catch (error) {
          const failure = TowpathError.from(error);

          this.noteFailure(connection, failure);

          // Other traffic may keep a link congested for hours, and a call that fails must still end.
          throw isTransient(failure) && clock.monotonicMs() > lastRetryMs
            ? timedOut(failure).withOutcome(failure.outcome)
            : failure;
        }
      }),
    );
  }

  /** Learns the nodes' addresses now and then. It makes no connection, and keeps no program from ending. */
  private refreshAddressesLater(): void {
    this.refreshTimer = this.clock.after(ADDRESS_REFRESH_MS, () => {
      const [connection] = this.working();

      if (connection !== undefined) {
        this.locateOn(connection, '', { signal: this.closed, timeoutMs: ADDRESS_REFRESH_MS }).catch(() => {});
      }

      this.refreshAddressesLater();
    });
    this.refreshTimer.unref?.();
  }

  /** It never rejects. */
  private async waitBriefly(dials: Promise<unknown>, signal: AbortSignal | undefined): Promise<void> {
    await withTimeout(this.clock, BRIEF_WAIT_MS, [signal], (scope) => abortable(dials, scope)).catch(
      () => {},
    );
  }

  private knownAddresses(): Set<string> {
    return new Set([...this.servers, ...Object.values(this.addresses)]);
  }

  /** Throws if the node is not of the client's cluster. Until one is known, a node that names none will do. */
  private learn(address: string, { clusterId, addresses }: LocateResponse): void {
    if (this.cluster === undefined && clusterId !== '') {
      this.cluster = { id: clusterId, address };

      // Those were of no cluster at their handshake, and may have joined any since.
      this.connections.filter((other) => other.address !== address).forEach(({ channel }) => channel.close());
    }

    if (this.cluster !== undefined && clusterId === '') {
      throw new TowpathError(
        'UNAVAILABLE',
        `${address} knows no cluster: it has yet to join one, or its metadata is damaged. Check its log.`,
      );
    }

    if (this.cluster !== undefined && clusterId !== this.cluster.id) {
      this.mismatch = new TowpathError(
        'UNAVAILABLE',
        `${address} belongs to cluster ${clusterId}, not to cluster ${this.cluster.id}, ` +
          `which this client first met at ${this.cluster.address}.`,
      );

      throw this.mismatch;
    }

    this.addresses = addresses;
  }

  private async dialAll(): Promise<Connection> {
    // A denial ends the wait as a connection does, since the other nodes would say the same.
    const dials = [...this.knownAddresses()].map((address) =>
      this.dial(address).catch((error: TowpathError) => (isDenial(error) ? error : Promise.reject(error))),
    );
    const first = await Promise.any(dials).catch((error: AggregateError) => {
      throwIfAborted(this.closed);

      return noneReached(error.errors.map((cause) => TowpathError.from(cause)));
    });

    if (first instanceof TowpathError) {
      throw first;
    }

    return first;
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
    const dial = this.dials.get(address) ?? this.handshake(address).finally(() => this.dials.delete(address));

    this.dials.set(address, dial);
    this.lastDialMs.set(address, this.clock.monotonicMs());

    return dial;
  }

  private async handshake(address: string): Promise<Connection> {
    throwIfAborted(this.closed);

    const channel = this.transport(address);

    channel.onCongestion?.((durationMs) => this.linkClock.discount(durationMs));

    try {
      const options = { signal: this.closed, timeoutMs: DIAL_TIMEOUT_MS };
      const ask = (): Promise<LocateResponse> =>
        channel.unary(methods.locate, create(LocateRequestSchema), options);
      const located = await (this.credentialCheck?.handshakeWhenSafe(channel.whenConnected?.(options), ask) ??
        ask());
      const connection = { address, nodeId: located.nodeId, channel };

      throwIfAborted(this.closed);
      this.learn(address, located);

      const firstDemoted = this.connections.findIndex((other) => this.demoted.has(other));

      this.connections = this.connections.toSpliced(
        firstDemoted < 0 ? Infinity : firstDemoted,
        0,
        connection,
      );

      return connection;
    } catch (error) {
      const failure = TowpathError.from(error);

      channel.close();

      // Nothing but the handshake was sent.
      throw failure.reason === 'TIMED_OUT'
        ? new TowpathError('UNAVAILABLE', `Cannot reach ${address} (no answer).`)
        : failure.withOutcome('not-written');
    }
  }
}
