// Mail to a relay that begins in the clear, and is asked to turn to TLS.

import { join } from 'node:path';
import { test } from 'tap';
import { makeCertificate } from '../../bench/certificate.js';
import { connect } from '../../src/client/index.js';
import { describeFailure } from '../../src/host/push-failure.js';
import { SmtpSession } from '../../src/host/smtp-session.js';
import { startBroker } from '../../src/testing/index.js';
import { run } from '../e2e/outside-programs.js';
import { startRelay } from './receivers.js';

const ENVELOPE = { from: 'broker@example.test', to: ['ops@example.test'] };

/** It would take a password in the clear, and notes whether each came that way. */
async function startLenientRelay(t, options = {}) {
  const logins: string[] = [];
  const relay = await startRelay(t, {
    ...options,
    allowInsecureAuth: true,
    onAuth({ username, password }, { secure }, done) {
      logins.push(`${username}:${password} ${secure ? 'over TLS' : 'in the clear'}`);
      done(null, { user: username });
    },
  });

  return { ...relay, logins, url: `smtp://ana:secret@127.0.0.1:${relay.port}` };
}

/** Sends by the rules for a relay on another machine, and resolves with why that failed. */
function failureAtRemote(t, url: string): Promise<string> {
  const session = new SmtpSession(new URL(url), false);

  t.teardown(() => session.close());

  return session.send(ENVELOPE, Buffer.from('Hello')).then(() => 'It was sent.', describeFailure);
}

test("a subscription's mail and the relay's password go after STARTTLS", async (t) => {
  const relay = await startLenientRelay(t);
  const broker = await startBroker({ smtpUrl: relay.url });
  const client = await connect({ servers: [broker.address] });

  t.teardown(() => client.close().then(() => broker.close()));
  await client.admin.createTopic({ name: 'orders' });
  await client.admin.createSubscription({ topic: 'orders', name: 'alerts', mail: 'ops@example.test' });
  await client.producer().send('orders', { value: 'é' });
  await relay.until(() => relay.mails.length === 1);

  t.strictSame(relay.logins, ['ana:secret over TLS']);
  t.hasStrict(relay.mails[0], { to: ['ops@example.test'], user: 'ana', secure: true });
  t.equal(Buffer.from(relay.mails[0].content, 'base64').toString(), 'é');
});

test('a remote relay without STARTTLS gets neither the password nor the mail', async (t) => {
  const relay = await startLenientRelay(t, { disabledCommands: ['STARTTLS'] });

  t.match(await failureAtRemote(t, relay.url), /STARTTLS/);
  t.strictSame([relay.logins, relay.mails], [[], []]);
});

test("a remote relay's certificate must come from an authority that the node trusts", async (t) => {
  const authority = makeCertificate('authority');
  const { cert, key } = makeCertificate('relay', { issuer: authority });
  const relay = await startLenientRelay(t, { cert, key });

  t.match(await failureAtRemote(t, relay.url), /certificate/);
  t.strictSame([relay.logins, relay.mails], [[], []]);

  // Node reads its extra authorities only as it starts.
  const program = `
    const { SmtpSession } = await import('${new URL('../../src/host/smtp-session.js', import.meta.url).href}');
    const session = new SmtpSession(new URL('${relay.url}'), false);

    await session.send(${JSON.stringify(ENVELOPE)}, Buffer.from('Subject: Hello\\r\\n\\r\\nHello'));
    session.close();`;
  const variables = { NODE_EXTRA_CA_CERTS: join(t.testdir({ ca: authority.cert }), 'ca') };

  t.match(await run(process.execPath, ['--input-type=module', '--eval', program], { variables }), {
    code: 0,
  });
  t.strictSame(relay.logins, ['ana:secret over TLS']);
  t.match(relay.mails, [{ secure: true }]);
});
