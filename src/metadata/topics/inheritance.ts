// How sensitive fields pass down the topic tree. A list holds for its own topic and all below, except for the subtrees
// that it exempts. An exemption is part of the list, so only who may change the list can give one.

import { create } from '@bufbuild/protobuf';
import { isAtOrBelow, parentOf } from '../../base/topic-name.js';
import { type LeftList, LeftListSchema } from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { TopicSettings } from '../../settings/topic.js';

export type FieldList = Pick<TopicSettings, 'sensitiveFields' | 'exemptSubtopics'>;

/** The list on a name in the tree, if it has one. */
export type ListOn = (name: string) => FieldList | undefined;

export interface Inherited {
  readonly topic: string;
  readonly names: readonly string[];
}

export const NO_FIELDS: FieldList = { sensitiveFields: [], exemptSubtopics: [] };

/** The nearest first. A name in between need not be a topic. */
export function inheritedBy(name: string, listOn: ListOn): Inherited[] {
  const inherited: Inherited[] = [];

  for (let topic = parentOf(name); topic !== undefined; topic = parentOf(topic)) {
    const { sensitiveFields: names, exemptSubtopics } = listOn(topic) ?? NO_FIELDS;

    if (names.length > 0 && !exemptSubtopics.some((exempt) => isAtOrBelow(name, exempt))) {
      inherited.push({ topic, names });
    }
  }

  return inherited;
}

/** A topic's own fields, and then those that it inherits, each once. */
export function joinFields(own: readonly string[], inherited: readonly Inherited[]): string[] {
  return [...new Set([...own, ...inherited.flatMap(({ names }) => names)])];
}

/** Of the lists of deleted topics, those that stay because a topic lives below them. So a delete unmasks nothing. */
export function listsLeftBy(
  deleted: readonly (FieldList & { readonly name: string })[],
  hasTopicBelow: (name: string) => boolean,
): Map<string, LeftList> {
  return new Map(
    deleted
      .filter(({ name, sensitiveFields }) => sensitiveFields.length > 0 && hasTopicBelow(name))
      .map(({ name, sensitiveFields, exemptSubtopics }) => [
        name,
        create(LeftListSchema, {
          name,
          sensitiveFields: [...sensitiveFields],
          exemptSubtopics: [...exemptSubtopics],
        }),
      ]),
  );
}

export function haveSameNames(left: readonly string[], right: readonly string[]): boolean {
  const known = new Set(left);

  return left.length === right.length && right.every((name) => known.has(name));
}

export function isSameList(left: FieldList, right: FieldList): boolean {
  return (
    haveSameNames(left.sensitiveFields, right.sensitiveFields) &&
    haveSameNames(left.exemptSubtopics, right.exemptSubtopics)
  );
}
