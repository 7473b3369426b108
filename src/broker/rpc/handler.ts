// The shape of the work behind a unary call, once its caller has been let in.

import type { InitOf, MethodName, RequestOf } from '../../protocol/methods.js';
import type { Caller } from '../gate.js';

export type UnaryName = Exclude<MethodName, 'produce' | 'read' | 'subscribe'>;

export interface Context {
  readonly caller: Caller;

  /**
   * Aborted at the deadline, when the client has gone, and when the node shuts down. It is made when it is first read,
   * so a handler that is called for each message reads it only in order to wait.
   */
  readonly signal: AbortSignal;

  /** Aborted once the transport no longer holds the response, which may be long after the handler has returned. */
  readonly answered: AbortSignal;

  /** Whether the call came in by the public port. */
  readonly isPublic: boolean;

  /** As in `Call`. */
  readonly mayBeTurnedAway: boolean;

  /** On the monotonic clock. */
  readonly deadlineMs: number;
}

/** A handler that returns nothing answers with an empty response. */
export type Handlers<Names extends UnaryName> = {
  readonly [Name in Names]: (request: RequestOf<Name>, context: Context) => Promise<InitOf<Name> | void>;
};
