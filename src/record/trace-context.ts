// W3C Trace Context and Baggage, as they pass between HTTP headers and a record's. The broker has no spans of its own,
// so it changes no value: it passes on one that is well formed, and drops one that is not.

import { KIB } from '../base/units.js';

export const TRACE_HEADERS = ['traceparent', 'tracestate', 'baggage'] as const;

export type TraceHeader = readonly [name: (typeof TRACE_HEADERS)[number], value: string];

/** Version 00 has four fields, and a later one may have more. A comma is where two headers were joined. */
const TRACEPARENT =
  /^(?!ff|00.{54})[\da-f]{2}-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}(-[!-+\--~]{0,456})?$/;

const STATE_MEMBER = /^[a-z\d][a-z\d_*/@-]{0,255}=[ -<>-~]{1,256}$/;
const BAGGAGE_MEMBER = /^[\w!#$%&'*+.^`|~-]+[ \t]*=[\t -~]*$/;
const MAX_STATE_MEMBERS = 32;
const MAX_BAGGAGE_MEMBERS = 180;
const MAX_LIST_BYTES = 8 * KIB;

const PRINTABLE = /^[\t -~]*$/;

/** A list may have empty members, and white space around each. */
function isList(text: string | undefined, member: RegExp, maxMembers: number): text is string {
  if (text === undefined || text.length > MAX_LIST_BYTES || !PRINTABLE.test(text)) {
    return false;
  }

  const members = text.split(',').flatMap((each) => each.trim() || []);

  return members.length > 0 && members.length <= maxMembers && members.every((each) => member.test(each));
}

/** Those of the three headers that are well formed. `textOf` gives a header's value, with a character for each byte. */
export function traceContextOf(textOf: (name: string) => string | undefined): TraceHeader[] {
  const parent = textOf('traceparent');
  const baggage = textOf('baggage');
  const context: TraceHeader[] = [];

  // A `tracestate` means nothing without its parent. Baggage stands by itself.
  if (parent !== undefined && TRACEPARENT.test(parent)) {
    const state = textOf('tracestate');

    context.push(['traceparent', parent]);

    if (isList(state, STATE_MEMBER, MAX_STATE_MEMBERS)) {
      context.push(['tracestate', state]);
    }
  }

  if (isList(baggage, BAGGAGE_MEMBER, MAX_BAGGAGE_MEMBERS)) {
    context.push(['baggage', baggage]);
  }

  return context;
}
