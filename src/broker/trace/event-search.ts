// This node's part of a trace or of a list of attempts: the events that it recorded, one for each message.

import { create } from '@bufbuild/protobuf';
import type { NodeId } from '../../base/ids.js';
import { throwIfAborted } from '../../base/wait.js';
import {
  type AttemptsQuery,
  type MessagesQuery,
  type FoundEvent,
  FoundEventSchema,
  type FindEventsRequest,
  type FindEventsResponse,
  FindEventsResponseSchema,
} from '../../gen/towpath/internal/v1/history_pb.js';
import { DeliveryOutcome } from '../../gen/towpath/v1/trace_pb.js';
import { delayOf, type EventStore, type LoggedEvent } from './event-store.js';
import type { Tracer } from './tracer.js';

/** Keeps a response under 4 MiB, with the longest names and errors. */
export const MAX_TRACE_EVENTS = 2000;

/** How many events of neighbouring messages one trace looks through. */
const MAX_EVENTS_READ = 500_000;

const OUTCOMES = {
  delivered: DeliveryOutcome.DELIVERED,
  failed: DeliveryOutcome.FAILED,
  'dead-lettered': DeliveryOutcome.DEAD_LETTERED,
};

interface Found {
  readonly events: { readonly event: LoggedEvent; readonly offset: number }[];
  readonly truncated: boolean;
}

export async function findEvents(
  nodeId: NodeId,
  tracer: Tracer,
  { about }: FindEventsRequest,
  signal: AbortSignal,
): Promise<FindEventsResponse> {
  const store = await tracer.current();
  let found: Found = { events: [], truncated: false };

  if (store !== undefined && about.case === 'messages') {
    found = await findOfMessages(store, about.value, signal);
  } else if (store !== undefined && about.case === 'attempts') {
    found = await findAttempts(store, about.value);
  }

  return create(FindEventsResponseSchema, {
    events: found.events.map(({ event, offset }) => eventToWire(event, offset, nodeId)),
    truncated: found.truncated,
    droppedEvents: BigInt(tracer.droppedEvents),
    removedUntilTimeMs: BigInt((await store?.removedUntilMs()) ?? 0),
  });
}

async function findOfMessages(store: EventStore, query: MessagesQuery, signal: AbortSignal): Promise<Found> {
  const places = query.places.map(({ group, offset }) => ({ group: Number(group), offset: Number(offset) }));
  const sinceTimeMs = Number(query.sinceTimeMs);
  const events: Found['events'] = [];
  let readCount = 0;

  for await (const candidates of store.near(places)) {
    throwIfAborted(signal);

    if (readCount >= MAX_EVENTS_READ) {
      return { events, truncated: true };
    }

    readCount += candidates.length;

    for (const event of candidates.filter(({ timeMs }) => timeMs >= sinceTimeMs)) {
      for (const { group, offset } of places) {
        if (group === event.group && event.ranges.some(({ start, end }) => start <= offset && offset < end)) {
          events.push({ event, offset });
        }
      }

      if (events.length > MAX_TRACE_EVENTS) {
        return { events: events.slice(0, MAX_TRACE_EVENTS), truncated: true };
      }
    }
  }

  return { events, truncated: false };
}

async function findAttempts(store: EventStore, query: AttemptsQuery): Promise<Found> {
  const events: Found['events'] = [];

  for await (const deliveries of store.deliveriesOf(query.subscriptionId, query.failedOnly)) {
    for (const event of deliveries) {
      for (const { start, end } of event.ranges.toReversed()) {
        for (let offset = end - 1; offset >= start; offset -= 1) {
          if (events.length >= query.limit) {
            return { events, truncated: true };
          }

          events.push({ event, offset });
        }
      }
    }
  }

  return { events, truncated: false };
}

function eventToWire(event: LoggedEvent, offset: number, node: NodeId): FoundEvent {
  return create(FoundEventSchema, {
    group: BigInt(event.group),
    nonce: event.nonce,
    offset: BigInt(offset),
    appendTimeMs: BigInt(event.appendTimeMs),
    event: {
      timeMs: BigInt(event.timeMs),
      node,
      kind:
        event.kind === 'publish'
          ? { case: 'publish', value: event }
          : {
              case: 'delivery',
              value: { ...event, outcome: OUTCOMES[event.outcome], delayMs: BigInt(delayOf(event)) },
            },
    },
  });
}
