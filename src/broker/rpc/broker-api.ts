// Every public call, free of any transport. Each passes the gate, and ends by its deadline or when the node shuts down.

import { abortable, linkSignals } from '../../base/wait.js';
import type { MethodName, RequestOf, ResponseOf } from '../../protocol/methods.js';
import type { Caller, Gate } from '../gate.js';
import { ProduceSession } from './produce-session.js';
import type { Call, RequestSource, Sink } from './call.js';
import type { UnaryName } from './handler.js';
import { unaryHandlers } from './handlers.js';
import { serveMember } from './member-stream.js';
import { purposeOf } from './operations.js';
import { ReadSession } from './read-session.js';
import type { Services } from './services.js';
import { type Handler, UnaryServer } from './unary.js';

type Duplex<Name extends MethodName> = (
  call: Call,
  requests: AsyncIterable<RequestOf<Name>> & RequestSource<RequestOf<Name>>,
  sink: Sink<ResponseOf<Name>>,
) => Promise<void>;

export type BrokerApi = {
  readonly [Name in UnaryName]: (call: Call, request: RequestOf<Name>) => Promise<ResponseOf<Name>>;
} & {
  readonly read: (call: Call, request: RequestOf<'read'>, sink: Sink<ResponseOf<'read'>>) => Promise<void>;
  readonly produce: Duplex<'produce'>;
  readonly subscribe: Duplex<'subscribe'>;
};

/** The signal is aborted when the node shuts down. */
export function createBrokerApi(services: Services, closed: AbortSignal): BrokerApi {
  const { clock, logger, gate, writes, reads, readBudget, metadata, routes, audit, tracer, meters } =
    services;
  const { members } = services.subscriptions;
  const server = new UnaryServer(clock, gate, audit, members, closed);
  const unary = Object.entries(unaryHandlers(services)).map(([name, handler]) => [
    name,
    (call: Call, request: object) => server.serve(name as UnaryName, handler as Handler, call, request),
  ]);

  return {
    ...(Object.fromEntries(unary) as Pick<BrokerApi, UnaryName>),

    produce: (call, requests, sink) =>
      serveStream(gate, closed, { call, name: 'produce' }, (caller, signal) =>
        new ProduceSession(
          { logger, metadata, routes, writes, tracer, unpacker: services.unpacker },
          caller,
          sink,
          signal,
        ).run(requests, call.releaseRequest),
      ),

    read: (call, request, sink) =>
      serveStream(gate, closed, { call, name: 'read', request }, (caller, signal) =>
        new ReadSession({ metadata, reads, readBudget, meters }, caller, request, sink, signal).run(),
      ),

    subscribe: (call, requests, sink) =>
      serveStream(gate, closed, { call, name: 'subscribe' }, (caller, signal) =>
        serveMember(
          members,
          metadata.state,
          meters,
          caller,
          { requests, sink, backlog: call.backlog },
          signal,
        ),
      ),
  };
}

async function serveStream(
  gate: Gate,
  closed: AbortSignal,
  { call, name, request }: { call: Call; name: MethodName; request?: object },
  work: (caller: Caller, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const { scope, release } = linkSignals([call.signal, closed]);
  let caller: Caller | undefined;

  try {
    caller = await gate.admit(call, { ...purposeOf(name, request), isLasting: true }, scope);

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
