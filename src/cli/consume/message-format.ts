// The templates of `consume -f`. Keys and values pass through as bytes.

import { quote, TowpathError } from '../../base/error.js';
import type { Message } from '../../client/index.js';

/** Text is printed as UTF-8. */
type Piece = (message: Message) => Buffer | string;

export type MessageFormat = readonly Piece[];

export type Render = (messages: readonly Message[]) => string | Buffer;

/** A batch of empty messages grows a hundredfold as JSON, so output is made this many messages at a time. */
export const MESSAGES_PER_WRITE = 2048;

const NOTHING = Buffer.alloc(0);

function joinHeaders({ headers }: Message): Buffer {
  return Buffer.concat(
    headers.flatMap(([name, value], order) => [Buffer.from(`${order > 0 ? ',' : ''}${name}=`), value]),
  );
}

const VALUE: Piece = ({ value }) => value ?? NOTHING;
const VALUE_BYTES: Piece = ({ value }) => `${value?.length ?? -1}`;

/** Where kcat and rpk spell a field differently, both letters work. */
const FIELDS: readonly { letters: string; help: string; piece: Piece }[] = [
  { letters: 'vs', help: 'value', piece: VALUE },
  {
    letters: 'VS',
    help: 'bytes in the value, or -1 if it has none',
    piece: VALUE_BYTES,
  },
  { letters: 'k', help: 'key', piece: ({ key }) => key ?? NOTHING },
  {
    letters: 'K',
    help: 'bytes in the key, or -1 if it has none',
    piece: ({ key }) => `${key?.length ?? -1}`,
  },
  { letters: 't', help: 'topic', piece: ({ topic }) => topic },
  { letters: 'p', help: 'partition', piece: ({ partition }) => `${partition}` },
  { letters: 'o', help: 'offset', piece: ({ offset }) => `${offset}` },
  { letters: 'i', help: 'message id', piece: ({ id }) => id },
  { letters: 'a', help: 'append time, in ISO 8601', piece: ({ appendTime }) => appendTime.toISOString() },
  {
    letters: 'Td',
    help: "the producer's timestamp, in ISO 8601, if it gave one",
    piece: ({ timestamp }) => timestamp?.toISOString() ?? NOTHING,
  },
  { letters: 'h', help: 'headers, as name=value,name=value', piece: joinHeaders },
  { letters: 'g', help: 'tags, joined by commas', piece: ({ tags }) => tags.join(',') },
];

const ESCAPES = new Map([
  ['%%', '%'],
  ['\\\\', '\\'],
  ['\\n', '\n'],
  ['\\r', '\r'],
  ['\\t', '\t'],
]);

export const FORMAT_HELP = [
  '',
  'In a format, which adds no line break of its own:',
  ...FIELDS.map(({ letters, help }) => `  ${letters.replaceAll(/./g, '%$& ').padEnd(7)}${help}`),
  '  %%     a percent sign',
  '  \\n \\r \\t \\\\ \\xNN  as in C',
].join('\n');

function literalOf(token: string): Buffer {
  if (/^\\x[\da-f]{2}$/i.test(token)) {
    return Buffer.from(token.slice(2), 'hex');
  }

  const text = /^[%\\]/.test(token) ? ESCAPES.get(token) : token;

  if (text === undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `${quote(token)} means nothing in a format. Write %% for a percent sign and \\\\ for a backslash.`,
    );
  }

  return Buffer.from(text);
}

function pieceOf(token: string): Piece {
  const field = FIELDS.find(({ letters }) => /^%.$/.test(token) && letters.includes(token.slice(1)));

  if (field !== undefined) {
    return field.piece;
  }

  const literal = literalOf(token);

  return () => literal;
}

export function parseFormat(template: string): MessageFormat {
  return (template.match(/\\x[\da-fA-F]{2}|[%\\].?|[^%\\]+/gsu) ?? []).map(pieceOf);
}

/** Whether a message without a value would come out as one whose value is empty. */
export function hidesAbsence(format: MessageFormat): boolean {
  return format.includes(VALUE) && !format.includes(VALUE_BYTES);
}

export function withNullText(format: MessageFormat, text: string): MessageFormat {
  return format.map((piece) => (piece === VALUE ? ({ value }) => value ?? text : piece));
}

export function formatMessages(format: MessageFormat, messages: readonly Message[]): Buffer {
  const parts: Buffer[] = [];

  for (const message of messages) {
    for (const piece of format) {
      const part = piece(message);

      parts.push(typeof part === 'string' ? Buffer.from(part) : part);
    }
  }

  return Buffer.concat(parts);
}
