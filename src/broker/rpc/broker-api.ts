// Every public call, free of any transport. Each passes the gate, and ends by its deadline or when the node shuts down.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { abortable, DEFAULT_TIMEOUT_MS, linkSignals, throwIfAborted, withTimeout } from '../../base/wait.js';
import { AuditOutcome } from '../../gen/towpath/v1/access_pb.js';
import { type MethodName, methods, type RequestOf, type ResponseOf } from '../../protocol/methods.js';
import type { Call, Sink } from './call.js';
import { MAX_FETCH_WAIT_MS } from './fetch.js';
import { admit, type Caller, type GateParts } from '../gate.js';
import type { Context, UnaryName } from './handler.js';
import { type HandlerParts, unaryHandlers } from './handlers.js';
import { serveMember } from './member-stream.js';
import { type ProduceParts, ProduceSession } from '../write/produce-session.js';
import { ReadSession } from './read-session.js';

/** A call is ended this long before its client would give up, so that the client hears why. */
const DEADLINE_MARGIN_MS = 200;

/** Any other call counts as a change, and is audited. So is the export of a catalog, with which a backup begins. */
const LOOKS = /^(get|list|explain|trace|locate|fetch|exportCursors|exportBounds|exportRecords)/;

export function onlyLooks(name: MethodName): boolean {
  return LOOKS.test(name);
}

/** These carry data, and are too many to audit. */
const WRITES: readonly UnaryName[] = ['publish', 'importRecords', 'importCursors'];

export type BrokerParts = GateParts & HandlerParts & ProduceParts;

type Duplex<Name extends MethodName> = (
  call: Call,
  requests: AsyncIterable<RequestOf<Name>>,
  sink: Sink<ResponseOf<Name>>,
) => Promise<void>;

export type BrokerApi = {
  readonly [Name in UnaryName]: (call: Call, request: RequestOf<Name>) => Promise<ResponseOf<Name>>;
} & {
  readonly read: (call: Call, request: RequestOf<'read'>, sink: Sink<ResponseOf<'read'>>) => Promise<void>;
  readonly produce: Duplex<'produce'>;
  readonly subscribe: Duplex<'subscribe'>;
};

type Handler = (request: object, context: Context) => Promise<Record<string, unknown> | void>;

/** The signal is aborted when the node shuts down. */
export function createBrokerApi(parts: BrokerParts, closed: AbortSignal): BrokerApi {
  const unary = Object.entries(unaryHandlers(parts)).map(([name, handler]) => [
    name,
    (call: Call, request: object) =>
      serveUnary(parts, closed, { call, name: name as UnaryName, request }, handler as Handler),
  ]);

  return {
    ...(Object.fromEntries(unary) as Pick<BrokerApi, UnaryName>),

    produce: (call, requests, sink) =>
      serveStream(parts, closed, { call, name: 'produce' }, (caller, signal) =>
        new ProduceSession(parts, caller, sink, signal).run(requests, call.releaseRequest),
      ),

    read: (call, request, sink) =>
      serveStream(parts, closed, { call, name: 'read', request }, (caller, signal) =>
        new ReadSession(parts, caller, request, sink, signal).run(),
      ),

    subscribe: (call, requests, sink) =>
      serveStream(parts, closed, { call, name: 'subscribe' }, (caller, signal) =>
        serveMember(parts, caller, { requests, sink, backlog: call.backlog }, signal),
      ),
  };
}

/** Whether a change found nothing to do. */
function isIdle({ action, proof }: Caller, response: Record<string, unknown> | void): boolean {
  return action === 'signOut' ? proof.kind !== 'session' : response?.['created'] === false;
}

function serveUnary(
  parts: BrokerParts,
  closed: AbortSignal,
  { call, name, request }: { call: Call; name: UnaryName; request: object },
  handler: Handler,
): Promise<object> {
  const { clock, audit, members } = parts;
  const allowedMs = call.timeoutMs ?? DEFAULT_TIMEOUT_MS + (name === 'fetch' ? MAX_FETCH_WAIT_MS : 0);
  const timeoutMs = allowedMs - Math.min(DEADLINE_MARGIN_MS, allowedMs / 10);
  const deadlineMs = clock.monotonicMs() + timeoutMs;
  const looks = onlyLooks(name) || ('dryRun' in request && request.dryRun === true);
  const isChange = !looks && !WRITES.includes(name);

  return withTimeout(clock, timeoutMs, [call.signal, closed], async (signal) => {
    throwIfAborted(signal);

    const caller = await admit(parts, call, name, request, signal);
    const endChange = isChange
      ? await members.expecting(audit.beginChange(caller, request, signal))
      : undefined;

    try {
      // The metadata may have changed while the intent was being stored.
      if (isChange) {
        caller.verify();
        caller.checkRule(request);
      }

      const response = await handler(request, { caller, signal, answered: call.signal, deadlineMs });

      // What was looked at may have come to be, or the grant may have gone, while the call waited.
      if (looks) {
        caller.verify();
        caller.checkRule(request);
      }

      await endChange?.(isIdle(caller, response) ? undefined : AuditOutcome.DONE);

      return create(methods[name].response.schema, response ?? {});
    } catch (error) {
      caller.noteFailure(error);

      // A call that was cut short may have done a part of its work, and has no time left to wait.
      if (signal.aborted || TowpathError.from(error).outcome === 'unknown') {
        void endChange?.(AuditOutcome.UNKNOWN);
      } else if (endChange !== undefined) {
        await abortable(endChange(), signal).catch(() => {});
      }

      throw error;
    }
  });
}

async function serveStream(
  parts: BrokerParts,
  closed: AbortSignal,
  { call, name, request }: { call: Call; name: MethodName; request?: object },
  work: (caller: Caller, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const { scope, release } = linkSignals([call.signal, closed]);
  let caller: Caller | undefined;

  try {
    caller = await admit(parts, call, name, request, scope.signal);

    if (caller.permit.isEnforced) {
      caller.watch(scope.signal).catch((error: unknown) => scope.abort(error));
    }

    await abortable(work(caller, scope.signal), scope.signal);
  } catch (error) {
    caller?.noteFailure(error);
    throw error;
  } finally {
    release();
  }
}
