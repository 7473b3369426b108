// Parses a value as JSON, and checks it with a schema.
//
// An error from here is stored in dead letters and traces, and is logged, so it must not quote the value. The messages
// of validators and of JSON.parse often do. The error therefore says only where the fault is, what kind of thing is
// there, and what the schema wanted.

import { TextDecoder } from 'node:util';
import { type ErrorDetails, type SchemaIssue, TowpathError } from '../../base/error.js';
import type { Message } from '../message.js';
import type { StandardSchema, Validation } from './standard-schema.js';

const MAX_NAMED_ISSUES = 5;
const MAX_PART_LENGTH = 100;

/** Any other key, such as an address or a card's number, is more likely to be data than the name of a field. */
const FIELD_NAME = /^[\p{L}_$][\p{L}_$-]{0,40}\d{0,2}$/u;

const UTF8 = new TextDecoder('utf-8', { fatal: true });

export type Checked = { readonly value: unknown } | TowpathError;

/** A message that does not fit, by its place among others. */
export interface Fault {
  readonly place: number;
  readonly error: TowpathError;
}

export function invalidValue(message: string, details?: ErrorDetails): TowpathError {
  return new TowpathError('INVALID_VALUE', message, details);
}

function kindOf(value: unknown): string {
  if (value === undefined || value === null) {
    return value === null ? 'null' : 'missing';
  }

  if (typeof value === 'object') {
    return Array.isArray(value) ? 'an array' : 'an object';
  }

  return `a ${typeof value}`;
}

/** Beyond the standard, the well-known validators name the rule in `code` or `type`, and its demand in `expected` or `format`. */
function describe(issue: SchemaIssue, data: unknown): string {
  const { code, type, expected, format } = issue as Partial<
    Record<'code' | 'type' | 'expected' | 'format', unknown>
  >;
  const demand = expected ?? format;
  const rules = [code ?? type, typeof demand === 'string' ? `expected ${demand}` : undefined]
    .filter((rule) => typeof rule === 'string')
    .join(', ');
  let found = data;
  let path = '';

  for (const segment of issue.path ?? []) {
    const key = String(typeof segment === 'object' ? segment.key : segment);

    path += Array.isArray(found) && /^\d+$/.test(key) ? `[${key}]` : `.${FIELD_NAME.test(key) ? key : '*'}`;
    found = Object.hasOwn(Object(found), key) ? (found as Record<string, unknown>)[key] : undefined;
  }

  const place = path.replace(/^\./, '').slice(0, MAX_PART_LENGTH) || 'it';

  return `${place} is ${kindOf(found)}${rules && ` (${rules.slice(0, MAX_PART_LENGTH)})`}`;
}

function checkedOf(validation: Validation, data: unknown, subject: string): Checked {
  const { issues } = validation;

  if (!issues) {
    return validation as { readonly value: unknown };
  }

  const named = Array.from(issues.slice(0, MAX_NAMED_ISSUES), (issue) => describe(issue, data));
  const rest = issues.length > named.length ? `; and ${issues.length - named.length} more` : '';

  return invalidValue(`${subject} does not fit the schema: ${named.join('; ')}${rest}.`, { issues });
}

function schemaThrew(cause: unknown, subject: string): TowpathError {
  const { name } = Object(cause) as { name?: unknown };

  return invalidValue(`${subject} made the schema throw${typeof name === 'string' ? ` (${name})` : ''}.`, {
    cause,
  });
}

/** An absent value is checked as `undefined`. It neither throws nor rejects, and waits only if the schema does. */
export function checkJson(
  schema: StandardSchema,
  json: string | Uint8Array | undefined,
  subject: string,
): Checked | Promise<Checked> {
  let data: unknown;

  try {
    data = json === undefined ? undefined : JSON.parse(typeof json === 'string' ? json : UTF8.decode(json));
  } catch {
    return invalidValue(`${subject} is not JSON in UTF-8.`);
  }

  try {
    const validation = schema['~standard'].validate(data);

    // Not `instanceof`, as a test runner's sandbox may have a Promise of its own.
    return 'then' in validation
      ? Promise.resolve(validation)
          .then((settled) => checkedOf(settled, data, subject))
          .catch((error: unknown) => schemaThrew(error, subject))
      : checkedOf(validation, data, subject);
  } catch (error) {
    return schemaThrew(error, subject);
  }
}

/**
 * Puts the schema's output in the place of each message's bytes, from `start` up to the first message that is invalid.
 * Returns that one, if it comes before `end`.
 */
export async function parseValues(
  schema: StandardSchema,
  messageAt: (place: number) => Message,
  start: number,
  end: number,
): Promise<Fault | undefined> {
  for (let place = start; place < end; place += 1) {
    const message = messageAt(place);
    const checking = checkJson(schema, message.value, `The value of message ${message.id}`);
    const checked = checking instanceof Promise ? await checking : checking;

    if (checked instanceof TowpathError) {
      return { place, error: checked };
    }

    (message as { value: unknown }).value = checked.value;
  }

  return undefined;
}
