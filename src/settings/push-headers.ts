// The kinds of a subscription's `passHeaders` and `headers`. A fixed header's value is a secret, so no error repeats it.

import { quote } from '../base/error.js';
import { formatSize, KIB } from '../base/units.js';
import { invalidSetting } from './invalid-setting.js';
import { type Kind, list, misspelled } from './kinds.js';

/** Stands for a fixed header's value in every response. In a change it means the value that the header has. */
export const HIDDEN_VALUE = '***';

const MAX_HEADERS = 16;
const MAX_NAME_LENGTH = 64;
const MAX_FIXED_BYTES = 4 * KIB;

const NAME = /^[a-z\d][\w.-]*$/i;
const VALUE = /^[!-~]([ -~]*[!-~])?$/;

/** What belongs to one connection or frames the body, what the broker sets, and the signature's. */
const RESERVED =
  /^(connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|http2-settings|host|content-(length|type|encoding)|user-agent|traceparent|tracestate|baggage|(proxy|towpath|webhook)-.*)$/i;

export interface FixedHeader {
  /** In lower case. */
  readonly name: string;
  readonly value: string;
}

/** `subject` is such as "A subscription's headers". */
function checkNames(names: readonly string[], subject: string): void {
  if (names.length > MAX_HEADERS) {
    throw invalidSetting(`${subject} can be at most ${MAX_HEADERS}. Give fewer.`);
  }

  for (const name of names) {
    // What was taken for a name may be a value that has lost its name.
    if (name.length > MAX_NAME_LENGTH || !NAME.test(name)) {
      throw invalidSetting(
        `${subject} need names such as x-api-key: a letter or a digit, then those or "-", "_" and ".", ` +
          `at most ${MAX_NAME_LENGTH} in all.`,
      );
    }

    // Some gateways take an underscore for a hyphen.
    if (RESERVED.test(name.replaceAll('_', '-'))) {
      throw invalidSetting(
        `${subject} cannot include ${quote(name)}, since the broker sets that header or HTTP reserves it. Leave it out.`,
      );
    }
  }
}

export const PASSED_HEADERS: Kind<string[], readonly string[]> = {
  ...list('name', (name) => name.toLowerCase()),
  range: `at most ${MAX_HEADERS}`,
  check: (names, owner) => checkNames(names, `A ${owner}'s passed headers`),
};

/** In one order and one case, so that two sets can be compared. */
function normalized(headers: readonly FixedHeader[]): FixedHeader[] {
  return headers
    .map(({ name, value }) => ({ name: name.trim().toLowerCase(), value: value.trim() }))
    .sort((left, right) => (left.name < right.name ? -1 : 1));
}

/** Also takes `name: value`, as curl has it. */
export function splitHeader(text: string): FixedHeader {
  const end = text.search(/[=:]/);

  if (end === -1) {
    throw misspelled('Write each header as NAME=VALUE.');
  }

  return { name: text.slice(0, end), value: text.slice(end + 1) };
}

export function withValuesHidden(headers: readonly FixedHeader[]): FixedHeader[] {
  return headers.map(({ name }) => ({ name, value: HIDDEN_VALUE }));
}

const EXPECTED = "an object of strings, such as { 'x-api-key': key }";

export const FIXED_HEADERS: Kind<string[], readonly FixedHeader[], Readonly<Record<string, string>>> = {
  control: 'list',
  placeholder: 'name=value',
  range: `at most ${MAX_HEADERS}, of ${formatSize(MAX_FIXED_BYTES)} together`,
  parse: (texts) => normalized(texts.map(splitHeader)),
  format: (headers) => headers.map(({ name, value }) => `${name}=${value}`),
  fromWire: ({ entries }: { entries: FixedHeader[] }) => normalized(entries),
  toWire: (headers) => ({ entries: [...headers] }),
  expected: EXPECTED,

  // The SDK's error for a value that is not accepted would show it, so the check is in `fromSdk`.
  accepts: () => true,

  fromSdk(given) {
    if (
      Object.prototype.toString.call(given) !== '[object Object]' ||
      Object.values(given).some((value) => typeof value !== 'string')
    ) {
      throw misspelled(`headers must be ${EXPECTED}.`);
    }

    return normalized(Object.entries(given).map(([name, value]) => ({ name, value })));
  },

  toSdk: (headers) => Object.fromEntries(headers.map(({ name, value }) => [name, value])),

  check(headers, owner) {
    const subject = `A ${owner}'s headers`;
    const names = headers.map(({ name }) => name);

    checkNames(names, subject);

    for (const [place, { name, value }] of headers.entries()) {
      if (names.indexOf(name) !== place) {
        throw invalidSetting(`${subject} have ${quote(name)} twice. Give it once.`);
      }

      if (!VALUE.test(value)) {
        throw invalidSetting(
          `${subject} need values of printable ASCII, on one line and not empty. Check that of ${quote(name)}.`,
        );
      }
    }

    if (headers.reduce((total, { name, value }) => total + name.length + value.length, 0) > MAX_FIXED_BYTES) {
      throw invalidSetting(
        `${subject} can have at most ${formatSize(MAX_FIXED_BYTES)} together. Shorten them.`,
      );
    }
  },
};
