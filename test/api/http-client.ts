// A broker with a topic, and a bare HTTP client that may send any header.

import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { connect } from '../../src/client/index.js';
import { startBroker } from '../../src/testing/index.js';

export const JSON_TYPE = { 'content-type': 'application/json' };

/** A body that is a list is sent in chunks, with no length. */
export async function send(address, path, { method = 'POST', headers = {}, body } = {}) {
  const outgoing = request(`http://${address}`, { path, method, headers });
  const answered = once(outgoing, 'response');

  if (Array.isArray(body)) {
    body.forEach((chunk) => outgoing.write(chunk));
  }

  outgoing.end(Array.isArray(body) ? undefined : body);

  const [response] = await answered;

  return { status: response.statusCode, headers: response.headers, body: JSON.parse(await text(response)) };
}

export async function httpBroker(t, { adminPassword } = {}) {
  const broker = await startBroker({ adminPassword });
  const client = await connect({
    servers: [broker.address],
    token: adminPassword && `admin:${adminPassword}`,
  });

  t.teardown(async () => {
    await client.close();
    await broker.close();
  });
  await client.admin.createTopic({ name: 'orders', partitions: 2 });

  return {
    broker,
    client,
    send: (path, options) => send(broker.httpAddress, path, options),
    call: (name, body, headers) =>
      send(broker.httpAddress, `/towpath.v1.${name}`, {
        headers: { ...JSON_TYPE, ...headers },
        body: typeof body === 'string' ? body : JSON.stringify(body),
      }),
  };
}
