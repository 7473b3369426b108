// Trace context, from a request that publishes to the record, and from there to a real receiver.

import { context, propagation, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { test } from 'tap';
import { MIB } from '../../src/base/units.js';
import { httpBroker } from '../api/http-client.js';
import { eventually } from '../e2e/process-cluster.js';
import { startReceiver } from '../host/receivers.js';

const traceparent = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01';
const other = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00';
const CONTEXT = { traceparent, tracestate: 'rojo=1,congo=2', baggage: 'tenant=acme' };

const USUAL = /^(host|connection|user-agent|content-|towpath-|webhook-)/;

/** The headers of a post that came from its record. */
const passedIn = ({ headers }) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !USUAL.test(name)));

test('trace context', async (t) => {
  const { broker, client, send, call } = await httpBroker(t);
  const { admin } = client;

  async function storedHeaders(topic) {
    const all = [];

    for await (const { headers } of client.read(topic, { stopAtEnd: true })) {
      all.push(Object.fromEntries(headers.map(([name, value]) => [name, String(value)])));
    }

    return all;
  }

  await t.test(
    'a post of a message keeps what is well formed, and is never refused for the rest',
    async (t) => {
      await admin.createTopic({ name: 'posted' });

      for (const headers of [
        { ...CONTEXT, 'x-other': 'no' },
        { TraceParent: traceparent, tracestate: ['a=1', 'b=2'] },
        { ...CONTEXT, traceparent: 'nonsense' },
        { traceparent: [traceparent, other] },
      ]) {
        t.equal((await send('/v1/topics/posted/messages', { headers, body: 'a' })).status, 200);
      }

      t.strictSame(await storedHeaders('posted'), [
        CONTEXT,
        { traceparent, tracestate: 'a=1, b=2' },
        { baggage: CONTEXT.baggage },
        {},
      ]);
    },
  );

  await t.test('a Publish gives it to each record that has none of its own', async (t) => {
    const header = (name, value) => ({ name, value: btoa(value) });
    const records = [{}, { headers: [header('x', 'y')] }, { headers: [header('Traceparent', other)] }];

    await admin.createTopic({ name: 'several' });
    await call(
      'BrokerService/Publish',
      { topic: 'several', records },
      { ...CONTEXT, 'idempotency-key': 'k' },
    );
    t.strictSame(await storedHeaders('several'), [CONTEXT, { x: 'y', ...CONTEXT }, { Traceparent: other }]);
  });

  await t.test('a Publish of many records copies only the parent, and a full one nothing', async (t) => {
    const publish = (topic, records) =>
      call('BrokerService/Publish', { topic, records }, { traceparent, baggage: `a=${'b'.repeat(8000)}` });
    const value = Buffer.alloc(MIB - 40).toString('base64');

    await Promise.all(['many', 'full'].map((name) => admin.createTopic({ name, maxMessageBytes: 2 * MIB })));
    await publish('many', Array(40).fill({}));
    await publish('full', Array(9).fill({ value }));
    t.strictSame(await storedHeaders('many'), Array(40).fill({ traceparent }));
    t.strictSame(await storedHeaders('full'), Array(9).fill({}));
  });

  await t.test('it outlasts a schedule, masking, a forward, a dead letter and a redrive', async (t) => {
    const receiver = await startReceiver(t, (response) =>
      response.writeHead(receiver.requests.length === 1 ? 500 : 204).end(),
    );
    const deliverAt = broker.clock.now().getTime() + 60_000;

    await admin.createTopic({ name: 'first', sensitiveFields: ['pan'] });
    await admin.createTopic({ name: 'second' });
    await admin.createSubscription({ topic: 'first', name: 'on', toTopic: 'second' });
    await admin.createSubscription({
      topic: 'second',
      name: 'hook',
      url: receiver.url,
      format: 'json',
      retry: [],
    });
    await send(`/v1/topics/first/messages?deliverAt=${deliverAt}`, {
      headers: CONTEXT,
      body: '{"pan":"4111"}',
    });
    await broker.clock.advance('1m');
    await eventually(async () => (await admin.listDeadLetters('second', 'hook').next()).value);
    await admin.redriveDeadLetters('second', 'hook');
    await receiver.until(() => receiver.requests.length === 2);
    t.strictSame(receiver.requests.map(passedIn), [CONTEXT, CONTEXT]);
  });

  await t.test("a record's bytes are posted as they are or left out, and never fail a post", async (t) => {
    const receiver = await startReceiver(t);
    const long = 'x'.repeat(8000);
    const cases = [
      [
        { TraceParent: traceparent, 'X-TENANT': 'acme', 'x-other': 'no' },
        { traceparent, 'x-tenant': 'acme' },
      ],
      [
        { 'x-tenant': 'voilà', 'app.id': '' },
        { 'x-tenant': Buffer.from('voilà').toString('latin1'), 'app.id': '' },
      ],
      [{ traceparent: `${traceparent}\r\nx-admin: 1`, tracestate: 'a=b', baggage: 'a=b\r\nx-admin: 1' }, {}],
      [{ 'x-tenant': 'acme\r\nx-admin: 1', 'app.id': Buffer.of(0) }, {}],
      [{ 'x-tenant': null, 'app.id': 'x'.repeat(9000), traceparent: Buffer.alloc(55, 0xff) }, {}],
      [
        { baggage: `a=${long}`, traceparent, 'x-tenant': long },
        { traceparent, 'x-tenant': long },
      ],
      [
        [
          ['x-tenant', 'first'],
          ['x-tenant', 'second'],
        ],
        { 'x-tenant': 'first' },
      ],
    ];
    const passHeaders = ['X-Tenant', 'app.id'];

    await admin.createTopic({ name: 'odd' });
    await admin.createSubscription({ topic: 'odd', name: 'hook', url: receiver.url, passHeaders, retry: [] });
    await client.producer().sendBatch(
      'odd',
      cases.map(([headers]) => ({ value: 'a', headers })),
    );
    await eventually(async () => (await admin.describeSubscription('odd', 'hook')).lag === 0);
    t.strictSame(
      receiver.requests.map(passedIn),
      cases.map(([, passed]) => passed),
    );
  });

  await t.test('one trace runs from a post, through a handler and a forward, to a webhook', async (t) => {
    const exporter = new InMemorySpanExporter();
    const receiver = await startReceiver(t);
    const producer = client.producer();
    const [, traceId, callerId] = traceparent.split('-');

    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
    t.teardown(() => [trace, context, propagation].forEach((api) => api.disable()));
    await Promise.all(['placed', 'billed', 'outbox'].map((name) => admin.createTopic({ name })));
    await admin.createSubscription({ topic: 'billed', name: 'on', toTopic: 'outbox' });
    await admin.createSubscription({ topic: 'outbox', name: 'partner', url: receiver.url });

    await send('/v1/topics/placed/messages', { headers: CONTEXT, body: 'o-17' });
    await client.subscribe('placed', 'billing').run({
      stopAtEnd: true,
      async eachMessage({ value }) {
        await producer.send('billed', { value: `invoice for ${String(value)}` });
      },
    });
    await receiver.until(() => receiver.requests.length === 1);

    const [post] = receiver.requests;
    const spans = exporter.getFinishedSpans();
    const [sentId, handledId] = spans.map((span) => span.spanContext().spanId);

    t.strictSame(
      spans.map((span) => [span.name, span.spanContext().traceId, span.parentSpanContext.spanId]),
      [
        ['send billed', traceId, handledId],
        ['process placed', traceId, callerId],
      ],
    );
    t.equal(String(post.body), 'invoice for o-17');
    t.strictSame(passedIn(post), { ...CONTEXT, traceparent: `00-${traceId}-${sentId}-01` });
  });
});
