// Decides what a topic takes from the topics above it, and whether it may pass a change on to those below.

import { retentionOf } from '../../base/retention.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { isFieldName, isPathOrPattern } from '../../base/field-name.js';
import { isInScope } from '../../base/topic-name.js';
import { KIB } from '../../base/units.js';
import type { DecisionContext } from '../decision.js';
import { type LevelView, requireFeatureLevel } from '../feature-level.js';
import {
  type FieldList,
  haveSameNames,
  inheritedBy,
  isSameList,
  joinFields,
  type ListOn,
  NO_FIELDS,
} from './inheritance.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import type { MetadataState, TopicInfo } from '../state.js';
import { labelOf } from '../../settings/table.js';
import { TOPIC_ROWS, type TopicSettings } from '../../settings/topic.js';

/** Of a topic's own and inherited fields together. Masking takes longer with each name. */
const MAX_MASKED_FIELDS = 256;
const MAX_MASKED_BYTES = 4 * KIB;

const LIMITS = ['retentionMs', 'retentionBytes', 'maxMessageBytes', 'partitions'] as const;

/**
 * For a subtopic that is added by `publish` alone. A default that is looser than the parent's limit gives way to it,
 * and a request for a looser one is refused.
 */
export function withinLimitsOf(
  parent: TopicInfo,
  settings: TopicSettings,
  given: Partial<TopicSettings>,
): TopicSettings {
  const bounded = { ...settings };

  if (settings.cleanup === 'compact' && Object.values(retentionOf(parent.settings)).some(Number.isFinite)) {
    throw new TowpathError(
      'PERMISSION_DENIED',
      `A subtopic of ${quote(parent.name)} must keep to its retention. Cleanup "compact" alone takes a manage grant.`,
    );
  }

  // A size limit is for each partition, so more partitions would loosen it.
  const isSized = parent.settings.retentionBytes < Infinity;

  for (const name of LIMITS.filter((limit) => isSized || limit !== 'partitions')) {
    const most = parent.settings[name];

    if ((given[name] ?? 0) > most) {
      throw new TowpathError(
        'PERMISSION_DENIED',
        `A subtopic's ${labelOf(name)} can be at most ${TOPIC_ROWS[name].format(most)}, as in ${quote(parent.name)}. More takes a manage grant.`,
      );
    }

    bounded[name] = Math.min(settings[name], most);
  }

  return bounded;
}

/** The list that a new topic begins with. It takes over the one that a deleted topic has left on its name. */
export function initialList(state: MetadataState, name: string, given: FieldList): FieldList {
  const left = state.listOn(name) ?? NO_FIELDS;

  // Nothing is inherited below level 2, so there a new topic gets a copy.
  const copied = state.featureLevel < FeatureLevel.two ? inheritedBy(name, state.listOn) : [];

  return {
    sensitiveFields: joinFields([...left.sensitiveFields, ...given.sensitiveFields], copied),
    exemptSubtopics: [...new Set([...left.exemptSubtopics, ...given.exemptSubtopics])],
  };
}

/** Throws unless the author may put this list on the topic, and it can hold for the whole subtree. */
export function checkList(context: DecisionContext, root: string, list: FieldList): void {
  const { state, author } = context;
  const stranger = list.exemptSubtopics.find((name) => name === root || !isInScope(name, root, 'tree'));

  if (stranger !== undefined) {
    throw invalidSetting(
      `${quote(stranger)} is not below ${quote(root)}. Give an exempt subtopic's whole name, such as ${quote(`${root}.test`)}.`,
    );
  }

  checkNewFields(context, root, list.sensitiveFields);

  if (list.exemptSubtopics.length > 0) {
    requireFeatureLevel(context, FeatureLevel.two, 'An exempt subtopic');
  }

  if (isSameList(list, state.listOn(root) ?? NO_FIELDS)) {
    return;
  }

  const listOn: ListOn = (name) => (name === root ? list : state.listOn(name));

  checkCount(root, joinFields(list.sensitiveFields, inheritedBy(root, listOn)));

  for (const { name, settings, maskedFields } of state.topicsIn(root, 'tree')) {
    const fields = joinFields(settings.sensitiveFields, inheritedBy(name, listOn));

    if (name === root || haveSameNames(fields, maskedFields)) {
      continue;
    }

    if (!author.manages) {
      throw new TowpathError(
        'PERMISSION_DENIED',
        `Sensitive fields pass down, so to change those of ${quote(root)} takes a manage grant on it and on all below it.`,
      );
    }

    requireFeatureLevel(context, FeatureLevel.two, 'Passing sensitive fields down to subtopics');
    checkCount(name, fields);
  }
}

/** A name that masks nothing would let its user believe that a field is safe. One that is stored already may stay. */
export function checkNewFields(
  view: LevelView & { readonly state: MetadataState },
  topic: string,
  names: readonly string[],
): void {
  const { listOn } = view.state;
  const stored = joinFields(listOn(topic)?.sensitiveFields ?? [], inheritedBy(topic, listOn));
  const added = names.filter((name) => !stored.includes(name));
  const misfit = added.find((name) => !isFieldName(name));

  if (misfit !== undefined) {
    throw invalidSetting(
      `${quote(misfit)} is not a field's name. Give each name by itself, such as card, user.card or *password*. ` +
        'Within a name, write "_" for a space or another mark: card_number also masks "card number".',
    );
  }

  // A leader of the older release would look for the dots and stars themselves.
  if (added.some(isPathOrPattern)) {
    requireFeatureLevel(view, FeatureLevel.two, 'A sensitive field with a path or a wildcard');
  }
}

function checkCount(name: string, fields: readonly string[]): void {
  if (fields.length > MAX_MASKED_FIELDS || Buffer.byteLength(fields.join('')) > MAX_MASKED_BYTES) {
    throw invalidSetting(
      `With those that it inherits, ${quote(name)} can have at most ${MAX_MASKED_FIELDS} sensitive fields, ` +
        `of ${MAX_MASKED_BYTES} bytes in all. List fewer, there or above it.`,
    );
  }
}
