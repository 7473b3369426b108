// The difference that a plan makes, for people and as data, and what would be lost by it.

import { isDeepStrictEqual } from 'node:util';
import { quote, toSafeJson } from '../../base/error.js';
import { lossesOf } from '../../base/retention.js';
import type { Admin, SubscriptionSettings } from '../../client/index.js';
import type { Values } from '../../offline/catalog.js';
import type { Action } from '../../offline/rehearsal.js';
import { passesOverUnread } from '../subscription/narrowing.js';
import { namesNotCovered } from '../topic/masked-fields.js';
import { defaultsOf, differing, isImplied, type Surroundings } from './defaults.js';
import type { Entry } from './entries.js';
import {
  ALL_SECTIONS,
  type Definitions,
  type Field,
  inWords,
  pick,
  type Section,
  spelled,
} from './sections.js';

export interface Change {
  readonly section: Section;
  readonly action: Action;

  /** As it will be, or as it was if it is deleted. */
  readonly values: Values;
  readonly before: Values | undefined;

  /** The settings that change, or those that a new one does not have by default. */
  readonly fields: readonly Field[];
  readonly entry: Entry | undefined;
}

interface SettingChange {
  readonly key: string;
  readonly from?: unknown;
  readonly to: unknown;

  /** The file leaves it out. */
  readonly isDefault: boolean;
}

const SIGNS = { create: '+', alter: '~', delete: '-' };

export function changesBetween(
  before: Definitions,
  after: Definitions,
  file: Definitions<Entry>,
  nodeCount: number,
): Change[] {
  const surroundings: Surroundings = { nodeCount, topics: new Map(), grants: new Map() };

  return ALL_SECTIONS.flatMap((section) =>
    [...new Set([...before[section.name].keys(), ...after[section.name].keys()])]
      .sort()
      .flatMap((key): Change[] => {
        const [old, values] = [before[section.name].get(key), after[section.name].get(key)];
        const entry = file[section.name].get(key);
        const isOwn =
          (old && !isImplied(section, old, before)) || (values && !isImplied(section, values, after));

        // An owner's grant shows as its topic's settings, which do not say whether it manages.
        if (!entry && !isOwn && !(old && values && old.manage !== values.manage)) {
          return [];
        }

        if (values === undefined) {
          return [{ section, action: 'delete', values: old ?? {}, before: old, fields: [], entry }];
        }

        const fields = differing(
          section.settings,
          values,
          old ?? defaultsOf(section, {}, undefined, surroundings),
        );

        return old && fields.length === 0
          ? []
          : [{ section, action: old ? 'alter' : 'create', values, before: old, fields, entry }];
      }),
  );
}

function settingsOf({ fields, before, values, entry }: Change): SettingChange[] {
  return fields.map((field) => ({
    key: field.key,
    ...(before && { from: spelled(field, before[field.name]) }),
    to: spelled(field, values[field.name]),
    isDefault: entry !== undefined && entry.values[field.name] !== true && !entry.lines.has(field.name),
  }));
}

export function changeToJson(change: Change): object {
  const { action, section, values } = change;
  const names = pick(
    section.names.filter(({ name }) => values[name]),
    values,
  );

  return { action, kind: section.noun, ...names, settings: settingsOf(change) };
}

function formatValue(value: unknown): string {
  if (value === null || value === '') {
    return 'not set';
  }

  return typeof value === 'string' && /^[!-~]+$/.test(value) ? value : toSafeJson(value);
}

export function formatChange(change: Change): string {
  const lines = settingsOf(change).map(({ key, from, to, isDefault }) => {
    const values = [...(from === undefined ? [] : [from]), to].map(formatValue).join(' -> ');
    const note = isDefault
      ? ' (the default)'
      : isDeepStrictEqual(from, to)
        ? ' (its hidden part differs)'
        : '';

    return `    ${key}: ${values}${note}`;
  });

  return [`${SIGNS[change.action]} ${inWords(change.section, change.values)}`, ...lines].join('\n');
}

async function lossOf(
  admin: Admin,
  { section, action, values, before = {}, fields }: Change,
): Promise<string | undefined> {
  const subject = inWords(section, values);

  if (action === 'delete') {
    const contents = {
      topics: ' with all its messages',
      subscriptions: ' with its place and its dead letters',
    };

    return `delete the ${subject}${contents[section.name as keyof typeof contents] ?? ''}`;
  }

  if (action === 'alter' && section.name === 'topics') {
    const losses = lossesOf(before as object, values as object);

    return losses && `delete from ${subject} ${losses}`;
  }

  if (action === 'alter' && fields.some(({ name }) => name === 'filterTag' || name === 'scope')) {
    const current = await admin.describeSubscription(values.topic ?? '', values.name ?? '');

    return passesOverUnread(current, values as SubscriptionSettings)
      ? `make ${subject} pass over the unread messages that its new filter or scope leaves out`
      : undefined;
  }

  return undefined;
}

/** What cannot be undone, each as a phrase that follows "This would". */
export async function lossesIn(
  admin: Admin,
  changes: readonly Change[],
  before: Definitions,
  after: Definitions,
): Promise<string[]> {
  const losses: (string | undefined)[] = [];

  for (const change of changes) {
    losses.push(await lossOf(admin, change));
  }

  for (const [name, { maskedFields }] of after.topics) {
    const unmasked = namesNotCovered(
      (before.topics.get(name)?.maskedFields ?? []) as string[],
      maskedFields as string[],
    );

    if (unmasked.length > 0) {
      losses.push(`store ${unmasked.map(quote).join(', ')} unmasked in topic ${quote(name)}`);
    }
  }

  return losses.filter((loss) => loss !== undefined);
}
