// Real HTTP and SMTP servers on loopback, which end with their test.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { SMTPServer } from 'smtp-server';
import { Condition } from '../../src/base/wait.js';
import { CERTIFICATE } from './certificate.js';

function bytesOf(stream, onEnd) {
  const chunks: Buffer[] = [];

  stream.on('data', (chunk) => chunks.push(chunk)).on('end', () => onEnd(Buffer.concat(chunks)));
}

/** `answer` is given the response and what was asked, once the whole request is in. */
export async function startReceiver(
  t,
  answer = (response, _request) => response.end(),
  { tls = false, host = '127.0.0.1', port: wantedPort = 0 } = {},
) {
  const server = tls ? createSecureServer(CERTIFICATE) : createServer();
  const changed = new Condition();
  const requests = [];
  const connections = { opened: 0, closed: 0 };

  server.on('connection', (socket) => {
    connections.opened += 1;
    socket.on('close', () => {
      connections.closed += 1;
      changed.notify();
    });
  });
  server.on('request', (incoming, response) =>
    bytesOf(incoming, (body) => {
      const request = { method: incoming.method, path: incoming.url, headers: incoming.headers, body };

      requests.push(request);
      answer(response, request);
      changed.notify();
    }),
  );
  await once(server.listen(wantedPort, host), 'listening');

  const { port } = server.address();

  function close() {
    server.close();
    server.closeAllConnections();
  }

  t.teardown(close);

  return {
    port,
    url: `${tls ? 'https' : 'http'}://${host}:${port}`,
    requests,
    connections,
    until: (check) => changed.until(check),
    close,
    reopen: () => once(server.listen(port, host), 'listening'),
  };
}

function parseMail(text) {
  const split = text.indexOf('\r\n\r\n');
  const lines = text
    .slice(0, split)
    .replaceAll(/\r\n\s+/g, ' ')
    .split('\r\n');
  const fields = lines.map((line) => /^(.*?): ?(.*)$/.exec(line) ?? []);
  const headers = Object.fromEntries(fields.map(([, name, value]) => [name?.toLowerCase(), value]));

  return { headers, content: text.slice(split + 4) };
}

/** `options` are those of `smtp-server`. */
export async function startRelay(t, options = {}) {
  const changed = new Condition();
  const mails = [];
  const connections = { opened: 0, closed: 0 };
  const server = new SMTPServer({
    ...CERTIFICATE,
    authOptional: true,
    disableReverseLookup: true,
    closeTimeout: 1,
    onConnect(_session, accept) {
      connections.opened += 1;
      accept();
    },
    onClose() {
      connections.closed += 1;
      changed.notify();
    },
    onData(stream, { envelope, user, secure }, accept) {
      bytesOf(stream, (bytes) => {
        const to = envelope.rcptTo.map(({ address }) => address);

        mails.push({
          from: envelope.mailFrom.address,
          to,
          user,
          secure,
          ...parseMail(bytes.toString()),
        });
        accept();
        changed.notify();
      });
    },
    ...options,
  });

  // It reports each client that hangs up.
  server.on('error', () => {});
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => new Promise<void>((resolve) => server.close(resolve)));

  const { port } = server.server.address();

  return {
    port,
    url: `smtp://127.0.0.1:${port}`,
    mails,
    connections,
    until: (check) => changed.until(check),
  };
}
