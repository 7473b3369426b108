// Reads YAML, however an editor has saved it, as text, lists and mappings that know their lines.

import { createReadStream } from 'node:fs';
import {
  type Alias,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  visit,
} from 'yaml';
import { messageOf, quote, TowpathError } from '../../base/error.js';
import { decodeText } from '../../base/saved-text.js';
import { formatSize, MIB } from '../../base/units.js';
import type { Mistakes } from './mistakes.js';

const MAX_FILE_BYTES = 16 * MIB;

/** Each counts as often as aliases repeat it. */
const MAX_VALUES = 2_000_000;
const MAX_DEPTH = 16;

export const CURLY_QUOTED = /^[“”„‘’].*[“”‘’]$/su;

export interface Item {
  readonly line: number;
  readonly value: string | null | Item[] | Map<string, Item>;
}

function invalid(source: string, message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', `${source}: ${message}`);
}

export function sourceOf(path: string): string {
  return path === '-' ? 'stdin' : path;
}

export async function readText(path: string): Promise<string> {
  const source = sourceOf(path);
  const chunks: Buffer[] = [];
  let byteCount = 0;

  try {
    for await (const chunk of (path === '-'
      ? process.stdin
      : createReadStream(path)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      byteCount += chunk.length;

      if (byteCount > MAX_FILE_BYTES) {
        break;
      }
    }
  } catch (error) {
    throw invalid(source, `Cannot read the file (${messageOf(error)}). Check the path.`);
  }

  if (byteCount > MAX_FILE_BYTES) {
    throw invalid(source, `A definitions file can have at most ${formatSize(MAX_FILE_BYTES)}. Split it.`);
  }

  const text = decodeText(Buffer.concat(chunks));

  if (text === undefined) {
    throw invalid(source, 'The file is not UTF-8 text. Save it as UTF-8.');
  }

  return text;
}

/** A line that lacks a space may be taken for a key, with a URL in it. */
export function quoteKey(key: string): string {
  return quote(key.replace(/[:=].*/s, '...'));
}

class ItemReader {
  private readonly targets = new Map<Alias, unknown>();
  private valueCount = 0;

  constructor(
    private readonly lines: LineCounter,
    private readonly mistakes: Mistakes,
  ) {}

  /** In one pass. The library would search the document for each alias. */
  resolveAliases(root: Parameters<typeof visit>[0]): void {
    const anchors = new Map<string | undefined, unknown>();

    visit(root, {
      Alias: (_, alias) => void this.targets.set(alias, anchors.get(alias.source)),
      Value: (_, node) => void anchors.set(node.anchor, node),
    });
  }

  read(node: unknown, depth = 0): Item {
    const line = this.lineOf(node);

    this.valueCount += 1;

    if (this.valueCount > MAX_VALUES || depth > MAX_DEPTH) {
      this.mistakes.add(line, 'This nests too deeply, or its aliases repeat too much. Write it out.');
      this.mistakes.throwIfAny();
    }

    return { line, value: this.valueOf(node, line, depth + 1) };
  }

  private lineOf(node: unknown): number {
    return this.lines.linePos((isNode(node) && node.range?.[0]) || 0).line;
  }

  private valueOf(node: unknown, line: number, depth: number): Item['value'] {
    if (isAlias(node)) {
      if (this.targets.get(node) === undefined) {
        this.mistakes.add(line, 'This alias has no anchor before it. Quote a value that begins with "*".');
      }

      return this.read(this.targets.get(node), depth).value;
    }

    if (isSeq(node)) {
      return node.items.map((item) => this.read(item, depth));
    }

    if (isMap(node)) {
      return this.mappingOf(node.items, depth);
    }

    if (!isScalar(node) || typeof node.value !== 'string') {
      return null;
    }

    if (node.type === 'PLAIN' && CURLY_QUOTED.test(node.value)) {
      this.mistakes.add(
        line,
        'These quotes are curly, so they would be part of the value. Use straight ones.',
      );
    }

    return node.value;
  }

  private mappingOf(pairs: readonly { key: unknown; value: unknown }[], depth: number): Map<string, Item> {
    const mapping = new Map<string, Item>();

    for (const pair of pairs) {
      const { line, value } = this.read(pair.key, depth);
      const key = typeof value === 'string' ? value : '';

      if (mapping.has(key)) {
        this.mistakes.add(line, `${quoteKey(key)} is also on line ${mapping.get(key)?.line}. Remove one.`);
      }

      mapping.set(key, { line, value: this.read(pair.value, depth).value });
    }

    // A merge key adds what the mapping lacks. One that holds anything else stays, as an unknown key.
    const merge = mapping.get('<<');
    const merged = Array.isArray(merge?.value) ? merge.value.map(({ value }) => value) : [merge?.value];

    if (merged.every((each) => each instanceof Map)) {
      mapping.delete('<<');
      merged
        .flatMap((each) => [...each])
        .forEach(([key, item]) => mapping.has(key) || mapping.set(key, item));
    }

    return mapping;
  }
}

/** One for each document that is not empty. Throws if the syntax is wrong, since nothing else can be told then. */
export function parseItems(text: string, mistakes: Mistakes): Item[] {
  const lineCounter = new LineCounter();
  const reader = new ItemReader(lineCounter, mistakes);

  // The failsafe schema leaves scalars as text, so that a topic named 007 does not become 7.
  const documents = parseAllDocuments(text, {
    schema: 'failsafe',
    customTags: ['null'],
    uniqueKeys: false,
    prettyErrors: false,
    lineCounter,
  });

  for (const { pos, message } of documents.flatMap(({ errors, warnings }) => [...errors, ...warnings])) {
    // What follows a colon is quoted from the file, and may be a secret.
    mistakes.add(lineCounter.linePos(pos[0]).line, `Cannot read the YAML: ${message.replace(/: .*/s, '')}.`);
  }

  mistakes.throwIfAny();
  documents.forEach((document) => reader.resolveAliases(document));

  return documents.map(({ contents }) => reader.read(contents)).filter(({ value }) => value !== null);
}
