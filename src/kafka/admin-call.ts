// Lets a Kafka client's change go through Towpath's own call for it, with that call's rule and its entry in the audit log.

import { create } from '@bufbuild/protobuf';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import type { Call } from '../broker/rpc/call.js';
import { AuditOutcome } from '../gen/towpath/v1/access_pb.js';
import { UpdateTopicRequestSchema } from '../gen/towpath/v1/admin_pb.js';
import type { TopicInfo } from '../metadata/state.js';
import { TOPIC_SETTINGS, type TopicSettings } from '../settings/topic.js';
import type { Context, Parts } from './api.js';
import { Failure } from './errors.js';
import { findCurrentTopics } from './topics.js';

/** A client that asks not to wait still wants its change made. */
const LEAST_TIMEOUT_MS = 5 * SECOND_MS;
const MAX_TIMEOUT_MS = 600 * SECOND_MS;

/** Of one request. Most of a change's time is spent waiting, such as for a new topic's elections. */
const CONCURRENT_CHANGES = 32;

export function callOf({ caller, client }: Context, timeoutMs?: number): Call {
  return {
    ...caller.credentials,
    signal: client.signal,
    timeoutMs:
      timeoutMs === undefined ? undefined : Math.min(Math.max(timeoutMs, LEAST_TIMEOUT_MS), MAX_TIMEOUT_MS),
  };
}

/** Does the work for each. A name that comes twice is refused, as it is by Kafka. */
export async function forEachNamed<Item, Result>(
  items: readonly Item[],
  nameOf: (item: Item) => string,
  work: (item: Item) => Promise<Result | Failure>,
): Promise<[Item, Result | Failure][]> {
  const distinct = new Map(items.map((item) => [nameOf(item), item]));
  const repeated = new Set(items.filter((item) => distinct.get(nameOf(item)) !== item).map(nameOf));
  const turns = new Limiter(CONCURRENT_CHANGES);

  return Promise.all(
    [...distinct].map(async ([name, item]): Promise<[Item, Result | Failure]> => [
      item,
      repeated.has(name)
        ? new Failure('INVALID_REQUEST', 'The request names it more than once.')
        : await turns.run(() => work(item)).catch((error: unknown) => Failure.of(error)),
    ]),
  );
}

/** For a change that Towpath's own protocol has no call for. The log has the intent before the work begins. */
export async function audited<T>(
  { gate }: Pick<Parts, 'gate'>,
  { caller: { principal, clientAddress, permit }, client }: Context,
  action: string,
  detail: object,
  work: () => Promise<T>,
): Promise<T> {
  const end = await gate.audit.beginChange(
    { principal, clientAddress, permit, action },
    JSON.stringify(detail),
    client.signal,
  );
  const result = await work().catch((error: unknown) => {
    void end(AuditOutcome.UNKNOWN);
    throw error;
  });

  await end(typeof result === 'string' ? AuditOutcome.UNKNOWN : AuditOutcome.DONE);

  return result;
}

/** `change` gives the new settings from the topic as it is. With `validateOnly`, they are only checked. */
export async function updateTopic(
  { api, metadata }: Pick<Parts, 'api' | 'metadata'>,
  context: Context,
  { name, validateOnly, timeoutMs }: { name: string; validateOnly: boolean; timeoutMs?: number },
  change: (topic: TopicInfo) => Partial<TopicSettings> | Failure,
): Promise<Failure | undefined> {
  const [topic] = await findCurrentTopics(metadata, context, [{ name }], 'manage');
  const settings = topic === undefined || topic instanceof Failure ? topic : change(topic);

  if (settings === undefined || settings instanceof Failure) {
    return settings;
  }

  if (!validateOnly) {
    const request = create(UpdateTopicRequestSchema, { name, settings: TOPIC_SETTINGS.toWire(settings) });

    await api.updateTopic(callOf(context, timeoutMs), request);
  }

  return undefined;
}
