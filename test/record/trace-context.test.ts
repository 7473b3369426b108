// Which trace headers are well formed, by W3C Trace Context and Baggage.

import { test } from 'tap';
import { traceContextOf } from '../../src/record/trace-context.js';

const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736';
const SPAN = '00f067aa0ba902b7';
const traceparent = `00-${TRACE}-${SPAN}-01`;

const kept = (headers) => Object.fromEntries(traceContextOf((name) => headers[name]));
const members = (count) => Array.from({ length: count }, (_, place) => `k${place}=v`).join(',');

test('what is well formed is kept as it is, also of a later version', async (t) => {
  for (const headers of [
    { traceparent: `00-${TRACE}-${SPAN}-00` },
    { traceparent: `cc-${TRACE}-${SPAN}-09-what-comes-next` },
    {
      traceparent,
      tracestate: 'rojo=00f067aa, \t7tenant@congo=t6 1r,,',
      baggage: 'user = a%20b;ttl=3, Empty=',
    },
    { traceparent, tracestate: members(32), baggage: members(180) },
    { baggage: `a=${'b'.repeat(8190)}` },
  ]) {
    t.strictSame(kept(headers), headers);
  }
});

test('a malformed traceparent takes its tracestate with it, and leaves the baggage', async (t) => {
  for (const malformed of [
    undefined,
    '',
    traceparent.toUpperCase(),
    traceparent.slice(0, -1),
    `${traceparent}-more`,
    `${traceparent}\n`,
    `${traceparent}, ${traceparent}`,
    `ff-${TRACE}-${SPAN}-01`,
    `cc-${TRACE}-${SPAN}-01.more`,
    `cc-${TRACE}-${SPAN}-01-a,${traceparent}`,
    `00-${'0'.repeat(32)}-${SPAN}-01`,
    `00-${TRACE}-${'0'.repeat(16)}-01`,
  ]) {
    t.strictSame(
      kept({ traceparent: malformed, tracestate: 'a=b', baggage: 'c=d' }),
      { baggage: 'c=d' },
      malformed,
    );
  }
});

test('a malformed list is dropped by itself', async (t) => {
  const neither = ['', ' , ', 'bare', '=b', 'a=é', 'a=b\r\nx-admin: 1', 'a=b\n', `a=${'b'.repeat(8191)}`];

  for (const tracestate of [...neither, 'A=b', 'a=', 'a=b=c', `a=${'b'.repeat(257)}`, members(33)]) {
    t.strictSame(kept({ traceparent, tracestate }), { traceparent });
  }

  for (const baggage of [...neither, '{"a":1}', members(181)]) {
    t.strictSame(kept({ traceparent, baggage }), { traceparent });
  }
});
