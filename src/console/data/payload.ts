// Lays a message's bytes out for reading. Only the spacing between tokens is ours: a number keeps every digit, a string
// its escapes, and an object its order and its repeated names.

const HEX_ROW_BYTES = 16;

/** Deeper levels are not indented further, or a run of brackets would take quadratic room. */
const MAX_INDENT = 32;

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const XML_TOKEN = /<!--.*?-->|<!\[CDATA\[.*?\]\]>|<(?:"[^"]*"|'[^']*'|[^>"'])*>|[^<]+/gs;

export interface Token {
  readonly kind: 'name' | 'string' | 'literal' | 'plain';
  readonly text: string;
}

/** Nothing if the bytes are not UTF-8. With `isCut`, they may end within a character. */
export function textOf(bytes: Uint8Array, isCut = false): string | undefined {
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes, { stream: isCut });
  } catch {
    return undefined;
  }
}

export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(' ');
}

export function hexDump(bytes: Uint8Array): string {
  const rows: string[] = [];

  for (let position = 0; position < bytes.length; position += HEX_ROW_BYTES) {
    const row = bytes.subarray(position, position + HEX_ROW_BYTES);
    const letters = String.fromCharCode(...row).replaceAll(/[^ -~]/g, '.');

    rows.push(
      `${position.toString(16).padStart(8, '0')}  ${hexOf(row).padEnd(HEX_ROW_BYTES * 3)} ${letters}`,
    );
  }

  return rows.join('\n');
}

function newLine(depth: number): Token {
  return { kind: 'plain', text: `\n${'  '.repeat(Math.min(Math.max(depth, 0), MAX_INDENT))}` };
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);

    return true;
  } catch {
    return false;
  }
}

/** The text must be JSON. */
export function layOutJson(json: string): Token[] {
  const words = json.match(JSON_TOKEN) ?? [];
  const opens = (word: string | undefined): boolean => word === '{' || word === '[';
  const closes = (word: string | undefined): boolean => word === '}' || word === ']';
  let depth = 0;

  return words.flatMap((text, place): Token[] => {
    const mark: Token = { kind: 'plain', text: text === ':' ? ': ' : text };

    if (opens(text)) {
      return closes(words[place + 1]) ? [mark] : [mark, newLine((depth += 1))];
    }

    if (closes(text)) {
      return opens(words[place - 1]) ? [mark] : [newLine((depth -= 1)), mark];
    }

    if (text === ',' || text === ':') {
      return text === ',' ? [mark, newLine(depth)] : [mark];
    }

    return [{ kind: words[place + 1] === ':' ? 'name' : text.startsWith('"') ? 'string' : 'literal', text }];
  });
}

/** How a piece of XML changes the depth. */
function stepOf(word: string): number {
  return word.startsWith('</') ? -1 : /^<[^!?]/.test(word) && !word.endsWith('/>') ? 1 : 0;
}

/**
 * Nothing if the tags do not balance. No entity is expanded. A line is broken only between two tags that touch, and not
 * at all in a document that has a layout of its own.
 */
export function layOutXml(xml: string): Token[] | undefined {
  // Sticky, so that a tag which never ends is searched for once.
  const words = /^\s*</.test(xml) ? (xml.match(new RegExp(XML_TOKEN, 'gsy')) ?? []) : [];
  const isTag = (word = ''): boolean => word.startsWith('<') && !word.startsWith('<![CDATA[');
  const isLaidOut = words.slice(2, -1).some((word) => word.trim() === '' && word.includes('\n'));
  let depth = 0;

  const tokens = words.flatMap((text, place): Token[] => {
    const before = words[place - 1] ?? '';
    const step = stepOf(text);
    const isEmptyElement = step < 0 && stepOf(before) > 0;
    const token: Token = { kind: isTag(text) ? 'name' : 'plain', text };
    const indent = Math.min(depth, depth + step);

    depth += step;

    return !isLaidOut && isTag(text) && isTag(before) && !isEmptyElement ? [newLine(indent), token] : [token];
  });

  return words.length > 0 && depth === 0 && words.join('').length === xml.length ? tokens : undefined;
}
