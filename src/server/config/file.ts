// Reads a YAML file of settings, however an editor has saved it. The values are checked elsewhere.

import { readFile } from 'node:fs/promises';
import { closest } from 'fastest-levenshtein';
import { type Document, isMap, isNode, LineCounter, parseDocument } from 'yaml';
import { messageOf, quote, TowpathError } from '../../base/error.js';
import { decodeText } from '../../base/saved-text.js';
import { keyOf, SETTING_NAMES, type SettingName } from './settings.js';

export interface GivenValue {
  readonly value: unknown;

  /** Where the user wrote it, for an error to name. */
  readonly origin: string;
}

function invalid(origin: string, message: string): TowpathError {
  return new TowpathError('INVALID_SETTING', `${origin}: ${message}`);
}

async function readText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw invalid(path, `Cannot read the config file (${messageOf(error)}). Check the path.`);
  });
  const text = decodeText(bytes);

  if (text === undefined) {
    throw invalid(path, 'The config file is not UTF-8 text. Save it as UTF-8.');
  }

  return text;
}

/** `data-dir` may also be spelled `dataDir` or `data_dir`. */
function settingFor(key: string, origin: string): SettingName {
  const letters = key.replaceAll(/[-_]/g, '').toLowerCase();
  const name = SETTING_NAMES.find((candidate) => candidate.toLowerCase() === letters);

  if (name === undefined) {
    const nearest = closest(key.toLowerCase(), SETTING_NAMES.map(keyOf));

    throw invalid(origin, `${quote(key)} is not a setting. Did you mean ${quote(nearest)}?`);
  }

  return name;
}

export async function readConfigFile(path: string): Promise<Map<SettingName, GivenValue>> {
  const lineCounter = new LineCounter();
  const lineAt = (position = 0): string => `${path}, line ${lineCounter.linePos(position).line}`;

  // The failsafe schema leaves scalars as text, so that a directory named 007 does not become 7.
  const document = parseDocument(await readText(path), {
    schema: 'failsafe',
    customTags: ['null'],
    prettyErrors: false,
    lineCounter,
  });
  const [fault] = document.errors;
  const given = new Map<SettingName, GivenValue>();

  if (fault !== undefined) {
    const cause = fault.code === 'MULTIPLE_DOCS' ? 'it holds more than one document' : fault.message;

    throw invalid(lineAt(fault.pos[0]), `Cannot read the YAML (${cause}). Write one "key: value" a line.`);
  }

  const values = documentValues(document, path);

  if (values === null) {
    return given;
  }

  if (!isMap(document.contents)) {
    throw invalid(
      path,
      'The config file is not a mapping. Write one "key: value" a line, such as "node-id: 1".',
    );
  }

  for (const pair of document.contents.items) {
    const key = String(pair.key);
    const line = lineAt(isNode(pair.key) ? pair.key.range[0] : 0);
    const name = settingFor(key, line);
    const value = (values as Record<string, unknown>)[key] ?? null;

    if (given.has(name)) {
      throw invalid(line, `${quote(keyOf(name))} is set twice. Remove one.`);
    }

    if (value === null) {
      throw invalid(line, `${quote(key)} has no value. Give it one, or remove the line.`);
    }

    given.set(name, { value, origin: `${line}, ${key}` });
  }

  return given;
}

/** An alias without an anchor is found only now. */
function documentValues(document: Document, path: string): unknown {
  try {
    return document.toJS();
  } catch (error) {
    throw invalid(path, `Cannot read the YAML (${messageOf(error)}). Quote a value that begins with "*".`);
  }
}
