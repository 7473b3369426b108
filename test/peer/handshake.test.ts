// The proof of the cluster secret, on the fake network. The test plays the strangers by hand.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { HelloSchema } from '../../src/gen/towpath/internal/v1/handshake_pb.js';
import { FramedSocket, FrameType } from '../../src/peer/frames.js';
import { Mesh } from '../../src/peer/mesh.js';
import { makeChallenge, Transcript } from '../../src/peer/secret-proof.js';
import { FakeClock } from '../sim/fake-clock.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { FakeNetwork } from '../sim/fake-network.js';
import { FakeRandom } from '../sim/fake-random.js';

const SECRET = 'the lock keeper is asleep';
const GUARD = { clusterSecret: SECRET };
const CLAIM = { from: 2, to: 1, linkId: 'link', bulk: false };
const ADDRESSES = new Map([
  [1, 'node-1:1'],
  [2, 'node-2:1'],
]);

class Scene {
  clock = new FakeClock();
  network = new FakeNetwork(this.clock);
  random = new FakeRandom('stranger');
  stranger = this.network.attach('stranger:1');

  /** `written` has what the node sent on each of its sockets. */
  node(nodeId, guard) {
    const attached = this.network.attach(ADDRESSES.get(nodeId));
    const written = [];
    const tapped = (socket) => {
      const chunks = [];
      const write = socket.write.bind(socket);

      written.push(chunks);

      return Object.assign(socket, { write: (more) => (chunks.push(...more), write(more)) });
    };
    const network = {
      accept: (callback) => attached.accept((socket) => callback(tapped(socket))),
      connect: (address) => tapped(attached.connect(address)),
    };
    const logger = new FakeLogger();
    const env = { clock: this.clock, random: new FakeRandom(nodeId), network, logger };
    const mesh = new Mesh(env, () => ({ nodeId, founders: [1, 2], clusterId: 'canal' }), guard);
    const frames = [];
    const refusals = () =>
      logger.lines.filter(({ level }) => level === 'error').map(({ fields }) => fields.reason);

    mesh.listen({ frame: (_, type) => frames.push(type), disconnected() {} });
    mesh.setAddresses(ADDRESSES);
    mesh.start();

    return { mesh, written, frames, refusals };
  }

  /** A socket that the test speaks on. */
  wrap(socket) {
    const end = { heard: [], isClosed: false, socket };
    const framed = new FramedSocket(socket, {
      frame: (type, body) => end.heard.push({ type, body }),
      closed: () => (end.isClosed = true),
    });

    return Object.assign(end, {
      send: (type, body) => framed.send(type, [body]),
      next: async () => {
        await this.clock.until(() => end.heard.length > 0, 1000);

        return end.heard.shift();
      },
    });
  }

  call(nodeId) {
    return this.wrap(this.stranger.connect(ADDRESSES.get(nodeId)));
  }

  /** Takes node 1's address, and returns the first socket that node 2 opens to it. */
  async poseAsFirst() {
    const ends = [];

    this.network.attach(ADDRESSES.get(1)).accept((socket) => ends.push(this.wrap(socket)));
    await this.clock.until(() => ends.length > 0);

    return ends[0];
  }
}

function helloOf(fields) {
  return toBinary(HelloSchema, create(HelloSchema, { protocolVersion: 1, founders: [1, 2], ...fields }));
}

function refusalIn({ type, body }) {
  return type === FrameType.hello ? fromBinary(HelloSchema, body).refusal : `a frame of type ${type}`;
}

test('nodes with one secret link, and it is never on the wire', async (t) => {
  const scene = new Scene();
  const [one, two] = [scene.node(1, GUARD), scene.node(2, GUARD)];

  await scene.clock.until(() => one.mesh.reaches(2) && two.mesh.reaches(1));
  two.mesh.linkTo(1).sendBulk(1, FrameType.raft, [Buffer.alloc(100_000)]);
  await scene.clock.advance(10_000);

  const wire = Buffer.concat([...one.written, ...two.written].flat());

  t.strictSame(one.frames, [FrameType.raft]);
  t.equal(two.written.length, 2, 'the first two sockets last');

  for (const encoding of ['utf8', 'hex', 'base64'] as const) {
    t.notOk(wire.includes(Buffer.from(SECRET).toString(encoding)));
  }
});

for (const [what, first, second, reason] of [
  ['the secret', GUARD, { clusterSecret: `${SECRET}?` }, /cluster secrets differ/],
  ['the answerer having a secret', GUARD, {}, /the other has none/],
  ['the dialler having a secret', {}, GUARD, /the other has none/],
  ['access control', { ...GUARD, hasAccessControl: true }, GUARD, /node 1 has access control on and node 2/],
  [
    'access control, with no secret',
    {},
    { hasAccessControl: true },
    /node 2 has access control on and node 1/,
  ],
] as const) {
  test(`nodes that differ in ${what} refuse each other, and each says why, once`, async (t) => {
    const scene = new Scene();
    const nodes = [scene.node(1, first), scene.node(2, second)];

    await scene.clock.advance(5000);

    for (const { mesh, refusals } of nodes) {
      t.equal(refusals().length, 1);
      t.match(refusals()[0], reason);
      t.notOk(mesh.reaches(1) && mesh.reaches(2));
    }
  });
}

const NEW_SECRET = 'the lock keeper is awake';

/** Each lists a node's settings before the first round and after each. */
const CHANGES = {
  'a rotation of the secret': [
    GUARD,
    { ...GUARD, acceptedClusterSecret: NEW_SECRET },
    { clusterSecret: NEW_SECRET, acceptedClusterSecret: SECRET },
    { clusterSecret: NEW_SECRET },
  ],
  'a first secret': [
    {},
    ...['optional', 'required'].map((secret) => ({ ...GUARD, phaseIn: { secret } })),
    GUARD,
  ],
  'access control': [
    {},
    ...['optional', 'required'].map((phase) => ({
      hasAccessControl: true,
      phaseIn: { 'access-control': phase },
    })),
    { hasAccessControl: true },
  ],
};

async function meet(first, second) {
  const scene = new Scene();
  const nodes = [scene.node(1, first), scene.node(2, second)];

  await scene.clock.advance(100);

  const isLinkedAtOnce = nodes[0].mesh.reaches(2);

  await scene.clock.advance(5000);

  return {
    isLinkedAtOnce,
    isLinked: nodes[0].mesh.reaches(2),
    refusals: nodes.map((node) => node.refusals()),
  };
}

for (const [what, rounds] of Object.entries(CHANGES)) {
  test(`during ${what}, nodes that are at most a round apart link at once and log nothing`, async (t) => {
    for (const [place, first] of rounds.entries()) {
      for (const second of rounds.slice(Math.max(place - 1, 0), place + 2)) {
        t.strictSame(await meet(first, second), { isLinkedAtOnce: true, isLinked: true, refusals: [[], []] });
      }
    }
  });
}

for (const [what, earlier, later, reason] of [
  ['a rotation of the secret', 0, 3, /secrets differ.*--accept-cluster-secret-file/],
  ['a first secret', 0, 2, /the other has none.*--phase-in/],
  ['a first secret', 1, 3, /has the cluster secret on and node \d has it optional.*secret=required/],
  ['access control', 0, 2, /has access control required and node \d has it off.*access-control=optional/],
  ['access control', 1, 3, /has access control on and node \d has it optional/],
] as const) {
  test(`during ${what}, a node after round ${later} has no link to one after round ${earlier}`, async (t) => {
    const pair = [CHANGES[what][earlier], CHANGES[what][later]];

    for (const [first, second] of [pair, pair.toReversed()]) {
      const { isLinked, refusals } = await meet(first, second);

      t.notOk(isLinked);
      refusals.forEach((reasons) => t.match(reasons.join(), reason));
    }
  });
}

test('a dialler that requires the secret never calls without, whatever it is told', async (t) => {
  const scene = new Scene();
  const openings = [];

  scene.network.attach(ADDRESSES.get(1)).accept(async (socket) => {
    const end = scene.wrap(socket);

    end.send(FrameType.hello, helloOf({ refusal: 'no', lacks: 'secret', phases: { secret: 'optional' } }));
    openings.push(end.heard);
  });
  scene.node(2, { ...GUARD, phaseIn: { secret: 'required' } });
  await scene.clock.advance(5000);

  t.ok(openings.length > 2, 'it has called again');
  t.strictSame(new Set(openings.flat().map(({ type }) => type)), new Set([FrameType.challenge]));
});

test('a recording of a good handshake makes no link', async (t) => {
  const scene = new Scene();
  const [one, two] = [scene.node(1, GUARD), scene.node(2, GUARD)];

  await scene.clock.until(() => two.mesh.reaches(1));
  two.mesh.close();
  await scene.clock.until(() => !one.mesh.reaches(2));
  two.written.forEach((chunks) => scene.call(1).socket.write(chunks));
  await scene.clock.advance(100);

  t.notOk(one.mesh.reaches(2));
  t.match(one.refusals(), [/secrets differ/]);
});

test("a dialler's own challenge and proof do not pass for the answerer's", async (t) => {
  const scene = new Scene();
  const posing = scene.poseAsFirst();
  const two = scene.node(2, GUARD);
  const end = await posing;

  end.send(FrameType.challenge, (await end.next()).body);
  end.send(FrameType.proof, (await end.next()).body);
  await scene.clock.advance(100);

  t.strictSame([end.isClosed, end.heard], [true, []], 'and it says no hello');
  t.match(two.refusals(), [/secrets differ/]);
});

test('a node whose call is led back to itself does not answer for the node it wanted', async (t) => {
  const scene = new Scene();
  const posing = scene.poseAsFirst();

  scene.node(2, GUARD);

  const [from, to] = [await posing, scene.call(2)];

  to.send(FrameType.challenge, (await from.next()).body);
  from.send(FrameType.challenge, (await to.next()).body);
  to.send(FrameType.proof, (await from.next()).body);

  t.match(refusalIn(await to.next()), /looked for node 1 at the address of node 2/);
});

test('a proof holds only for the lane and link that it was made for', async (t) => {
  const scene = new Scene();

  scene.node(1, GUARD);

  for (const change of [{}, { bulk: true }, { linkId: 'other' }]) {
    const end = scene.call(1);
    const dialler = makeChallenge(scene.random, CLAIM);

    end.send(FrameType.challenge, dialler);

    const transcript = new Transcript(SECRET, end.socket, { dialler, answerer: (await end.next()).body });

    end.send(FrameType.proof, transcript.proofBy('dialler'));
    t.ok(transcript.isProofBy('answerer', (await end.next()).body));
    end.send(FrameType.hello, helloOf({ ...CLAIM, ...change }));
    await scene.clock.advance(100);
    t.equal(end.isClosed, Object.keys(change).length > 0);
  }
});

test('a stranger learns a nonce and that it is refused, and has one guess', async (t) => {
  const scene = new Scene();
  const one = scene.node(1, GUARD);
  const end = scene.call(1);

  end.send(FrameType.challenge, makeChallenge(scene.random, { ...CLAIM, to: 9 }));
  t.equal((await end.next()).body.length, 2 + 32);
  end.send(FrameType.proof, Buffer.alloc(3));

  const answer = fromBinary(HelloSchema, (await end.next()).body);

  t.strictSame(answer, create(HelloSchema, { refusal: one.refusals()[0] }));
  t.notMatch(answer.refusal, /\d|canal/);
  end.send(FrameType.proof, Buffer.alloc(32));
  await scene.clock.advance(3000);
  t.strictSame([end.isClosed, end.heard], [true, []]);
});

test('nothing but the proof is taken before the proof', async (t) => {
  const scene = new Scene();
  const one = scene.node(1, GUARD);

  for (const type of Object.values(FrameType).filter((other) => other !== FrameType.proof)) {
    const end = scene.call(1);

    end.send(FrameType.challenge, makeChallenge(scene.random, CLAIM));
    end.send(type, helloOf(CLAIM));
    await scene.clock.advance(100);
    t.ok(end.isClosed, `type ${type}`);
  }

  t.strictSame(one.frames, []);
});
