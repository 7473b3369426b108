// One of Kafka's requests: its number, the versions that are served, its two messages and the work between them.

import type { Core } from '../broker/core.js';
import type { Caller } from '../broker/gate.js';
import type { RateName } from '../quota/account.js';
import type { Dialect } from './codec/bytes.js';
import type { Type } from './codec/types.js';
import type { Redirects } from './read-replicas.js';
import type { RefusedBatches } from './refused-batches.js';
import type { SignIn } from './sign-in.js';

export interface KafkaOptions {
  /** Whether a client that asks about a topic which does not exist makes it so, if it wants to and may. */
  readonly autoCreateTopics: boolean;

  /** For those topics, and for one that a client creates without saying. */
  readonly defaultPartitions: number;
}

export interface Parts extends Core {
  readonly options: KafkaOptions;
}

/** What a handler knows of the connection that its request came on. */
export interface Client {
  /** `host:port` */
  readonly address: string | undefined;

  /** Whether it came in by the public port, and so must be told the nodes' public addresses. */
  readonly isPublic: boolean;

  /** It rises with each connection to this node. */
  readonly ordinal: number;
  readonly signIn: SignIn;
  readonly refusedBatches: RefusedBatches;
  readonly redirects: Redirects;

  /** Aborted when the client has gone, or the node shuts down. */
  readonly signal: AbortSignal;

  /** Puts a fault of the client's in the node's log. */
  warn(cause: string): void;

  /** Closes the connection once the answers so far have been sent. */
  end(cause: string): void;
}

export interface Context extends Dialect {
  readonly client: Client;
  readonly clientId: string;
  readonly caller: Caller;

  /** Lets the connection's next request begin before this one is answered. The answers still leave in order. */
  readOn(): void;

  /** For one that may wait long: frees the room that the request takes. Nothing of its bytes may be kept after this. */
  releaseRequest(): void;

  /**
   * Counts bytes against the request's rate, before `readOn`. Returns for how long the connection will then not be read.
   * If `until` is aborted meanwhile, the rest is never read. Default: when the client has gone.
   */
  charge(bytes: number, until?: AbortSignal): number;

  /** Calls back when the connection has taken the answer, or has closed. */
  onSent(callback: () => void): void;
}

/** A node reads a `Request` and writes a `Response`. A client writes the one as `Asked`, and reads the other as `Answer`. */
export interface Api<Request = unknown, Response = unknown, Asked = never, Answer = unknown> {
  readonly name: string;
  readonly key: number;
  readonly versions: readonly [first: number, last: number];
  readonly flexibleSince: number;
  readonly request: Type<Request, Asked>;
  readonly response: Type<Answer, Response>;

  /** Whether it is served before a sign-in. Its context then has no caller. */
  readonly isOpen?: true;

  /** The limit of its caller's quota that it counts against. Default: none. */
  readonly rate?: RateName;

  /** Nothing means that no answer is sent. To throw is to close the connection, after which a client tries again. */
  serve(
    this: void,
    parts: Parts,
    request: Request,
    context: Context,
  ): Response | undefined | Promise<Response | undefined>;
}

/** Gives a handler the types of the declarations beside it. */
export function defineApi<Request, Response, Asked, Answer>(
  api: Omit<Api<Request, Response, Asked, Answer>, 'serve'> &
    Pick<Api<NoInfer<Request>, NoInfer<Response>>, 'serve'>,
): Api<unknown, unknown, Asked, Answer> {
  return api as Api<unknown, unknown, Asked, Answer>;
}
