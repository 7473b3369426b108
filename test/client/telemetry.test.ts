// The spans that the SDK makes, as the application's own OpenTelemetry sees them.

import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { test } from 'tap';
import { z } from 'zod';
import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';
import { listed } from './stories.js';

const THEIR_TRACE = '0af7651916cd43dd8448eb211c80319c';
const THEIR_PARENT = `00-${THEIR_TRACE}-b7ad6b7169203331-01`;

// The folder's files share a process and OpenTelemetry is global, so no other test may run between these or find it after.
test('with OpenTelemetry', async (t) => {
  t.teardown(() => [trace, context, propagation].forEach((api) => api.disable()));

  const exporter = new InMemorySpanExporter();
  await using broker = await startBroker();
  await using client = await connect({ servers: [broker.address] });
  const producer = client.producer();

  const spansNamed = (name) => exporter.getFinishedSpans().filter((span) => span.name === name);
  const idOf = (span) => span.spanContext().spanId;
  const linksOf = (span) => span.links.map((link) => link.context.spanId);
  const parentHeaderOf = (span) => `00-${span.spanContext().traceId}-${idOf(span)}-01`;
  const messagesOf = (topic) => listed(client.read(topic, { stopAtEnd: true }));
  const subscribe = (topic, options = {}) =>
    client.subscribe(topic, 'billing', { stopAtEnd: true, create: { retry: 'none' }, ...options });

  async function topics(...names) {
    await Promise.all(names.map((name) => client.admin.createTopic({ name })));
  }

  await t.test(
    'a record gets no header until the application registers OpenTelemetry, which may be late',
    async (t) => {
      await topics('late');
      await producer.send('late', { value: 'before' });

      for await (const { inSpan } of subscribe('late')) {
        t.equal(await inSpan(async () => 'called'), 'called');
      }

      new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
      await producer.send('late', { value: 'after' });

      t.strictSame(
        (await messagesOf('late')).map(({ headers }) => headers.map(([name]) => name)),
        [[], ['traceparent']],
      );
    },
  );

  await t.test(
    'one trace and its baggage run from a send, through a handler, to what that sends',
    async (t) => {
      const record = Object.freeze({ value: 'paid', headers: Object.freeze({ source: 'till' }) });
      const request = trace.getTracer('shop').startSpan('checkout');
      const baggage = propagation.createBaggage({ tenant: { value: 'acme' } });

      await topics('orders', 'invoices');

      const { id } = await context.with(
        propagation.setBaggage(trace.setSpan(context.active(), request), baggage),
        () => producer.send('orders', record),
      );

      await subscribe('orders').run({
        async eachMessage() {
          await client.admin.listTopics();
          await producer.transaction((tx) => tx.send('invoices', { value: 7 }, { schema: z.number() }));
        },
      });

      const [[send], [process], [onward]] = ['send orders', 'process orders', 'send invoices'].map(
        spansNamed,
      );
      const [[order], [invoice]] = await Promise.all(['orders', 'invoices'].map(messagesOf));
      const attributes = {
        'messaging.system': 'towpath',
        'messaging.destination.name': 'orders',
        'messaging.destination.partition.id': '0',
        'messaging.message.id': id,
      };

      t.strictSame(
        [send, process, onward].map((span) => [span.spanContext().traceId, span.parentSpanContext.spanId]),
        [request, send, process].map((parent) => [request.spanContext().traceId, idOf(parent)]),
      );
      t.strictSame(
        [send.kind, process.kind, linksOf(process)],
        [SpanKind.PRODUCER, SpanKind.CONSUMER, [idOf(send)]],
      );
      t.has(send.attributes, { ...attributes, 'messaging.operation.type': 'send' });
      t.has(process.attributes, { ...attributes, 'messaging.consumer.group.name': 'billing' });
      t.strictSame([order.header('source'), order.header('traceparent')], ['till', parentHeaderOf(send)]);
      t.strictSame(
        [invoice.header('traceparent'), invoice.header('baggage')],
        [parentHeaderOf(onward), 'tenant=acme'],
      );
    },
  );

  await t.test(
    "the caller's traceparent stays, and a batch links to the spans of its messages",
    async (t) => {
      await topics('batches');
      await producer.send('batches', { value: 'a', headers: [['TraceParent', Buffer.from(THEIR_PARENT)]] });
      await producer.sendBatch('batches', [
        { value: 'b', headers: { traceparent: 'broken' } },
        { value: 'c', onlyFor: 'pull' },
        { value: 'd' },
      ]);
      await subscribe('batches').run({ eachBatch() {} });

      const [passedOn, batch] = spansNamed('send batches');
      const processes = spansNamed('process batches');
      const messages = await messagesOf('batches');

      t.strictSame(
        messages.map(({ headers }) => headers.map(([, value]) => String(value))),
        [[THEIR_PARENT], ['broken'], [parentHeaderOf(batch)], [parentHeaderOf(batch)]],
      );
      t.equal(messages[2].onlyFor, 'pull');
      t.strictSame([passedOn.kind, linksOf(passedOn)], [SpanKind.CLIENT, ['b7ad6b7169203331']]);
      t.equal(batch.attributes['messaging.batch.message_count'], 3);
      t.strictSame(processes.flatMap(linksOf), ['b7ad6b7169203331', idOf(batch)]);
      t.match(processes, [
        { parentSpanContext: undefined, attributes: { 'messaging.batch.message_count': 4 } },
      ]);
    },
  );

  await t.test('a failed send, a throw, a nack and an invalid value are each recorded once', async (t) => {
    const failuresOf = (name) =>
      spansNamed(name).map(({ status, attributes, events }) =>
        status.code === SpanStatusCode.ERROR ? [attributes['error.type'], events.length] : 'ok',
      );

    await t.rejects(producer.send('missing', { value: 'a' }), { reason: 'TOPIC_NOT_FOUND' });
    await t.rejects(producer.send('missing', new Date()), { reason: 'INVALID_ARGUMENT' });
    await t.rejects(producer.send('missing', { value: 1 }, { schema: z.string() }), {
      reason: 'INVALID_VALUE',
    });
    t.strictSame(failuresOf('send missing'), [
      ['TOPIC_NOT_FOUND', 1],
      ['INVALID_ARGUMENT', 1],
      ['INVALID_VALUE', 1],
    ]);

    await topics('faults');
    await producer.sendBatch(
      'faults',
      ['"throw"', '"nack"', '7', '"fine"'].map((value) => ({ value })),
    );
    await subscribe('faults', { schema: z.string() }).run({
      eachMessage({ value, nack }) {
        if (value === 'throw') {
          throw new RangeError('Too much.');
        }

        return value === 'nack' && nack('Not yet.');
      },
    });

    t.strictSame(failuresOf('process faults'), [
      ['RangeError', 1],
      ['_OTHER', 1],
      ['INVALID_VALUE', 1],
      'ok',
    ]);
    t.match(spansNamed('process faults'), [
      { status: { message: 'Too much.' } },
      { status: { message: 'Not yet.' } },
    ]);
  });

  await t.test("a loop's body has a span too, which ends when the loop is left", async (t) => {
    await topics('loop');
    await producer.sendBatch('loop', [{ value: 'a' }, { value: 'b' }, { value: 'c' }]);

    for await (const { offset } of subscribe('loop')) {
      t.equal(spansNamed('process loop').length, offset);

      if (offset === 1) {
        break;
      }
    }

    t.equal(spansNamed('process loop').length, 2);
  });

  await t.test('what a loop sends through inSpan stays in the trace of its message or batch', async (t) => {
    const sendLater = async () => {
      await client.admin.listTopics();

      return producer.send('packed', { value: 'done' });
    };

    await topics('picked', 'packed');
    await producer.send('picked', { value: 'a', headers: { traceparent: THEIR_PARENT } });
    await producer.send('picked', { value: 'b' });

    for await (const { inSpan, offset } of subscribe('picked')) {
      t.match(await inSpan(sendLater), { offset });
    }

    for await (const { inSpan } of client.subscribe('picked', 'batched', { stopAtEnd: true }).batches()) {
      await inSpan(sendLater);
    }

    t.strictSame(
      spansNamed('send packed').map((span) => span.parentSpanContext?.spanId),
      spansNamed('process picked').map(idOf),
    );
    t.match((await messagesOf('packed'))[0].header('traceparent'), THEIR_TRACE);
  });
});

test('OpenTelemetry is not left registered', async (t) => {
  t.notOk(trace.getTracer('shop').startSpan('after').isRecording());
});
