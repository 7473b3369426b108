// Which of a record's headers go with its post: the trace context, and those that the subscription names.

import { KIB } from '../base/units.js';
import type { Header } from '../record/decode.js';
import { NULL_HEADER_VALUE } from '../record/format.js';
import { traceContextOf } from '../record/trace-context.js';

/** Their names and values together. Many servers refuse a request with more than 16 KiB of headers. */
const MAX_PASSED_BYTES = 8 * KIB;

/** What HTTP allows in a value. A line break is not among it. */
const FIELD_VALUE = /^[\t -~\x80-\xFF]*$/;

/** With a character for each byte. Nothing if the header is missing or null, or if HTTP cannot carry it. */
function textOf(headers: readonly Header[], name: string): string | undefined {
  const value = headers.find(([own]) => own.toLowerCase() === name)?.[1];

  if (value === undefined || value === NULL_HEADER_VALUE || value.length > MAX_PASSED_BYTES) {
    return undefined;
  }

  const text = value.toString('latin1');

  return FIELD_VALUE.test(text) ? text : undefined;
}

/** A header goes whole or not at all, since a part of a value could pass for another value. */
export function passedHeaders(headers: readonly Header[], names: readonly string[]): Record<string, string> {
  const context = traceContextOf((name) => textOf(headers, name));

  // The receiver may depend on the named headers, so they come before the two lists.
  const candidates = [
    ...context.filter(([name]) => name === 'traceparent'),
    ...names.map((name) => [name, textOf(headers, name)] as const),
    ...context.filter(([name]) => name !== 'traceparent'),
  ];
  const passed: Record<string, string> = {};
  let room = MAX_PASSED_BYTES;

  for (const [name, text] of candidates) {
    if (text !== undefined && name.length + text.length <= room) {
      passed[name] = text;
      room -= name.length + text.length;
    }
  }

  return passed;
}
