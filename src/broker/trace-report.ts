// The admin calls that say what happened to messages. An event is kept only by the node that saw it, so they ask all.

import { create } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { messageOf, quote, TowpathError } from '../base/error.js';
import { messageIdPrefix, type NodeId, partitionOf, topicIdOf } from '../base/ids.js';
import type { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import { abortable, throwIfAborted, withTimeout } from '../base/wait.js';
import type { Logger } from '../env/logger.js';
import type { RecalledEvent } from '../gen/towpath/internal/v1/history_pb.js';
import * as wire from '../gen/towpath/v1/trace_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import type { MetadataState, TopicInfo } from '../metadata/state.js';
import type { RequestInitOf } from '../peer/calls.js';
import type { CursorParts } from './cursor.js';
import type { Place } from './event-store.js';
import { findByKey, findByOffset, type FoundMessage, type Search } from './message-search.js';
import { MAX_TRACE_EVENTS } from './recall.js';
import { targetOf } from './target.js';

const RECALL_TIMEOUT_MS = 5 * SECOND_MS;
const DEFAULT_ATTEMPTS = 50;
const MAX_ATTEMPTS = 1000;

export interface TraceParts extends CursorParts {
  readonly logger: Logger;
  readonly metadata: Metadata;
}

interface Recollection {
  readonly events: RecalledEvent[];
  readonly isTruncated: boolean;
  readonly missingNodes: NodeId[];
  readonly droppedEvents: bigint;
  readonly removedUntilMs: number;
}

export async function traceMessage(
  parts: TraceParts,
  keyScans: Limiter,
  { topic: name, by, sinceTimeMs }: wire.TraceMessageRequest,
  signal: AbortSignal,
): Promise<wire.TraceMessageResponse> {
  const { topic } = await parts.metadata.topic(name, signal);
  let search: Search;
  let places: readonly Place[];

  if (by.case === 'key') {
    search = await findByKey(parts, keyScans, topic, { key: by.value, sinceTimeMs }, signal);
    places = search.messages;
  } else if (by.case === 'id') {
    const { partition, offset } = parseId(parts.state, topic, by.value);
    const target = targetOf(topic, partition);

    search = await findByOffset(parts, target, offset, signal);
    places = [{ group: target.group, offset }];
  } else {
    throw new TowpathError('INVALID_ARGUMENT', 'A trace needs a message id or a key. Give one of them.');
  }

  const wanted = places.map(({ group, offset }) => ({ group: BigInt(group), offset: BigInt(offset) }));
  const recalled = await askAll(
    parts,
    { about: { case: 'messages', value: { places: wanted, sinceTimeMs } } },
    signal,
  );
  const events = recalled.events.sort(inTimeOrder).slice(0, MAX_TRACE_EVENTS);
  const last = events.at(-1);

  // Events may outlast their message, or be at hand while its partition is not.
  const messages =
    search.messages.length === 0 && last !== undefined
      ? places.map((place) => ({ ...place, appendTimeMs: Number(last.appendTimeMs) }))
      : search.messages;

  return create(wire.TraceMessageResponseSchema, {
    messages: messages.map((message) => traceOf(message, events)),
    logging: topic.settings.logging,
    scanTruncated: search.isTruncated,
    eventsTruncated: recalled.isTruncated || recalled.events.length > events.length,
    eventsRemoved: messages.some(
      ({ appendTimeMs }) => Math.max(appendTimeMs, Number(sinceTimeMs ?? 0)) <= recalled.removedUntilMs,
    ),
    missingNodes: recalled.missingNodes,
    missingPartitions: search.missingPartitions,
    droppedEvents: recalled.droppedEvents,
  });
}

export async function listAttempts(
  parts: TraceParts,
  request: wire.ListAttemptsRequest,
  signal: AbortSignal,
): Promise<wire.ListAttemptsResponse> {
  const { metadata, state } = parts;
  const { subscription } = await metadata.subscription(request, signal);
  const limit = Math.min(request.limit || DEFAULT_ATTEMPTS, MAX_ATTEMPTS);
  const query = { subscriptionId: subscription.id, limit, failedOnly: request.failedOnly };
  const { events, missingNodes, droppedEvents } = await askAll(
    parts,
    { about: { case: 'attempts', value: query } },
    signal,
  );
  const newest = events.sort((left, right) => inTimeOrder(right, left)).slice(0, limit);

  return create(wire.ListAttemptsResponseSchema, {
    attempts: newest.map(({ group, offset, event }) => ({
      id: messageIdPrefix(Number(group)) + offset,
      topic: state.topicsById.get(topicIdOf(Number(group)))?.name,
      partition: partitionOf(Number(group)),
      offset,
      event,
    })),
    logging: state
      .topicsIn(subscription.topic, subscription.settings.scope)
      .some(({ settings }) => settings.logging),
    missingNodes,
    droppedEvents,
  });
}

function parseId(state: MetadataState, topic: TopicInfo, id: string): { partition: number; offset: number } {
  const [topicId, partition, offset] =
    /^(\d{1,10})-(\d{1,5})-(\d{1,15})$/.exec(id)?.slice(1).map(Number) ?? [];

  if (topicId === undefined || partition === undefined || offset === undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `${quote(id)} is not a message id. Give one as "produce --json" and "consume --json" print it.`,
    );
  }

  if (topicId !== topic.id) {
    const owner = state.topicsById.get(topicId);
    const advice =
      owner === undefined ? 'Its topic does not exist, or was deleted.' : `Trace it in ${quote(owner.name)}.`;

    throw new TowpathError(
      'INVALID_ARGUMENT',
      `Message ${quote(id)} is not of topic ${quote(topic.name)}. ${advice}`,
    );
  }

  return { partition, offset };
}

async function askAll(
  { clock, logger, state, calls }: TraceParts,
  request: RequestInitOf<'recall'>,
  signal: AbortSignal,
): Promise<Recollection> {
  const nodes = [...state.nodes.keys()].sort((left, right) => left - right);
  const answers = await withTimeout(clock, RECALL_TIMEOUT_MS, [signal], (limit) =>
    Promise.all(
      nodes.map((node) =>
        // A call to this node itself would otherwise wait for as long as its disk does.
        abortable(calls.call(node, 'recall', request, limit), limit).catch((error: unknown) => {
          logger.debug({ node, reason: messageOf(error) }, 'A node did not give its events');

          return undefined;
        }),
      ),
    ),
  );

  throwIfAborted(signal);

  return {
    events: answers.flatMap((answer) => answer?.events ?? []),
    isTruncated: answers.some((answer) => answer?.truncated),
    missingNodes: nodes.filter((_, position) => answers[position] === undefined),
    droppedEvents: answers.reduce((total, answer) => total + (answer?.droppedEvents ?? 0n), 0n),
    removedUntilMs: Math.max(...answers.map((answer) => Number(answer?.removedUntilTimeMs ?? 0))),
  };
}

/** Within a millisecond, an attempt comes before the next, and a failure before its dead letter. */
function inTimeOrder(left: RecalledEvent, right: RecalledEvent): number {
  const [first, second] = [left, right].map(({ event }) =>
    event?.kind.case === 'delivery' ? event.kind.value : undefined,
  );

  return (
    Number((left.event?.timeMs ?? 0n) - (right.event?.timeMs ?? 0n)) ||
    Number(left.offset - right.offset) ||
    (first?.attempt ?? 0) - (second?.attempt ?? 0) ||
    (first?.outcome ?? 0) - (second?.outcome ?? 0)
  );
}

function traceOf(message: FoundMessage, recalled: readonly RecalledEvent[]): wire.MessageTrace {
  const { group, key, origin } = message;
  const offset = BigInt(message.offset);
  const appendTimeMs = BigInt(message.appendTimeMs);
  const events = recalled
    .filter((candidate) => candidate.offset === offset && Number(candidate.group) === group)
    .map(({ event }) => present(event, 'a recalled event has its content'));

  // A retried batch was recorded once for each reply. A publish at another time was of a record that was lost, and
  // whose offset was used again.
  const publish = events.find(({ kind, timeMs }) => kind.case === 'publish' && timeMs === appendTimeMs);

  return create(wire.MessageTraceSchema, {
    id: messageIdPrefix(group) + offset,
    partition: partitionOf(group),
    offset,
    appendTimeMs,
    key,
    origin,
    events: [...(publish ? [publish] : []), ...events.filter(({ kind }) => kind.case !== 'publish')],
  });
}
