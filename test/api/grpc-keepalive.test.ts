// The gRPC port's keepalive, on real connections and a fake clock.

import { once } from 'node:events';
import { connect, createServer } from 'node:http2';
import { test } from 'tap';
import { GrpcKeepalive } from '../../src/api/grpc/keepalive.js';
import { sleep } from '../../src/base/wait.js';
import { ThrottlingProxy } from '../client/throttling-proxy.js';
import { FakeClock } from '../sim/fake-clock.js';

test('a client that sends is kept though it answers no ping, and one that falls silent is dropped', async (t) => {
  const clock = new FakeClock();
  const pass = (durationMs: number) => clock.run(sleep(clock, durationMs));
  const server = createServer();

  new GrpcKeepalive(clock).watch(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const proxy = await new ThrottlingProxy(`127.0.0.1:${server.address().port}`).listen();
  const client = connect(`http://${proxy.address}`).on('error', () => {});
  const upload = client.request({ ':method': 'POST' }).on('error', () => {});
  const [stream] = await once(server, 'stream');
  const { session } = stream;

  t.teardown(() => [client.destroy(), proxy.close(), server.close()]);
  proxy.freezeConnections('down');

  for (let minute = 0; minute < 5; minute += 1) {
    upload.write('more');
    await once(stream, 'data');
    await pass(60_000);
  }

  t.notOk(session.destroyed);
  await pass(31_000);
  t.ok(session.destroyed);
});
