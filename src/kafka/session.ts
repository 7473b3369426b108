// One Kafka client's connection: takes its requests in order, and answers them in the same order.
//
//   request   = i32 length, i16 key, i16 version, i32 correlation id, client id, [ tagged fields ], body
//   response  = i32 length, i32 correlation id, [ tagged fields ], body
//
// The next request begins when this one has been answered, unless its handler lets it sooner, as Produce does.

import { present } from '../base/assert.js';
import { Budget } from '../base/budget.js';
import { Deferred } from '../base/deferred.js';
import { messageOf } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import { Queue } from '../base/queue.js';
import { KIB, MIB, SECOND_MS } from '../base/units.js';
import { linkSignals, onAbort } from '../base/wait.js';
import type { Caller, Credentials } from '../broker/gate.js';
import type { Timer } from '../env/clock.js';
import type { Throttle } from '../quota/throttle.js';
import type { Api, Client, Context, Parts } from './api.js';
import { API_VERSIONS, APIS_BY_KEY, refuseApiVersions } from './apis.js';
import { badRequest, Reader, Writer } from './codec/bytes.js';
import { int16, int32, nullableString } from './codec/types.js';
import { Redirects } from './read-replicas.js';
import { RefusedBatches } from './refused-batches.js';
import { SignIn } from './sign-in.js';

const MAX_REQUEST_BYTES = 16 * MIB;
const MAX_BYTES_BEFORE_SIGN_IN = 16 * KIB;
const SIGN_IN_TIMEOUT_MS = 30 * SECOND_MS;

/** The connection is not read while this much of it is unanswered. */
const MAX_IN_FLIGHT_BYTES = 16 * MIB;
const REQUEST_OVERHEAD_BYTES = 2 * KIB;

/** A connection's first request waits for what its application owes, or each new one would be free. It must not time out. */
const MAX_OPENING_WAIT_MS = 20 * SECOND_MS;

/** What a session needs of its transport. */
export interface Connection extends Pick<Client, 'address' | 'isPublic' | 'warn'> {
  readonly socket?: Credentials['connection'];

  /** The frame has its length. It calls back when the connection has taken it, or has closed. */
  send(frame: Buffer, onTaken: () => void): void;

  /** Frees the room that the latest request takes in the transport. */
  releaseRequest(): void;

  /** Closes the connection once all has been sent. */
  end(): void;
}

/** One request, from its header to its answer. */
class Exchange implements Context {
  version = 0;
  isFlexible = false;
  clientId = '';
  correlationId = 0;

  /** Null if there is to be none. */
  answer: Buffer | null | undefined;
  hasLetOn = false;
  waiter: Deferred | undefined;
  throttle: Throttle | undefined;

  /** Resolves when what the request was charged is paid. */
  paid: Promise<void> | undefined;
  private afterSending: (() => void) | undefined;

  constructor(
    readonly client: KafkaSession,
    private readonly connection: Connection,
    private readonly budget: Budget,
    private bytes: number,
  ) {
    budget.take(bytes);
  }

  get caller(): Caller {
    return present(this.client.signIn.caller, 'only a client that has signed in is served');
  }

  readOn(): void {
    this.hasLetOn = true;
    this.waiter?.resolve();
  }

  releaseRequest(): void {
    this.connection.releaseRequest();
  }

  charge(bytes: number, until = this.client.signal): number {
    const throttle = present(this.throttle, 'a request that is charged names its rate');
    const waitMs = throttle.charge(bytes);

    // A client that gives up on its unread requests sends them again, so they are dropped.
    this.paid = bytes > 0 ? throttle.whenPaid(until)?.catch(() => this.client.end()) : undefined;

    return this.paid ? waitMs : 0;
  }

  onSent(callback: () => void): void {
    this.afterSending = callback;
  }

  /** An answer counts against the connection's room too, since it can be far longer than its request. */
  setAnswer(answer: Buffer | null): void {
    this.answer = answer;
    this.bytes += answer?.length ?? 0;
    this.budget.take(answer?.length ?? 0);
  }

  readonly noteSent = (): void => {
    this.afterSending?.();
    this.budget.release(this.bytes);
  };
}

export class KafkaSession implements Client {
  readonly address: string | undefined;
  readonly socket: Connection['socket'];
  readonly isPublic: boolean;
  readonly ordinal: number;
  readonly signal: AbortSignal;
  readonly signIn: SignIn;
  readonly refusedBatches = new RefusedBatches();
  readonly redirects = new Redirects();

  /** Ends the session's waits. What the client has sent before it left is still written, as it must be at acks=0. */
  readonly noteGone: () => void;

  /** No more requests are taken. */
  isEnding = false;

  private readonly unanswered = new Queue<Exchange>();
  private readonly budget = new Budget(MAX_IN_FLIGHT_BYTES);
  private readonly usedThrottles = new Set<Throttle>();
  private readonly signInTimer: Timer | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly connection: Connection,
  ) {
    const { scope, release } = linkSignals([parts.closed]);

    this.address = connection.address;
    this.socket = connection.socket;
    this.isPublic = connection.isPublic;
    this.ordinal = parts.transactions.numberConnection();
    this.signal = scope.signal;
    this.noteGone = release;
    this.signIn = new SignIn(parts.gate, parts.random, this);
    this.signInTimer = parts.gate.isEnforced
      ? parts.clock.after(SIGN_IN_TIMEOUT_MS, () => this.signIn.caller ?? this.end('It has not signed in.'))
      : undefined;
    onAbort(this.signal, () => this.signInTimer?.cancel());
  }

  get maxRequestBytes(): number {
    return this.signIn.isDue ? MAX_BYTES_BEFORE_SIGN_IN : MAX_REQUEST_BYTES;
  }

  /** Takes a request without its length. If it returns a promise, the next must wait for that, which never rejects. */
  accept(frame: Buffer): Promise<void> | undefined {
    const exchange = new Exchange(this, this.connection, this.budget, frame.length + REQUEST_OVERHEAD_BYTES);
    const fail = (error: unknown): void => {
      this.end(this.signal.aborted ? undefined : messageOf(error));
      this.finish(exchange, null);
    };

    this.unanswered.push(exchange);

    try {
      const answer = this.signIn.expectsBareToken ? this.serveBareToken(frame) : this.serve(exchange, frame);

      if (answer instanceof Promise) {
        answer.then((bytes) => this.finish(exchange, bytes), fail);
      } else {
        this.finish(exchange, answer);
      }
    } catch (error) {
      fail(error);
    }

    if (!exchange.hasLetOn) {
      return (exchange.waiter = new Deferred()).promise.then(() => this.awaitRoom(exchange));
    }

    return this.awaitRoom(exchange);
  }

  warn(cause: string): void {
    this.connection.warn(cause);
  }

  /** Without a cause, nothing is logged. */
  end(cause?: string): void {
    if (!this.isEnding && cause !== undefined) {
      this.warn(`${cause} Its connection is closed.`);
    }

    this.isEnding = true;
    this.noteGone();
    this.sendAnswers();
  }

  /** The node's budget for writes counts the request now, and a client that takes no answers could make this wait for ever. */
  private awaitRoom({ paid }: Exchange): Promise<void> | undefined {
    this.connection.releaseRequest();

    return this.budget.isSpent ? this.budget.whenRoom().then(() => paid) : paid;
  }

  private async serveBareToken(token: Buffer): Promise<Buffer> {
    const answer = await this.signIn.step(token);

    return frameOf((writer) => writer.copy(answer));
  }

  private serve(exchange: Exchange, frame: Buffer): Buffer | null | Promise<Buffer | null> {
    const reader = new Reader(frame);
    const key = int16.read(reader);
    const version = int16.read(reader);
    const api = APIS_BY_KEY.get(key);

    exchange.correlationId = int32.read(reader);

    if (api === undefined) {
      throw badRequest(`There is no request with key ${key}, or it is not served.`);
    }

    if (version < api.versions[0] || version > api.versions[1]) {
      // A client that is newer than this node learns what to ask in its place.
      if (api === API_VERSIONS) {
        return encodeAnswer(api, exchange, refuseApiVersions());
      }

      throw badRequest(`${api.name} is served in versions ${api.versions.join(' to ')}, and not ${version}.`);
    }

    if (!api.isOpen) {
      this.signIn.ensureCaller(api.name);
    }

    exchange.clientId = nullableString.read(reader) ?? '';
    exchange.version = reader.version = version;
    exchange.isFlexible = reader.isFlexible = version >= api.flexibleSince;
    reader.skipTaggedFields();

    const request = api.request.read(reader);
    const ready = this.whenReady(api, exchange);
    const response =
      ready === undefined
        ? api.serve(this.parts, request, exchange)
        : ready.then(() => api.serve(this.parts, request, exchange));

    return response instanceof Promise
      ? response.then((settled) => encodeAnswer(api, exchange, settled))
      : encodeAnswer(api, exchange, response);
  }

  /** Nothing if the request can be served at once. */
  private whenReady({ isOpen, rate }: Api, exchange: Exchange): Promise<void> | undefined {
    const throttle = (exchange.throttle = rate && exchange.caller.account[rate]);

    if (!isOpen && this.parts.metadata.state.featureLevel < FeatureLevel.two) {
      return this.requireLevel();
    }

    if (throttle === undefined || this.usedThrottles.has(throttle)) {
      return undefined;
    }

    this.usedThrottles.add(throttle);

    return throttle.whenPaid(this.parts.closed, { maxWaitMs: MAX_OPENING_WAIT_MS });
  }

  /** A node that has only just started has yet to learn the level. */
  private async requireLevel(): Promise<void> {
    const { metadata } = this.parts;

    await metadata.group.until(() => metadata.state.clusterId !== '', this.signal);
    await metadata.requireLevel(FeatureLevel.two, "Kafka's protocol", this.signal);
  }

  private finish(exchange: Exchange, answer: Buffer | null): void {
    exchange.setAnswer(answer);
    exchange.readOn();
    this.sendAnswers();
  }

  private sendAnswers(): void {
    for (let next = this.unanswered.first; next?.answer !== undefined; next = this.unanswered.first) {
      this.unanswered.shift();

      if (next.answer === null) {
        next.noteSent();
      } else {
        this.connection.send(next.answer, next.noteSent);
        next.answer = null;
      }
    }

    if (this.isEnding && this.unanswered.length === 0) {
      this.connection.end();
    }
  }
}

function frameOf(write: (writer: Writer) => void): Buffer {
  const writer = new Writer();

  writer.reserve(4);
  write(writer);

  const frame = writer.finish();

  frame.writeInt32BE(frame.length - 4);

  return frame;
}

function encodeAnswer(
  api: Api,
  { correlationId, version, isFlexible }: Exchange,
  response: unknown,
): Buffer | null {
  if (response === undefined) {
    return null;
  }

  return frameOf((writer) => {
    writer.version = version;
    writer.isFlexible = isFlexible;
    int32.write(writer, correlationId);

    // A client reads this one's header before it knows which version it is in.
    if (api !== API_VERSIONS) {
      writer.noTaggedFields();
    }

    api.response.write(writer, response);
  });
}
