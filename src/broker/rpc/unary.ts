// Serves a call with one request and one response: the gate, the deadline, and what its effect asks for.

import { create } from '@bufbuild/protobuf';
import { Deadline } from '../../base/deadline.js';
import { TowpathError } from '../../base/error.js';
import { abortable, DEFAULT_TIMEOUT_MS, throwIfAborted } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import { AuditOutcome } from '../../gen/towpath/v1/access_pb.js';
import { methods } from '../../protocol/methods.js';
import type { Members } from '../../subscription/member/members.js';
import type { Audit } from '../audit/audit.js';
import { Caller, type Gate } from '../gate.js';
import { auditDetailOf } from './audit-detail.js';
import type { Call } from './call.js';
import { MAX_FETCH_WAIT_MS } from './fetch.js';
import type { Context, UnaryName } from './handler.js';
import { effectOf, purposeOf } from './operations.js';

/** A call is ended this long before its client would give up, so that the client hears why. */
const DEADLINE_MARGIN_MS = 200;

type Response = Record<string, unknown> | void;

export type Handler = (request: object, context: Context) => Promise<Response>;

class UnaryContext implements Context {
  readonly deadlineMs: number;

  constructor(
    readonly caller: Caller,
    private readonly deadline: Deadline,
    private readonly call: Call,
  ) {
    this.deadlineMs = deadline.deadlineMs;
  }

  get signal(): AbortSignal {
    return this.deadline.signal;
  }

  get isPublic(): boolean {
    return this.call.isPublic === true;
  }

  get mayBeTurnedAway(): boolean {
    return this.call.mayBeTurnedAway === true;
  }

  get answered(): AbortSignal {
    return this.call.signal;
  }
}

export class UnaryServer {
  constructor(
    private readonly clock: Clock,
    private readonly gate: Gate,
    private readonly audit: Audit,
    private readonly members: Members,

    /** Aborted when the node shuts down. */
    private readonly closed: AbortSignal,
  ) {}

  async serve(name: UnaryName, handler: Handler, call: Call, request: object): Promise<object> {
    const deadline = new Deadline(this.clock, timeoutOf(name, call), () => [call.signal, this.closed]);
    const effect = effectOf(name, request);
    let caller: Caller | undefined;

    try {
      throwIfAborted(this.closed);

      if (call.endReason !== undefined) {
        throw call.endReason;
      }

      const admitted = this.gate.admit(call, purposeOf(name, request), deadline);

      caller = admitted instanceof Caller ? admitted : await admitted;

      const context = new UnaryContext(caller, deadline, call);
      const response = await (effect === 'change'
        ? this.change(name, handler, request, context)
        : handler(request, context));

      // What was looked at may have come to be, or the grant may have gone, while the call waited.
      if (effect === 'look') {
        caller.readmit();
      }

      return create(methods[name].response.schema, response ?? {});
    } catch (error) {
      caller?.noteFailure(error);
      throw error;
    } finally {
      deadline.release();
    }
  }

  /** The audit log has the intent before the work begins, and the outcome before the client does. */
  private async change(
    name: UnaryName,
    handler: Handler,
    request: object,
    context: Context,
  ): Promise<Response> {
    const { caller, signal } = context;
    const endChange = await this.members.expecting(
      this.audit.beginChange(caller, auditDetailOf(name, request), signal),
    );

    try {
      // The metadata may have changed while the intent was being stored.
      caller.readmit();

      const response = await handler(request, context);
      const wasIdle = name === 'signOut' ? caller.proof.kind !== 'session' : response?.['created'] === false;

      await endChange(wasIdle ? undefined : AuditOutcome.DONE);

      return response;
    } catch (error) {
      // A call that was cut short may have done a part of its work, and has no time left to wait.
      if (signal.aborted || TowpathError.from(error).outcome === 'unknown') {
        void endChange(AuditOutcome.UNKNOWN);
      } else {
        await abortable(endChange(), signal).catch(() => {});
      }

      throw error;
    }
  }
}

function timeoutOf(name: UnaryName, { timeoutMs }: Call): number {
  const allowedMs =
    timeoutMs ?? DEFAULT_TIMEOUT_MS + (name === 'fetch' || name === 'pull' ? MAX_FETCH_WAIT_MS : 0);

  return allowedMs - Math.min(DEADLINE_MARGIN_MS, allowedMs / 10);
}
