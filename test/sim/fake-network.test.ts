// Streams on the fake network, and the ways in which they stall and end.

import { test } from 'tap';
import { FakeClock } from './fake-clock.js';
import { FakeNetwork } from './fake-network.js';
import { FakeRandom } from './fake-random.js';

function watch(socket) {
  const end = { socket, chunks: [], drains: 0, closes: [], bytes: () => Buffer.concat(end.chunks) };

  socket.start({
    data: (chunk) => end.chunks.push(chunk),
    drained: () => (end.drains += 1),
    closed: (reason) => end.closes.push(reason),
  });

  return end;
}

async function connectPair() {
  const clock = new FakeClock();
  const network = new FakeNetwork(clock);
  const caller = network.attach('a:1');
  const accepted = [];

  network.attach('b:1').accept((socket) => accepted.push(watch(socket)));

  const client = watch(caller.connect('b:1'));

  await clock.advance(5);

  return { clock, network, caller, accepted, client, server: accepted[0] };
}

test('bytes arrive whole and in order, in chunks that are not the writes', async (t) => {
  const { clock, network, client, server } = await connectPair();
  const random = new FakeRandom(1);
  const writes = Array.from({ length: 200 }, () => random.bytes(5000));

  network.latencyMs = () => random.below(8) / 4;

  for (const bytes of writes) {
    client.socket.write([bytes.subarray(0, 10), bytes.subarray(10)]);
    await clock.advance(0.25);
  }

  await clock.advance(100);

  t.ok(server.bytes().equals(Buffer.concat(writes)));
  t.ok(server.chunks.some((chunk) => chunk.length < 5000));
  t.ok(server.chunks.some((chunk) => chunk.length > 5000));
});

test('writes queue until the connection is made', async (t) => {
  const { clock, caller, accepted } = await connectPair();
  const { socket } = watch(caller.connect('b:1'));

  socket.write([Buffer.from('early')]);
  t.equal(socket.backlogBytes, 5);

  await clock.advance(5);
  t.strictSame([socket.backlogBytes, String(accepted[1].bytes())], [0, 'early']);
});

test("a paused reader gets nothing and the writer's backlog grows, until it resumes", async (t) => {
  const { clock, network, client, server } = await connectPair();

  server.socket.setPaused(true);
  client.socket.write([Buffer.alloc(network.windowBytes + 1000)]);
  await clock.advance(100);
  t.strictSame([server.chunks.length, client.socket.backlogBytes, client.drains], [0, 1000, 0]);

  server.socket.setPaused(false);
  await clock.advance(100);
  t.strictSame([server.bytes().length, client.drains], [network.windowBytes + 1000, 1]);
});

test('a connection to an address where nothing listens is refused', async (t) => {
  const { clock, caller } = await connectPair();
  const refused = watch(caller.connect('c:1'));

  await clock.advance(5);

  t.strictSame(refused.closes, ['connect ECONNREFUSED c:1']);
});

test('a close reaches both sides once, after the data', async (t) => {
  const { clock, network, client, server } = await connectPair();

  client.socket.write([Buffer.from('bye')]);
  client.socket.close();
  client.socket.close();
  await clock.advance(5);
  server.socket.close();
  await clock.advance(5);

  t.strictSame([String(server.bytes()), client.closes.length, server.closes.length], ['bye', 1, 1]);
  t.equal(network.openSocketCount('a:1') + network.openSocketCount('b:1'), 0);
});

test('a close before the connection is made still reaches the listener', async (t) => {
  const { clock, caller, accepted } = await connectPair();

  caller.connect('b:1').close();
  await clock.advance(5);

  t.equal(accepted[1].closes.length, 1);
});

test('a killed process hears nothing and reaches no one, and its peer sees the close', async (t) => {
  const { clock, network, caller, accepted, client, server } = await connectPair();

  server.socket.write([Buffer.from('unheard')]);
  network.kill('a:1');
  network.attach('a:1');
  caller.connect('b:1');
  await clock.advance(5);

  t.strictSame([client.chunks, client.closes, server.closes.length, accepted.length], [[], [], 1, 1]);
});

test('a cut passes nothing, not even a close, and healing leaves no gap', async (t) => {
  const { clock, network, client, server } = await connectPair();

  client.socket.write([Buffer.from('one ')]);
  network.cut('b:1', 'a:1');
  client.socket.write([Buffer.from('two')]);
  client.socket.close();
  await clock.advance(10_000);
  t.strictSame([server.chunks, server.closes], [[], []]);

  network.heal();
  await clock.advance(5);
  t.strictSame([String(server.bytes()), server.closes.length], ['one two', 1]);
});
