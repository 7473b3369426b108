// Checks a file against what the cluster has: the names that its entries refer to, and where its subscriptions push.

import { quote, TowpathError } from '../../base/error.js';
import { Limiter } from '../../base/scheduling.js';
import type { Admin } from '../../client/index.js';
import type { SectionName, Values } from '../../offline/catalog.js';
import { differing, ownershipFrom } from './defaults.js';
import type { Entry } from './entries.js';
import { didYouMean, type Mistakes } from './mistakes.js';
import { CALLS_AT_ONCE } from './perform.js';
import { alreadySet, headersOf, resolveHeaders, resolveUrl } from './push-secrets.js';
import { ALL_SECTIONS, type Definitions, OWNERSHIP, type Section, SECTIONS } from './sections.js';

const REFERRED: Readonly<Record<string, SectionName>> = {
  application: 'applications',
  role: 'roles',
  topic: 'topics',
  logTopic: 'topics',
  toTopic: 'topics',
};

/** Finding the nearest name takes a pass over all of them. */
const MAX_SUGGESTIONS = 100;

export function valuesOf(entries: ReadonlyMap<string, Entry>): Map<string, Values> {
  return new Map([...entries].map(([key, { values }]) => [key, values]));
}

/** A grant may be on a name that is no topic. */
export function referencesOf(
  section: Section,
  values: Values,
): { field: string; target: Section; name: string }[] {
  return Object.entries(REFERRED)
    .filter(([field]) => values[field] && !(section.name === 'grants' && field === 'topic'))
    .map(([field, target]) => ({ field, target: SECTIONS[target], name: values[field] as string }));
}

export function checkReferences(
  file: Definitions<Entry>,
  current: Definitions,
  prune: boolean,
  mistakes: Mistakes,
): void {
  let suggestionCount = 0;

  for (const section of ALL_SECTIONS) {
    for (const [key, entry] of file[section.name]) {
      for (const { field, target, name } of referencesOf(section, entry.values)) {
        const exists = current[target.name].has(name);

        // A target that has been deleted does not stand in the way of other changes.
        const isKept = exists ? !prune : current[section.name].get(key)?.[field] === name;

        if (isKept || file[target.name].has(name) || name === target.builtIn) {
          continue;
        }

        const known =
          suggestionCount++ < MAX_SUGGESTIONS
            ? [...file[target.name].keys(), ...current[target.name].keys()]
            : [];

        entry.isBroken = true;
        mistakes.add(
          entry.lines.get(field) ?? entry.line,
          exists
            ? `The ${target.noun} ${quote(name)} is not in the file, so --prune would delete it. Add it to ${quote(target.name)}.`
            : `There is no ${target.noun} ${quote(name)} in the file or the cluster.${didYouMean(name, known)}`,
        );
      }
    }
  }
}

/** An owner's grant may be written out, as long as its topic does not say otherwise. */
export function checkOwnersGrants(file: Definitions<Entry>, mistakes: Mistakes): void {
  const grants = valuesOf(file.grants);

  for (const entry of file.topics.values()) {
    const granted = ownershipFrom(grants, entry.values);

    for (const { name, key } of granted
      ? differing(OWNERSHIP, granted, { ...granted, ...entry.values })
      : []) {
      entry.isBroken = true;
      mistakes.add(
        entry.lines.get(name) ?? entry.line,
        `${key}: The owner's entry in "grants" says otherwise. Leave this out, or change that.`,
      );
    }
  }
}

async function resolveTarget(admin: Admin, entry: Entry, current: Values | undefined): Promise<void> {
  const currentUrl = (current?.url ?? '') as string;
  const values: Values = {
    ...entry.values,
    url: entry.values.url ? resolveUrl(entry.values, currentUrl) : '',
    headers: resolveHeaders(entry.values, current),
  };
  const isSame = values.url ? values.url === currentUrl : values.mail === current?.mail;
  const same = isSame && headersOf(values).length === 0 ? [] : await alreadySet(admin, values);
  const keepsUrl = isSame || same.includes('url');

  // A new URL needs every header's value again.
  entry.values = {
    ...values,
    ...(keepsUrl && { url: values.url && currentUrl }),
    ...(keepsUrl && same.includes('headers') && { headers: headersOf(current) }),
  };
}

/** Puts in each entry the URL and the headers that it means, or the cluster's stand-ins if those are for the same. */
export async function resolveTargets(
  admin: Admin,
  file: Definitions<Entry>,
  current: Definitions,
  mistakes: Mistakes,
): Promise<void> {
  const turns = new Limiter(CALLS_AT_ONCE);
  const pushing = [...file.subscriptions].filter(([, { values }]) => values.url || values.mail);

  await Promise.all(
    pushing.map(async ([key, entry]) => {
      try {
        await turns.run(() => resolveTarget(admin, entry, current.subscriptions.get(key)));
      } catch (error) {
        const { reason, message } = TowpathError.from(error);

        if (!reason.startsWith('INVALID_')) {
          throw error;
        }

        entry.isBroken = true;
        mistakes.add(
          (/\bheaders?\b/.test(message) ? entry.lines.get('headers') : undefined) ??
            entry.lines.get('url') ??
            entry.lines.get('mail') ??
            entry.line,
          message,
        );
      }
    }),
  );
}
