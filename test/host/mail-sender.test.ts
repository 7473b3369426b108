// Mail through a real SMTP server on loopback.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { RealOutbound } from '../../src/host/real-outbound.js';
import { startRelay } from './receivers.js';

const MAIL = {
  to: 'ops@example.test',
  subject: 'An order',
  headers: { 'content-type': 'text/html', 'towpath-message-id': '7-0-42' },
  body: Buffer.from('é <b>\n.\r\n🚤'),
  timeoutMs: 20_000,
};

function setUp(t, smtpUrl) {
  const outbound = new RealOutbound({ smtpUrl, mailFrom: 'Towpath <broker@example.test>' });
  const send = (changes = {}, signal = new AbortController().signal) =>
    outbound.mail({ ...MAIL, ...changes }, signal);

  t.teardown(() => outbound.close());

  return { outbound, send };
}

test('text arrives exactly, other bytes as an attachment, and both on one connection', async (t) => {
  const relay = await startRelay(t);
  const { send } = setUp(t, relay.url);

  t.strictSame(await send(), { status: 250 });
  t.strictSame(await send({ body: new Uint8Array([0xff, 0xfe]), subject: 'a\r\nBcc: b@example.test' }), {
    status: 250,
  });
  t.strictSame(await send({ body: new Uint8Array() }), { status: 250 });

  const [text, binary] = relay.mails;

  t.has(text, { from: 'broker@example.test', to: ['ops@example.test'], secure: true });
  t.has(text.headers, {
    subject: 'An order',
    'content-type': 'text/plain; charset=utf-8',
    'towpath-content-type': 'text/html',
    'towpath-message-id': '7-0-42',
  });
  t.strictSame(Buffer.from(text.content, 'base64'), MAIL.body);
  t.match(binary.headers['content-disposition'], /attachment; filename=message.bin/);
  t.strictSame([binary.content.trim(), binary.to, binary.headers.bcc], ['//4=', [MAIL.to], undefined]);
  t.equal(relay.connections.opened, 1);
});

test('a burst shares a bounded number of connections', async (t) => {
  const relay = await startRelay(t, { disabledCommands: ['STARTTLS'] });
  const { send } = setUp(t, relay.url);
  const results = await Promise.all(Array.from({ length: 50 }, () => send()));

  t.ok(results.every(({ status }) => status === 250));
  t.strictSame([relay.mails.length, relay.connections.opened], [50, 16]);
});

test('the credentials of the URL log in, and a refusal does not repeat them', async (t) => {
  const relay = await startRelay(t, {
    onAuth: ({ username, password }, _session, done) =>
      password === 'p@ss' ? done(null, { user: username }) : done(new Error(`Not ${password}`)),
  });

  t.strictSame(await setUp(t, `smtp://ana:p%40ss@127.0.0.1:${relay.port}`).send(), { status: 250 });
  t.equal(relay.mails[0].user, 'ana');
  t.match(await setUp(t, `smtp://ana:hunter2@127.0.0.1:${relay.port}`).send(), {
    status: 535,
    error: /^(?!.*hunter2).*--smtp-url/,
  });
});

test("a refusal gives the relay's code, and the next mail goes", async (t) => {
  const full = Object.assign(new Error('Mailbox full'), { responseCode: 452 });
  const relay = await startRelay(t, {
    onRcptTo: ({ address }, _session, done) => done(address.startsWith('full') ? full : undefined),
  });
  const { send } = setUp(t, relay.url);

  t.match(await send({ to: 'full@example.test' }), { status: 452, error: /Mailbox full/ });
  t.strictSame(await send(), { status: 250 });
});

test('a mail that is cancelled or times out takes its connection with it', async (t) => {
  const asked = new Deferred();
  const relay = await startRelay(t, { onRcptTo: () => asked.resolve() });
  const { send } = setUp(t, relay.url);
  const stop = new AbortController();
  const cancelled = send({}, stop.signal);

  await asked.promise;
  stop.abort();
  t.match(await cancelled, { error: /cancelled/ });
  await relay.until(() => relay.connections.closed === 1);
  t.match(await send({ timeoutMs: 50 }), { error: /no answer within 50ms/ });
});

test('smtps checks the certificate', async (t) => {
  const relay = await startRelay(t, { secure: true });

  t.match(await setUp(t, `smtps://127.0.0.1:${relay.port}`).send(), { error: /self-signed/ });
});

test('without a relay, the refusal names the flag', async (t) => {
  const { outbound, send } = setUp(t, undefined);

  t.match(outbound.refusalOfMail(), /--smtp-url/);
  t.match(await send(), { error: /--smtp-url/ });
});
