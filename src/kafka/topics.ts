// Finds the topics and partitions that a request names, as far as its client may use them.

import type { Right } from '../access/permit.js';
import { present } from '../base/assert.js';
import { messageOf, quote, TowpathError } from '../base/error.js';
import { type GroupId, groupIdOf, partitionOf, topicIdOf } from '../base/ids.js';
import { checkTopicName, isReserved } from '../base/topic-name.js';
import type { Metadata } from '../metadata/metadata.js';
import { type TopicInfo, topicNotFound } from '../metadata/state.js';
import type { Replica } from '../partition/replica.js';
import { TOPIC_SETTINGS } from '../settings/topic.js';
import type { Context, Parts } from './api.js';
import { Failure } from './errors.js';
import { epochOf } from './leader-epoch.js';

/** `see` is any right at all. */
export type Need = Right | 'see';

export interface Wanted {
  readonly name: string;
  readonly partitions?: readonly { readonly index: number }[];
}

interface NamedPartitions {
  readonly name: string;
  readonly partitionIndexes: readonly number[];
}

export type FoundTopic = TopicInfo | Failure;

/** Like `checkTopicName`. A client knows a topic by one spelling, so `/` does not stand for `.` here. */
export function checkName(name: string): string {
  if (checkTopicName(name) !== name) {
    throw new TowpathError('INVALID_NAME', `${quote(name)} is not a topic name here. Write "." for "/".`);
  }

  return name;
}

/** By what this node knows now. A denial comes first, so that it does not tell whether there is such a topic. */
export function lookUp(
  { state }: Metadata,
  { caller: { permit } }: Context,
  name: string,
  need: Need,
): TopicInfo | TowpathError {
  try {
    const topic = isReserved(name) ? undefined : state.topicsByName.get(name);
    const known = topic === undefined ? checkName(name) : name;
    const denial = permit.isEnforced
      ? need === 'see'
        ? permit.whyNotSee(known)
        : permit.whyNot(need, known)
      : undefined;

    return denial === undefined
      ? (topic ?? topicNotFound(name))
      : new TowpathError('PERMISSION_DENIED', denial);
  } catch (error) {
    return TowpathError.from(error);
  }
}

/** One for each that is wanted. It answers at once unless something would be refused, which takes a quorum to be sure of. */
export function findTopics(
  metadata: Metadata,
  context: Context,
  wanted: readonly Wanted[],
  need: Need,
): FoundTopic[] | Promise<FoundTopic[]> {
  const found = wanted.map(({ name }) => lookUp(metadata, context, name, need));
  const isWhole = (topic: TopicInfo | TowpathError, place: number): topic is TopicInfo =>
    !(topic instanceof TowpathError) &&
    (wanted[place]?.partitions ?? []).every(({ index }) => index < topic.placements.length);

  return found.every(isWhole) && (!context.caller.permit.isEnforced || metadata.isFresh())
    ? found
    : findCurrentTopics(metadata, context, wanted, need);
}

/** The same, for topics that are named by id. A client asks for metadata and tries again after an unknown id. */
export async function findTopicsById(
  metadata: Metadata,
  context: Context,
  wanted: readonly (Wanted & { readonly topicId: string })[],
  need: Need,
): Promise<FoundTopic[]> {
  const named = wanted.flatMap((each) => {
    const topic = topicWithUuid(metadata, context, each.topicId);

    return topic === undefined ? [] : { ...each, name: topic.name };
  });
  const found = withTopics(named, await findTopics(metadata, context, named, need));
  const byId = new Map(found.map(([{ topicId }, topic]) => [topicId, topic]));

  // The name may have passed to another topic meanwhile.
  return wanted.map(
    ({ topicId }) =>
      (topicWithUuid(metadata, context, topicId) && byId.get(topicId)) ?? new Failure('UNKNOWN_TOPIC_ID'),
  );
}

/** Like `findTopics`, by metadata that a quorum has confirmed. It does not end with its client, whose write may be at acks=0. */
export async function findCurrentTopics(
  metadata: Metadata,
  context: Context,
  wanted: readonly Wanted[],
  need: Need,
): Promise<FoundTopic[]> {
  const { isStale } = await metadata.refresh(undefined);

  return wanted.map(({ name }) => {
    const topic = lookUp(metadata, context, name, need);

    if (!(topic instanceof TowpathError)) {
      return topic;
    }

    context.caller.noteFailure(topic);

    return isStale && topic.reason === 'TOPIC_NOT_FOUND'
      ? new Failure('LEADER_NOT_AVAILABLE')
      : Failure.of(topic);
  });
}

/** Pairs what was asked with what was found for it. */
export function withTopics<Asked>(
  asked: readonly Asked[],
  found: readonly FoundTopic[],
): [Asked, FoundTopic][] {
  return asked.map((each, place) => [each, present(found[place], 'each name has been looked up')]);
}

/** For a request in which the answer for a partition can be a thousand times as long as the question. */
export function withoutRepeats(asked: readonly NamedPartitions[]): NamedPartitions[] {
  const seen = new Map(asked.map(({ name }) => [name, new Set<number>()]));
  const isFirst = (name: string, index: number): boolean =>
    !seen.get(name)?.has(index) && Boolean(seen.get(name)?.add(index));

  return asked.map(({ name, partitionIndexes }) => ({
    name,
    partitionIndexes: partitionIndexes.filter((index) => isFirst(name, index)),
  }));
}

/** Those of the partitions that the client may see, by topic. */
export function namesOf(
  { metadata }: Pick<Parts, 'metadata'>,
  { caller }: Context,
  partitions: Iterable<GroupId>,
): NamedPartitions[] {
  const byName = new Map<string, number[]>();

  for (const group of partitions) {
    const name = metadata.state.topicsById.get(topicIdOf(group))?.name;

    if (name !== undefined && !isReserved(name) && caller.permit.maySee(name)) {
      byName
        .set(name, byName.get(name) ?? [])
        .get(name)
        ?.push(partitionOf(group));
    }
  }

  return [...byName].map(([name, partitionIndexes]) => ({ name, partitionIndexes }));
}

export function partitionIn(topic: FoundTopic, index: number): GroupId | Failure {
  if (topic instanceof Failure) {
    return topic;
  }

  return index >= 0 && index < topic.placements.length
    ? groupIdOf(topic.id, index)
    : new Failure('UNKNOWN_TOPIC_OR_PARTITION');
}

/** A partition is served by its leader, so that a client follows the leadership, and pays for no hop. */
export function ledReplica(
  { replicas }: Pick<Parts, 'replicas'>,
  topic: FoundTopic,
  index: number,
  clientEpoch = -1,
  serves = ({ group }: Replica): boolean => group.decidingTerm !== undefined,
): Replica | Failure {
  const group = partitionIn(topic, index);
  const replica = group instanceof Failure ? undefined : replicas.get(group);

  if (replica === undefined || !serves(replica)) {
    return group instanceof Failure ? group : new Failure('NOT_LEADER_OR_FOLLOWER');
  }

  const { term } = replica.group;

  if (clientEpoch >= 0 && clientEpoch !== epochOf(term)) {
    return new Failure(clientEpoch < epochOf(term) ? 'FENCED_LEADER_EPOCH' : 'UNKNOWN_LEADER_EPOCH');
  }

  return replica;
}

/** By it, a client tells a topic from an earlier one of the same name. */
export function uuidOf({ state }: Metadata, { id }: Pick<TopicInfo, 'id'>): string {
  return state.clusterId.padStart(24, '0') + id.toString(16).padStart(8, '0');
}

/** Ids can be guessed, so one is unknown to a client that may not see its topic. */
export function topicWithUuid(metadata: Metadata, { caller }: Context, uuid: string): TopicInfo | undefined {
  const topic = metadata.state.topicsById.get(Number.parseInt(uuid.slice(24), 16));
  const isNamed = topic !== undefined && uuidOf(metadata, topic) === uuid && !isReserved(topic.name);

  return isNamed && caller.permit.maySee(topic.name) ? topic : undefined;
}

/** For a topic that is to be made or grown. */
export function whyNotPartitions(count: number, assignments: readonly unknown[] | null): Failure | undefined {
  if (assignments?.length) {
    return new Failure(
      'INVALID_REPLICA_ASSIGNMENT',
      'The cluster places replicas itself. Give only their number.',
    );
  }

  try {
    TOPIC_SETTINGS.check({ partitions: count });

    return undefined;
  } catch (error) {
    return new Failure('INVALID_PARTITIONS', messageOf(error));
  }
}
