// The gate by itself, as any protocol uses it: credentials in, a caller out, and rights checked by topic.

import { Authenticator } from '../../src/access/authenticator.js';
import { Permits } from '../../src/access/permits.js';
import { Caller, Gate } from '../../src/broker/gate.js';
import { ADMIN_PASSWORD, DENIED, PUBLISH, scene, UNKNOWN } from '../access/scenes.js';

const WAIT = { signal: new AbortController().signal };
const WRITE = { action: 'write', trustsFresh: true };
const NO_WAIT = {
  get signal(): AbortSignal {
    throw new Error('The gate waits');
  },
};

function gateOf({ cluster }) {
  const { env, foundations, parts } = cluster.machine(1).process.node;
  const { metadata } = foundations;
  const authenticator = new Authenticator(env, metadata.state.access, ADMIN_PASSWORD);

  return new Gate(
    metadata,
    new Permits(metadata.state, 'on'),
    authenticator,
    parts.audit,
    parts.core.gate.accounts,
  );
}

scene('on fresh metadata a write is let in at once, and is refused only after a quorum', async (t, s) => {
  const { token } = await s.app('shop', { orders: PUBLISH });
  const gate = gateOf(s);

  await gate.metadata.refresh(WAIT.signal);

  const caller = gate.admit({ token }, WRITE, NO_WAIT);
  const admin = { token: s.cluster.adminToken };

  t.type(caller, Caller);
  t.equal(caller.authorize('publish', 'orders.eu', NO_WAIT), undefined);
  await t.rejects(caller.authorize('subscribe', 'orders', WAIT), DENIED);
  await t.rejects(gate.admit({ token: `${token}x` }, WRITE, WAIT), UNKNOWN);
  await t.rejects(gate.admit({ token }, { ...WRITE, whyNot: () => 'No.' }, WAIT), DENIED);
  await t.resolves(gate.admit({ token }, { action: 'look' }, WAIT), 'all else asks a quorum');

  await t.resolves(gate.admit(admin, WRITE, WAIT), 'a password is proven once');
  t.type(gate.admit(admin, WRITE, NO_WAIT), Caller);
  await t.rejects(gate.admit({ token: 'admin:wrong' }, WRITE, WAIT), UNKNOWN);
});

scene('on metadata that is not fresh, a write asks a quorum', async (t, s) => {
  const { token } = await s.app('shop', { orders: PUBLISH });
  const gate = gateOf(s);

  await s.cluster.sleep(1000);

  const admitted = gate.admit({ token }, WRITE, WAIT);

  t.type(admitted, Promise);

  const caller = await admitted;

  await s.cluster.sleep(1000);
  await t.resolves(caller.authorize('publish', 'orders', WAIT));
});
