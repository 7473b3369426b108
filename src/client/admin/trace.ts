// What happened to messages, as the SDK shows it.

import { present } from '../../base/assert.js';
import { asBuffer } from '../../base/bytes.js';
import * as wire from '../../gen/towpath/v1/trace_pb.js';
import type { Origin } from '../../record/decode.js';
import { type DeliveryType, deliveryTypeFromWire } from '../../record/delivery-type.js';
import { CALL_RULES, type CallOptions, RULES, wholeNumber } from '../options.js';

/** Give either `id` or `key`. */
export interface TraceOptions extends CallOptions {
  readonly id?: string | undefined;

  /** Keys have no index, so this is a bounded scan of the log, which finds at most 100 messages. */
  readonly key?: string | Uint8Array | undefined;

  /** Leaves out earlier events, and makes a scan go forwards from this time. Default: backwards from the newest. */
  readonly since?: Date | undefined;
}

export interface ListAttemptsOptions extends CallOptions {
  /** From 1 to 1,000. Default: 50. */
  readonly limit?: number | undefined;

  /** Lists only failures and dead letters. Default: false. */
  readonly failedOnly?: boolean | undefined;
}

export interface PublishEvent {
  readonly event: 'publish';

  /** The append time. */
  readonly time: Date;

  /** The node that took the call. */
  readonly node: number;
  readonly principal: string;
  readonly clientAddress: string | null;
}

export type DeliveryOutcome = 'delivered' | 'failed' | 'dead-lettered';

export interface DeliveryEvent {
  readonly event: 'delivery';
  readonly time: Date;

  /** The node that recorded it. */
  readonly node: number;
  readonly subscriptionId: number;

  /** The topic that the subscription belongs to: the message's own, or an ancestor. */
  readonly subscriptionTopic: string;
  readonly subscription: string;

  /** Null for a type of a later release. */
  readonly type: DeliveryType | null;

  /** From 1. For a dead letter, the last attempt. */
  readonly attempt: number;
  readonly outcome: DeliveryOutcome;

  /** The HTTP status or the SMTP reply code, if one came. */
  readonly status: number | null;
  readonly error: string | null;

  /** Since the message was appended. */
  readonly delayMs: number;
}

export type TraceEvent = PublishEvent | DeliveryEvent;

export interface MessageTrace {
  readonly id: string;
  readonly partition: number;
  readonly offset: number;
  readonly appendTime: Date;

  /** Its first 1,024 bytes. Undefined if the message has none, or could not be read. */
  readonly key: Buffer | undefined;

  /** Where it came from, if a subscription forwarded it. It then has no publish event. */
  readonly origin: Origin | undefined;

  /** In time order. */
  readonly events: readonly TraceEvent[];
}

/** Why events may be missing from an answer. */
export interface HistoryCoverage {
  /** Whether logging is on now. Events are recorded only while it is. */
  readonly logging: boolean;

  /** The nodes that did not give their events. Each event is kept only by the node that saw it. */
  readonly missingNodes: readonly number[];

  /** How many events, of any topic, the nodes that answered have failed to keep since they started. */
  readonly droppedEvents: number;
}

/** Compaction also removes what was aborted. An uncommitted message waits behind an open transaction, which may be its own. */
export type Absence = 'compacted' | 'aborted' | 'uncommitted';

export interface Trace extends HistoryCoverage {
  /** Oldest first. Empty if there is no such message. */
  readonly messages: readonly MessageTrace[];

  /** For an id: why no reader gets that message, if its offset shows it. Its events may still be in `messages`. */
  readonly absence: Absence | null;

  /** True if a scan by key stopped at its bound, so that there may be more messages. */
  readonly scanTruncated: boolean;

  /** True if there were more events than one call reads or returns. */
  readonly eventsTruncated: boolean;

  /** True if a node's history does not reach back to these messages: it was trimmed, or the node's disk is newer. */
  readonly eventsRemoved: boolean;

  /** The partitions that could not be read. */
  readonly missingPartitions: readonly number[];
}

export interface DeliveryAttempt extends DeliveryEvent {
  /** The message's id. */
  readonly id: string;

  /** The message's topic, or null if that has been deleted. */
  readonly topic: string | null;
  readonly partition: number;
  readonly offset: number;
}

export interface AttemptList extends HistoryCoverage {
  /** Newest first. */
  readonly attempts: readonly DeliveryAttempt[];

  /** The first 100 of the topics in scope whose logging is off now, so that their deliveries are not recorded. */
  readonly unloggedTopics: readonly string[];
  readonly unloggedTopicCount: number;
}

/** @internal */
export const TRACE_RULES = { ...CALL_RULES, id: RULES.text, key: RULES.data, since: RULES.date };

/** @internal */
export const ATTEMPTS_RULES = { ...CALL_RULES, limit: wholeNumber(1, 1000), failedOnly: RULES.flag };

const OUTCOMES = new Map<wire.DeliveryOutcome, DeliveryOutcome>([
  [wire.DeliveryOutcome.DELIVERED, 'delivered'],
  [wire.DeliveryOutcome.FAILED, 'failed'],
  [wire.DeliveryOutcome.DEAD_LETTERED, 'dead-lettered'],
]);

const ABSENCES = new Map<wire.Absence, Absence>([
  [wire.Absence.COMPACTED, 'compacted'],
  [wire.Absence.ABORTED, 'aborted'],
  [wire.Absence.UNCOMMITTED, 'uncommitted'],
]);

/** Nothing for a kind or an outcome of a later release. */
function eventFromWire({ timeMs, node, kind }: wire.TraceEvent): TraceEvent | undefined {
  const time = new Date(Number(timeMs));

  if (kind.case === 'publish') {
    const { principal, clientAddress } = kind.value;

    return { event: 'publish', time, node, principal, clientAddress: clientAddress || null };
  }

  const delivery = kind.value;
  const outcome = delivery && OUTCOMES.get(delivery.outcome);

  if (delivery === undefined || outcome === undefined) {
    return undefined;
  }

  return {
    event: 'delivery',
    time,
    node,
    subscriptionId: delivery.subscriptionId,
    subscriptionTopic: delivery.subscriptionTopic,
    subscription: delivery.subscription,
    type: deliveryTypeFromWire(delivery.type) ?? null,
    attempt: delivery.attempt,
    outcome,
    status: delivery.status ?? null,
    error: delivery.error || null,
    delayMs: Number(delivery.delayMs),
  };
}

function coverageOf({
  logging,
  missingNodes,
  droppedEvents,
}: wire.TraceMessageResponse | wire.ListAttemptsResponse): HistoryCoverage {
  return { logging, missingNodes, droppedEvents: Number(droppedEvents) };
}

/** @internal */
export function traceFromWire(response: wire.TraceMessageResponse): Trace {
  const { scanTruncated, eventsTruncated, eventsRemoved, missingPartitions } = response;
  const messages = response.messages.map(({ id, partition, offset, appendTimeMs, key, origin, events }) => ({
    id,
    partition,
    offset: Number(offset),
    appendTime: new Date(Number(appendTimeMs)),
    key: key && asBuffer(key),
    origin: origin && { id: origin.id, topic: origin.topic },
    events: events.flatMap((event) => eventFromWire(event) ?? []),
  }));

  return {
    messages,
    absence: ABSENCES.get(response.absence) ?? null,
    ...coverageOf(response),
    scanTruncated,
    eventsTruncated,
    eventsRemoved,
    missingPartitions,
  };
}

/** @internal */
export function attemptsFromWire(response: wire.ListAttemptsResponse): AttemptList {
  const attempts = response.attempts.flatMap(({ id, topic, partition, offset, event }) => {
    const delivery = eventFromWire(present(event, 'an attempt has its event'));

    return delivery?.event === 'delivery'
      ? [{ id, topic: topic || null, partition, offset: Number(offset), ...delivery }]
      : [];
  });

  const { unloggedTopics, unloggedTopicCount } = response;

  return { attempts, ...coverageOf(response), unloggedTopics, unloggedTopicCount };
}
