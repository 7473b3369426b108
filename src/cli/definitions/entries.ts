// Turns a file's items into entries, and checks what can be told without a cluster.

import { messageOf, quote } from '../../base/error.js';
import type { SectionName, Values } from '../../offline/catalog.js';
import { misspelled } from '../../settings/kinds.js';
import type { FixedHeader } from '../../settings/push-headers.js';
import { didYouMean, type Mistakes } from './mistakes.js';
import { checkWrittenHeaders, checkWrittenUrl } from './push-secrets.js';
import {
  ALL_SECTIONS,
  type Definitions,
  eachSection,
  type Field,
  inWords,
  keyOf,
  type Section,
} from './sections.js';
import { type Item, parseItems, quoteKey } from './yaml-file.js';

export interface Entry {
  readonly line: number;

  /** Only what is written. A URL and a header are as they are written too, until `resolveTargets`. */
  values: Values;

  /** Of each of those, by its name. */
  readonly lines: ReadonlyMap<string, number>;

  /** It has a mistake, so it counts as being there but is not tried. */
  isBroken: boolean;
}

export interface DefinitionsFile {
  readonly entries: Definitions<Entry>;
  readonly missingSections: readonly SectionName[];
}

function inputOf({ control, name: setting }: Field, value: Item['value']): unknown {
  if (value === null) {
    throw misspelled('It has no value. Give it one, or remove the line. For the text "null", use quotes.');
  }

  if (control === 'list') {
    const names = Array.isArray(value) ? value.map((item) => item.value) : [value];

    if (!names.every((name) => typeof name === 'string')) {
      throw misspelled(
        setting === 'headers'
          ? 'Write a list, with a line such as "- x-api-key=${THE_VARIABLE}" for each.'
          : 'Write a list of names, such as [a, b].',
      );
    }

    return names;
  }

  if (typeof value !== 'string') {
    throw misspelled('Write one value, and no list or mapping. Quote a value that has brackets or ": ".');
  }

  if (control === 'toggle' && !/^(true|yes|on|false|no|off)$/i.test(value)) {
    throw misspelled('Write true or false.');
  }

  if (control === 'word' && value === '') {
    throw misspelled('It is empty. Give it a value, or remove the line.');
  }

  return control === 'toggle' ? /^(true|yes|on)$/i.test(value) : value;
}

function heldOf(section: Section, field: Field, { value }: Item): unknown {
  const parsed = field.parse(inputOf(field, value));

  field.check?.(parsed, section.noun, field.key);

  if (field.name === 'headers') {
    return checkWrittenHeaders(parsed as FixedHeader[]);
  }

  // The broker tidies names and lists as they come in.
  return field.name === 'url' ? checkWrittenUrl(parsed as string) : field.fromWire(field.toWire(parsed));
}

/** Tags imply their right, as their flags do. */
function withImpliedRights(grant: Values): Values {
  const { publishTags = [], subscribeTags = [] } = grant as Record<string, string[]>;

  return { publish: publishTags.length > 0, subscribe: subscribeTags.length > 0, ...grant };
}

/** Undefined if it lacks a name. */
function entryOf(section: Section, { line, value: mapping }: Item, mistakes: Mistakes): Entry | undefined {
  const { noun, names, oneOf = [], settings } = section;
  const fields = [...names, ...settings];
  const values: Record<string, unknown> = {};
  const lines = new Map<string, number>();

  if (!(mapping instanceof Map)) {
    mistakes.add(line, `Each ${noun} is a mapping. Begin it with "- ${names[0]?.key}: NAME".`);

    return undefined;
  }

  for (const [key, item] of mapping) {
    const field = fields.find((candidate) => candidate.key === key);

    if (field === undefined) {
      const advice = didYouMean(
        key,
        fields.map((each) => each.key),
      );

      mistakes.add(item.line, `${quoteKey(key)} is not a key in ${quote(section.name)}.${advice}`);
      continue;
    }

    try {
      values[field.name] = heldOf(section, field, item);
      lines.set(field.name, item.line);
    } catch (error) {
      mistakes.add(item.line, `${key}: ${messageOf(error)}`);
    }
  }

  const needed = [...names.filter((field) => !oneOf.includes(field)).map((field) => [field]), oneOf];
  const unmet = needed.filter(
    (any) => any.length > 0 && any.filter(({ key }) => mapping.has(key)).length !== 1,
  );

  for (const any of unmet) {
    const keys = any.map(({ key }) => quote(key)).join(' or ');

    mistakes.add(line, `This ${noun} needs ${any.length > 1 ? `either ${keys}` : `the key ${keys}`}.`);
  }

  const isBare = section.name === 'quotas' && mapping.size === names.length;

  if (isBare) {
    mistakes.add(line, 'A quota needs at least one limit. Give it one, or remove it and use --prune.');
  }

  return unmet.length > 0 || names.some(({ key, name }) => mapping.has(key) && !lines.has(name))
    ? undefined
    : {
        line,
        values: section.name === 'grants' ? withImpliedRights(values) : values,
        lines,
        isBroken: isBare || lines.size < mapping.size,
      };
}

function addEntries(
  section: Section,
  { line, value }: Item,
  entries: Map<string, Entry>,
  mistakes: Mistakes,
): void {
  if (value !== null && !Array.isArray(value)) {
    mistakes.add(
      line,
      `${quote(section.name)} is a list. Begin each entry with "- ${section.names[0]?.key}: NAME".`,
    );

    return;
  }

  for (const entry of (value ?? []).flatMap((item) => entryOf(section, item, mistakes) ?? [])) {
    const key = keyOf(section, entry.values);
    const earlier = entries.get(key);

    if (earlier === undefined) {
      entries.set(key, entry);
    } else {
      mistakes.add(
        entry.line,
        `The ${inWords(section, entry.values)} is also on line ${earlier.line}. Remove one.`,
      );
    }
  }
}

export function parseDefinitions(text: string, mistakes: Mistakes): DefinitionsFile {
  const documents = parseItems(text, mistakes);
  const entries = eachSection(() => new Map<string, Entry>());
  const names = ALL_SECTIONS.map(({ name }) => name);
  const written = new Set<string>();

  if (documents.length === 0) {
    mistakes.add(1, 'The file is empty. "towpath export" prints one to begin with.');
    mistakes.throwIfAny();
  }

  for (const { line, value: document } of documents) {
    if (!(document instanceof Map)) {
      mistakes.add(
        line,
        'A definitions file is a mapping of sections. Begin one with a line such as "topics:".',
      );
      continue;
    }

    for (const [key, item] of document) {
      const section = ALL_SECTIONS.find(({ name }) => name === key);

      if (section !== undefined) {
        addEntries(section, item, entries[section.name], mistakes);
      } else if (key !== '$schema') {
        mistakes.add(item.line, `${quoteKey(key)} is not a section.${didYouMean(key, names)}`);
      }

      // A heading with nothing below it may be where the file was cut off.
      if (item.value !== null) {
        written.add(key);
      }
    }
  }

  return { entries, missingSections: names.filter((name) => !written.has(name)) };
}
