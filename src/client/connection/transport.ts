// How the SDK reaches a node. gRPC is one way; the simulator has another, in memory.
// Every failure is a `TowpathError`.

import type { TowpathError } from '../../base/error.js';
import type { Method } from '../../protocol/methods.js';

export interface CallLimits {
  readonly signal: AbortSignal;
  readonly timeoutMs: number;
}

export interface Duplex<Request, Response> {
  /** Resolves once the request has been handed to the network, or the stream has ended. */
  send(request: Request): Promise<void>;

  /** Says that no more requests will come. The responses go on until the node has dealt with them all. */
  end(): void;
  readonly responses: AsyncIterable<Response>;
}

export interface ResponseListener<Response> {
  onResponse(response: Response): void;

  /** Called once, last, and never before `pipeline` has returned. There is no failure if the node ended the stream. */
  onEnd(failure?: TowpathError): void;
}

/** A connection to one address. It is made once, and not made again after it breaks. */
export interface Channel {
  /** Whether the connection has been lost or closed, or could not be made. */
  readonly isBroken: boolean;

  /** Connects without making a call. It rejects only on silence: after any other failure, a call says why. */
  whenConnected?(limits: CallLimits): Promise<void>;

  /** Calls back with each interval, just ended, in which calls waited behind bytes that were on their way. */
  onCongestion?(listener: (durationMs: number) => void): void;

  unary<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    limits: CallLimits,
  ): Promise<Response>;

  serverStream<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    signal: AbortSignal,
  ): AsyncIterable<Response>;

  duplex<Request, Response>(
    method: Method<Request, Response>,
    signal: AbortSignal,
  ): Duplex<Request, Response>;

  /**
   * A stream in which each request has one response. Returns what writes a request, which must not be called after the
   * end. Neither direction has back-pressure, so the caller bounds what is unanswered.
   */
  pipeline<Request, Response>(
    method: Method<Request, Response>,
    signal: AbortSignal,
    listener: ResponseListener<Response>,
  ): (request: Request) => void;

  /** Calls that are under way go on. */
  close(): void;
}

export interface Security {
  /** The header that every call carries. */
  readonly authorization?: string | undefined;

  /** Absent for plain text. `ca` is PEM text. */
  readonly tls?: { readonly ca: string | undefined } | undefined;
}

export type Transport = (address: string, security?: Security) => Channel;
