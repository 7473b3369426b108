// What a transport tells the broker about a call, and gives it to answer through.

import type { TowpathError } from '../../base/error.js';
import type { Credentials } from '../gate.js';

export interface Call extends Credentials {
  /** Aborted when the client has gone, or its connection has taken all of the answer. It may be made on first use. */
  readonly signal: AbortSignal;

  /** Why the signal is aborted, if it is. Asking makes no signal. */
  readonly endReason?: TowpathError | undefined;

  /** Whether it came in by the public port. Default: false. */
  readonly isPublic?: boolean;

  /** Whether its protocol slows a client by telling it to come back later. Default: false. */
  readonly mayBeTurnedAway?: boolean;

  /** How long the client will wait, if it said. */
  readonly timeoutMs: number | undefined;

  /** Frees the room that the latest request takes in the transport. The next request or the call's end does so too. */
  readonly releaseRequest?: () => void;

  /** While the connection is busy with an upload: resolves once all that the client has sent so far has arrived. */
  readonly backlog?: () => Promise<void> | undefined;
}

/** The incoming half of a stream, for a handler that takes requests as fast as they come. */
export interface RequestSource<Request> {
  /** Resolves after the last request. If `accept` returns a promise, no more is read until that settles. */
  forEach(accept: (request: Request) => Promise<void> | undefined): Promise<void>;
}

/** The outgoing half of a stream. */
export interface Sink<Response> {
  /** Resolves when the client's connection has taken the response, or the client has gone. */
  send(response: Response): Promise<void>;

  /** The same with a callback, for a stream that answers every message. */
  post(response: Response, onTaken: () => void): void;
}
