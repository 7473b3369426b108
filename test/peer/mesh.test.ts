// Links between nodes, and the calls that travel over them.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { TowpathError } from '../../src/base/error.js';
import { KIB, MIB } from '../../src/base/units.js';
import { PeerCalls } from '../../src/peer/calls.js';
import { FrameType } from '../../src/peer/frames.js';
import { Mesh } from '../../src/peer/mesh.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { FakeNetwork } from '../sim/fake-network.js';
import { FakeRandom } from '../sim/fake-random.js';

const ADDRESSES = new Map([
  [1, 'one:1'],
  [2, 'two:1'],
]);

function pair(secondCredentials = {}, secondGuard = {}) {
  const clock = new FakeClock();
  const network = new FakeNetwork(clock);

  const [one, two] = [...ADDRESSES].map(([nodeId, address]) => {
    const logger = new FakeLogger();
    const env = { clock, random: new FakeRandom(nodeId), network: network.attach(address), logger };
    const credentials = { nodeId, founders: [1, 2], clusterId: 'a', ...(nodeId === 2 && secondCredentials) };
    const mesh = new Mesh(env, () => credentials, nodeId === 2 ? secondGuard : {});
    const frames = [];

    mesh.listen({
      frame: (_, type, body) => type === FrameType.raft && frames.push(body.length),
      disconnected() {},
    });
    mesh.setAddresses(ADDRESSES);
    mesh.start();

    return { mesh, logger, frames, calls: new PeerCalls(nodeId, mesh) };
  });

  return {
    clock,
    network,
    one,
    two,
    linked: () => clock.until(() => one.mesh.reaches(2) && two.mesh.reaches(1)),
  };
}

test('a heartbeat overtakes bulk data that the other side is not reading', async (t) => {
  const { clock, one, two, linked } = pair();

  await linked();
  two.mesh.setPaused(true);
  one.mesh.linkTo(2).sendBulk(1, FrameType.raft, [Buffer.alloc(2_000_000)]);
  one.mesh.linkTo(2).sendControl(FrameType.raft, [Buffer.alloc(30)]);
  await clock.advance(10_000);
  t.same(two.frames, [30]);

  two.mesh.setPaused(false);
  await clock.advance(100);
  t.same(two.frames, [30, 2_000_000], 'and the pause does not count as silence');
});

function bodiesAt({ mesh }) {
  const bodies: Buffer[] = [];

  mesh.listen({ frame: (_, type, body) => type === FrameType.raft && bodies.push(body), disconnected() {} });

  return bodies;
}

for (const supportedLevel of [1, 2]) {
  test(`frames reach a peer of level ${supportedLevel} whole, and in order within each flow`, async (t) => {
    const { clock, one, two, linked } = pair({}, { supportedLevel });
    const random = new FakeRandom('frames');
    const bodies = bodiesAt(two);
    const sizes = [0, 10, 32 * KIB, 100 * KIB, MIB];
    const sent = Array.from({ length: 40 }, (_, place) => [
      Buffer.of(place % 3),
      ...[1, 2].map(() => Buffer.alloc(random.pick(sizes), random.bytes(7))),
    ]);
    const byFlow = (all) => Buffer.concat(all.toSorted((left, right) => left[0] - right[0]));

    await linked();

    const link = one.mesh.linkTo(2);

    t.equal(link.takesPieces, supportedLevel === 2);
    sent.forEach((body) => link.sendBulk(body[0][0], FrameType.raft, body));
    await clock.until(() => bodies.length === sent.length);
    t.ok(byFlow(bodies).equals(byFlow(sent.map((body) => Buffer.concat(body)))));
  });
}

test('heavy flows that fill the backlog leave room for light ones, up to a bound', async (t) => {
  const { clock, one, linked } = pair();
  const send = (flow, bytes) => link.sendBulk(flow, FrameType.raft, [Buffer.allocUnsafe(bytes)]);

  await linked();

  const link = one.mesh.linkTo(2);

  send('heavy', 33 * MIB);
  t.same(
    [link.hasRoomFor('heavy', 1), link.hasRoomFor('other', MIB), link.hasRoomFor('other', KIB)],
    [false, false, true],
  );
  send('heavier', 32 * MIB);
  t.notOk(link.hasRoomFor('other', KIB));

  link.close('enough');
  await t.resolves(clock.run(link.whenBacklogBelow(1)));
});

test('the window widens to fill a long link', async (t) => {
  const { clock, network, one, two, linked } = pair();

  network.latencyMs = () => 150;
  network.windowBytes = 32 * MIB;
  await linked();
  one.mesh.linkTo(2).sendBulk(1, FrameType.raft, [Buffer.alloc(16 * MIB)]);

  // At its first width it would take 64 round trips.
  await t.resolves(clock.until(() => two.frames.length === 1, 10 * 300));
});

test('a silent link is closed within 3 s, its calls fail as unknown, and it comes back by itself', async (t) => {
  const { clock, network, one, linked } = pair();

  await linked();
  network.cut('one:1', 'two:1');
  await t.rejects(clock.run(one.calls.call(2, 'report', {}), 3000), {
    reason: 'UNAVAILABLE',
    outcome: 'unknown',
  });
  await t.rejects(one.calls.call(2, 'report', {}), { reason: 'UNAVAILABLE', outcome: 'not-written' });
  network.heal();
  await t.resolves(linked());
});

test('an error and a cancellation cross a link', async (t) => {
  const { clock, one, two, linked } = pair();
  const controller = new AbortController();
  const started = new Deferred();

  two.calls.serve({
    report: () => Promise.reject(new TowpathError('BUSY', 'Later.')),
    settle: (_, signal) => new Promise(() => started.resolve(signal)),
  });
  await linked();
  await t.rejects(clock.run(one.calls.call(2, 'report', {})), { reason: 'BUSY', message: 'Later.' });

  const call = one.calls.call(2, 'settle', {}, controller.signal);
  const handlerSignal = await clock.run(started.promise);

  controller.abort();
  await t.rejects(call, { reason: 'CANCELLED' });
  await t.resolves(clock.until(() => handlerSignal.aborted, 10));
});

for (const [what, credentials, reason] of [
  ['another cluster', { clusterId: 'b' }, /belongs to cluster b/],
  ['other founders', { founders: [1, 2, 3] }, /same --cluster/],
] as const) {
  test(`a node of ${what} is refused, and each side says why, once`, async (t) => {
    const { clock, one, two } = pair(credentials);

    await clock.advance(5000);

    for (const { logger } of [one, two]) {
      const errors = logger.lines.filter(({ level }) => level === 'error');

      t.equal(errors.length, 1);
      t.match(errors[0].fields.reason, reason);
    }

    t.notOk(one.mesh.reaches(2));
  });
}

test("a stranger's bytes close only the stranger's socket", async (t) => {
  const { clock, network, one, linked } = pair();
  const socket = network.attach('stranger:1').connect('one:1');
  const closed = new Deferred();

  await linked();

  const link = one.mesh.linkTo(2);

  socket.start({ data() {}, drained() {}, closed: closed.resolve });
  socket.write([Buffer.from('PRI * HTTP/2.0\r\n\r\n')]);
  await clock.run(closed.promise, 100);
  t.equal(one.mesh.linkTo(2), link);
});
