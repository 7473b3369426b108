// Links over real TCP and TLS on loopback.

import { once } from 'node:events';
import { connect as connectPlain } from 'node:net';
import { connect, createServer } from 'node:tls';
import { test } from 'tap';
import { parseAddress } from '../../src/base/address.js';
import { systemClock, systemRandom } from '../../src/base/system.js';
import { TcpNetwork } from '../../src/host/tcp-network.js';
import { FrameType } from '../../src/peer/frames.js';
import { Mesh } from '../../src/peer/mesh.js';
import { eventually } from '../e2e/process-cluster.js';
import { makeCertificate } from '../../bench/certificate.js';
import { FakeLogger } from '../sim/fake-logger.js';

const GUARD = { clusterSecret: 'the lock keeper is asleep' };
const AUTHORITY = makeCertificate('authority');

function issued(options = {}) {
  const { cert, key } = makeCertificate('node', { issuer: AUTHORITY, ...options });

  return { cert, key, ca: AUTHORITY.cert };
}

async function startNode(t, nodeId, material, firstAddress?) {
  const phase = material?.phase;
  const network = new TcpNetwork(material && { current: material, onChange() {} }, phase === 'optional');
  const address = `127.0.0.1:${await network.listen('127.0.0.1:0')}`;
  const logger = new FakeLogger();
  const env = { clock: systemClock, random: systemRandom, network, logger };
  const mesh = new Mesh(env, () => ({ nodeId, founders: [1, 2], clusterId: '' }), {
    ...GUARD,
    phaseIn: phase && { tls: phase },
  });
  const frames = [];
  const refusals = () =>
    logger.lines.filter(({ level }) => level === 'error').map(({ fields }) => fields.reason);
  const refusal = () => eventually(() => refusals()[0], 10_000);

  mesh.listen({ frame: (_, __, body) => frames.push(body.length), disconnected() {} });
  mesh.setAddresses(new Map([[1, firstAddress ?? address]]).set(2, address));
  mesh.start();
  t.teardown(() => [mesh, network].forEach((part) => part.close()));

  return { mesh, address, frames, refusal, refusals };
}

async function pair(t, first, second) {
  const one = await startNode(t, 1, first);

  return [one, await startNode(t, 2, second, one.address)];
}

for (const [what, first, second] of [
  ['no TLS', undefined, undefined],
  ['self-signed certificates', makeCertificate('one'), makeCertificate('two', { host: 'elsewhere.test' })],
  ['certificates from their authority', issued(), issued()],
] as const) {
  test(`nodes with a secret and ${what} link`, async (t) => {
    const [one, two] = await pair(t, first, second);

    (await eventually(() => two.mesh.linkTo(1))).sendBulk(1, FrameType.raft, [Buffer.alloc(3_000_000)]);
    t.equal(await eventually(() => one.frames[0]), 3_000_000);
  });
}

for (const [what, first, second, reason] of [
  ['only the answerer has TLS', issued(), undefined, /one node has TLS on and the other has not/],
  ['only the dialler has TLS', undefined, issued(), /one node has TLS on and the other has not/],
  [
    "the dialler's certificate is foreign",
    issued(),
    makeCertificate('two'),
    /calling node is not trusted.*SELF/,
  ],
] as const) {
  test(`both nodes say so when ${what}`, async (t) => {
    const [one, two] = await pair(t, first, second);

    t.match([await one.refusal(), await two.refusal()], [reason, reason]);
    t.notOk(one.mesh.reaches(2));
  });
}

for (const [what, first, reason] of [
  ['foreign', makeCertificate('one'), /answering node is not trusted.*SELF_SIGNED/],
  ['for another host', issued({ host: 'elsewhere.test' }), /answering node is not trusted.*ALTNAME/],
  ['expired', issued({ until: '20200102000000Z' }), /answering node is not trusted.*EXPIRED/],
] as const) {
  test(`a dialler refuses a certificate that is ${what}`, async (t) => {
    const [, two] = await pair(t, first, issued());

    t.match(await two.refusal(), reason);
  });
}

const OPTIONAL = { ...issued(), phase: 'optional' };
const REQUIRED = { ...issued(), phase: 'required' };

for (const [what, earlier, later] of [
  ['off and optional', undefined, OPTIONAL],
  ['optional and required', OPTIONAL, REQUIRED],
  ['required and on', REQUIRED, issued()],
] as const) {
  test(`nodes with TLS ${what} link whichever dials, and log nothing`, async (t) => {
    for (const nodes of [await pair(t, earlier, later), await pair(t, later, earlier)]) {
      await eventually(() => nodes[1].mesh.reaches(1), 10_000);
      t.strictSame(
        nodes.flatMap((node) => node.refusals()),
        [],
      );
    }
  });
}

for (const [what, earlier, later, reason] of [
  ['off and required', undefined, REQUIRED, /TLS on and the other has not.*--phase-in/],
  ['optional and on', OPTIONAL, issued(), /has TLS on and node \d has it optional/],
] as const) {
  test(`nodes with TLS ${what} have no link whichever dials`, async (t) => {
    for (const [, two] of [await pair(t, earlier, later), await pair(t, later, earlier)]) {
      t.match(await two.refusal(), reason);
      t.notOk(two.mesh.reaches(1));
    }
  });
}

test('a relay that ends TLS and passes every byte on gets no link', async (t) => {
  const one = await startNode(t, 1, makeCertificate('one'));
  const relay = createServer(makeCertificate('relay'), (near) => {
    const far = connect({ ...parseAddress(one.address), rejectUnauthorized: false });

    near.on('error', () => far.destroy()).pipe(far);
    far.on('error', () => near.destroy()).pipe(near);
  });

  await once(relay.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void relay.close());

  const two = await startNode(t, 2, makeCertificate('two'), `127.0.0.1:${relay.address().port}`);

  t.match([await one.refusal(), await two.refusal()], [/proxy between the nodes/, /proxy between the nodes/]);
  t.notOk(one.mesh.reaches(2) || two.mesh.reaches(1));
});

test('a caller that stalls before or during TLS is dropped', async (t) => {
  const { address } = await startNode(t, 1, issued());
  const stalled = [[], [22], [22, 3, 1, 0, 200]].map((bytes) => {
    const socket = connectPlain(parseAddress(address)).on('error', () => {});

    socket.resume().write(Buffer.from(bytes));

    return new Promise((resolve) => socket.on('close', resolve));
  });

  await t.resolves(Promise.all(stalled));
});
