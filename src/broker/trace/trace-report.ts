// The admin calls that say what happened to messages. An event is kept only by the node that saw it, so they ask all.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import { messageIdPrefix, type NodeId, partitionOf, topicIdOf } from '../../base/ids.js';
import { type MessageId, parseMessageId } from '../../base/message-id.js';
import { Limiter } from '../../base/scheduling.js';
import { SECOND_MS } from '../../base/units.js';
import { throwIfAborted } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { FoundEvent } from '../../gen/towpath/internal/v1/history_pb.js';
import * as wire from '../../gen/towpath/v1/trace_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { MetadataState, TopicInfo } from '../../metadata/state.js';
import { parseScheduledId } from '../../partition/table/rows.js';
import type { RequestInitOf } from '../../peer/calls.js';
import type { EveryNode } from '../every-node.js';
import type { Caller } from '../gate.js';
import type { Context } from '../rpc/handler.js';
import type { ReadPath } from '../read/read-path.js';
import { targetOf } from '../target.js';
import { MAX_TRACE_EVENTS } from './event-search.js';
import { findById, findByKey, type FoundMessage, type Search } from './message-search.js';

const ASK_TIMEOUT_MS = 5 * SECOND_MS;
const DEFAULT_ATTEMPTS = 50;
const MAX_UNLOGGED_TOPICS = 100;
const MAX_ATTEMPTS = 1000;

/** How many partitions a node scans at once, for all traces by key. */
const KEY_SCANS_AT_ONCE = 8;

interface Gathered {
  readonly events: FoundEvent[];
  readonly isTruncated: boolean;
  readonly missingNodes: NodeId[];
  readonly droppedEvents: bigint;
  readonly removedUntilMs: number;
}

export class TraceReporter {
  private readonly keyScans = new Limiter(KEY_SCANS_AT_ONCE);

  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly reads: ReadPath,
    private readonly everyNode: EveryNode,
  ) {}

  async traceMessage(
    { topic: name, by, sinceTimeMs }: wire.TraceMessageRequest,
    { caller, signal }: Context,
  ): Promise<wire.TraceMessageResponse> {
    const { topic } = await this.metadata.topic(name, signal);
    let search: Search & { readonly absence?: wire.Absence };
    let places: readonly Omit<FoundMessage, 'appendTimeMs'>[];

    if (by.case === 'key') {
      search = await findByKey(
        this.clock,
        this.reads,
        this.keyScans,
        topic,
        { key: by.value, sinceTimeMs },
        signal,
      );
      places = search.messages;
    } else if (by.case === 'id') {
      const { partition, nonce, offset } = parseId(this.metadata.state, caller, topic, by.value);
      const target = targetOf(topic, partition);

      search = await findById(this.clock, this.reads, target, { nonce, offset }, signal);
      places = [{ group: target.group, nonce, offset }];
    } else {
      throw new TowpathError('INVALID_ARGUMENT', 'A trace needs a message id or a key. Give one of them.');
    }

    const wanted = places.map(({ group, offset }) => ({ group: BigInt(group), offset: BigInt(offset) }));
    const gathered = await this.askAll(
      { about: { case: 'messages', value: { places: wanted, sinceTimeMs } } },
      signal,
    );
    const visible = gathered.events.filter(
      (event) => places.some((place) => isAbout(event, place)) && isVisible(caller, topic.name, event),
    );
    const events = visible.sort(inTimeOrder).slice(0, MAX_TRACE_EVENTS);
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
      absence: search.absence,
      eventsTruncated: gathered.isTruncated || visible.length > events.length,
      eventsRemoved: messages.some(
        ({ appendTimeMs }) => Math.max(appendTimeMs, Number(sinceTimeMs ?? 0)) <= gathered.removedUntilMs,
      ),
      missingNodes: gathered.missingNodes,
      missingPartitions: search.missingPartitions,
      droppedEvents: gathered.droppedEvents,
    });
  }

  async listAttempts(
    request: wire.ListAttemptsRequest,
    { caller: { permit }, signal }: Context,
  ): Promise<wire.ListAttemptsResponse> {
    const { metadata } = this;
    const { state } = metadata;
    const { subscription } = await metadata.subscription(request, signal);
    const limit = Math.min(request.limit || DEFAULT_ATTEMPTS, MAX_ATTEMPTS);
    const query = { subscriptionId: subscription.id, limit, failedOnly: request.failedOnly };
    const { events, missingNodes, droppedEvents } = await this.askAll(
      { about: { case: 'attempts', value: query } },
      signal,
    );
    const topicOf = (group: bigint): string | undefined =>
      state.topicsById.get(topicIdOf(Number(group)))?.name;
    const newest = events
      .filter(({ group }) => permit.maySee(topicOf(group) ?? subscription.topic))
      .sort((left, right) => inTimeOrder(right, left))
      .slice(0, limit);
    const covered = state.topicsIn(subscription.topic, subscription.settings.scope);
    const unlogged = covered.filter(({ name, settings }) => !settings.logging && permit.maySee(name));

    return create(wire.ListAttemptsResponseSchema, {
      attempts: newest.map(({ group, nonce, offset, event }) => ({
        id: messageIdPrefix(Number(group), nonce) + offset,
        topic: topicOf(group),
        partition: partitionOf(Number(group)),
        offset,
        event,
      })),
      logging: covered.some(({ settings }) => settings.logging),
      unloggedTopics: unlogged.slice(0, MAX_UNLOGGED_TOPICS).map(({ name }) => name),
      unloggedTopicCount: unlogged.length,
      missingNodes,
      droppedEvents,
    });
  }

  private async askAll(request: RequestInitOf<'findEvents'>, signal: AbortSignal): Promise<Gathered> {
    const { answers, missingNodes } = await this.everyNode.ask('findEvents', request, ASK_TIMEOUT_MS, signal);

    throwIfAborted(signal);

    return {
      events: answers.flatMap(({ events }) => events),
      isTruncated: answers.some(({ truncated }) => truncated),
      missingNodes,
      droppedEvents: answers.reduce((total, { droppedEvents }) => total + droppedEvents, 0n),
      removedUntilMs: Math.max(0, ...answers.map(({ removedUntilTimeMs }) => Number(removedUntilTimeMs))),
    };
  }
}

function parseId(state: MetadataState, { permit }: Caller, topic: TopicInfo, id: string): MessageId {
  const parsed = parseMessageId(id);

  if (parseScheduledId(id) !== undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `${quote(id)} is the id of a scheduled message, which gets another when it enters its topic. Trace it by its key.`,
    );
  }

  if (parsed === undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `${quote(id)} is not a message id. Give one as "produce --json" and "consume --json" print it.`,
    );
  }

  if (parsed.topicId !== topic.id) {
    const owner = state.topicsById.get(parsed.topicId);
    const advice =
      owner === undefined || !permit.maySee(owner.name)
        ? 'Its topic does not exist, or was deleted.'
        : `Trace it in ${quote(owner.name)}.`;

    throw new TowpathError(
      'INVALID_ARGUMENT',
      `Message ${quote(id)} is not of topic ${quote(topic.name)}. ${advice}`,
    );
  }

  return parsed;
}

/** A subscriber learns nothing of the subscriptions that it could not describe. A manager sees all of its topic's. */
function isVisible({ permit, permits }: Caller, topic: string, { event }: FoundEvent): boolean {
  if (event?.kind.case !== 'delivery' || permit.rightsOn(topic).manage) {
    return true;
  }

  const subscription = permits.state.subscriptionsById.get(event.kind.value.subscriptionId);

  return subscription !== undefined && permits.whyNotUse(permit, subscription) === undefined;
}

/** Within a millisecond, an attempt comes before the next, and a failure before its dead letter. */
function inTimeOrder(left: FoundEvent, right: FoundEvent): number {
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

function isAbout(event: FoundEvent, { group, nonce, offset }: Omit<FoundMessage, 'appendTimeMs'>): boolean {
  return Number(event.offset) === offset && Number(event.group) === group && event.nonce === nonce;
}

function traceOf(message: FoundMessage, gathered: readonly FoundEvent[]): wire.MessageTrace {
  const { group, nonce, key, origin } = message;
  const offset = BigInt(message.offset);
  const appendTimeMs = BigInt(message.appendTimeMs);
  const events = gathered
    .filter((candidate) => isAbout(candidate, message))
    .map(({ event }) => present(event, 'an event that was found has its content'));

  // A retried batch was recorded once for each reply. A publish at another time was of a record that was lost, and
  // whose offset was used again.
  const publish = events.find(({ kind, timeMs }) => kind.case === 'publish' && timeMs === appendTimeMs);

  return create(wire.MessageTraceSchema, {
    id: messageIdPrefix(group, nonce) + offset,
    partition: partitionOf(group),
    offset,
    appendTimeMs,
    key,
    origin,
    events: [...(publish ? [publish] : []), ...events.filter(({ kind }) => kind.case !== 'publish')],
  });
}
