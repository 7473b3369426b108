// Walks the descriptors of every public service. Each call, over each transport, to the node that holds the topic and
// to one that must forward, refuses a caller without credentials and one without its grant. A call that is not in the
// table below, or has no rule, fails this test.

import { readdirSync } from 'node:fs';
import { test } from 'tap';
import { OPERATIONS } from '../../src/broker/rpc/operations.js';
import { guardedCluster } from './guarded.js';
import { granteeOf } from './scenes.js';
import { overGrpc, overHttp, overPlainPost } from './transports.js';

const GENERATED = new URL('../../src/gen/towpath/v1/', import.meta.url);
const files = await Promise.all(
  readdirSync(GENERATED)
    .filter((name) => name.endsWith('.js'))
    .map((name) => import(new URL(name, GENERATED).href)),
);
const descriptors = files
  .flatMap((file) => Object.values(file).filter((value) => value.kind === 'service'))
  .flatMap(({ methods }) => methods);

const topic = 'orders';
const records = [{ value: Buffer.from('v') }];
const group = { topic, name: 'group' };
const member = { topic, subscription: 'group' };
const grantee = granteeOf('nobody');

/**
 * Who may make each call, and a request for it. All the other callers must be refused. `anyone` with credentials
 * may make the rest, which show only what is the caller's.
 */
const CALLS = {
  publish: ['publisher', { topic, records }],
  produce: ['publisher', { batches: [{ topic, batch: { records } }] }],
  read: ['subscriber', { topic, stopAtEnd: true }],
  fetch: ['subscriber', { topic }],
  subscribe: ['subscriber', { kind: { case: 'join', value: { topic, subscription: 'group' } } }],
  locate: ['publisher subscriber manager', { topic }],
  getTopic: ['publisher subscriber manager', { name: topic }],
  getMetricHistory: ['publisher subscriber manager', { topic }],
  listMessages: ['subscriber', { topic }],
  createTopic: ['publisher manager', { name: 'orders.eu', settings: { partitions: 0 } }],
  updateTopic: ['manager', { name: topic, settings: { description: 'Orders' } }],
  deleteTopic: ['manager', { name: topic }],
  compactTopic: ['manager', { name: topic }],
  listScheduled: ['subscriber', { topic }],
  cancelScheduled: ['publisher manager', { topic }],
  pull: ['subscriber', member],
  ack: ['subscriber', member],
  nack: ['subscriber', member],
  initTransactions: ['publisher outsider', {}],
  commitTransaction: ['anyone', {}],
  traceMessage: ['subscriber manager', { topic, by: { case: 'key', value: Buffer.from('k') } }],
  createSubscription: ['subscriber', group],
  getSubscription: ['subscriber manager', group],
  listAttempts: ['subscriber manager', group],
  listDeadLetters: ['subscriber', group],
  updateSubscription: ['manager', group],
  renewSubscription: ['manager', group],
  seekSubscription: ['manager', group],
  retrySubscription: ['manager', group],
  rotateSubscriptionSecret: ['manager', group],
  testSubscription: ['manager', group],
  redriveDeadLetters: ['manager', group],
  purgeDeadLetters: ['manager', group],
  deleteSubscription: ['manager', { topic, name: 'doomed' }],
  seekGroup: ['subscriber', { name: 'readers', topic, to: { at: { case: 'offsetOrStart', value: 0n } } }],
  getGroup: ['subscriber', { name: 'readers' }],
  deleteGroup: ['subscriber', { name: 'readers' }],
  setGrant: ['manager', { grant: { topic, grantee } }],
  removeGrant: ['manager', { topic, grantee }],
  explainGrants: ['manager', { topic, subject: { case: 'application', value: 'default' } }],
  getApplication: ['manager outsider', { name: 'default' }],
  listApplications: ['manager outsider', {}],
  getRole: ['manager outsider', { name: 'admin' }],
  listRoles: ['manager outsider', {}],
  getCluster: ['', {}],
  acceptLoss: ['', { topic }],
  rebalanceCluster: ['', {}],
  drainNode: ['', { id: 1, cancel: true }],
  removeNode: ['', { id: 9 }],
  createApplication: ['', { name: 'default' }],
  rotateApplicationSecret: ['', { name: 'default' }],
  deleteApplication: ['', { name: 'default' }],
  createUser: ['', { name: 'admin' }],
  getUser: ['', { name: 'admin' }],
  listUsers: ['', {}],
  updateUser: ['', { name: 'admin' }],
  deleteUser: ['', { name: 'admin' }],
  setQuota: ['', { name: 'nobody' }],
  listQuotas: ['anyone', {}],
  removeQuota: ['', { name: 'nobody' }],
  createRole: ['', { name: 'admin' }],
  deleteRole: ['', { name: 'admin' }],
  listAuditEntries: ['', {}],
  exportCatalog: ['', {}],
  exportCursors: ['', {}],
  pauseCommits: ['', { ends: true }],
  exportBounds: ['', {}],
  exportRecords: ['', {}],
  beginRestore: ['', {}],
  importRecords: ['', {}],
  importCursors: ['', {}],
  finishRestore: ['', {}],
  beginImport: ['manager', { name: topic }],
  importBatches: ['manager', { topic }],
  importPositions: ['manager', { topic }],
  finishImport: ['manager', { name: topic }],
  listBranches: ['anyone', {}],
  listTopics: ['anyone', {}],
  listSubscriptions: ['anyone', {}],
  listGroups: ['anyone', {}],
  listGrants: ['anyone', {}],
  getCaller: ['anyone', {}],
  signIn: ['anyone', {}],
  signOut: ['anyone', {}],
};

const GRANTS = {
  publisher: [topic, { publish: true }],
  subscriber: [topic, { subscribe: true }],
  manager: [topic, { manage: true }],
  outsider: ['stock', { publish: true, subscribe: true, manage: true }],
  nobody: ['stock', {}],
};

const verdictOf = (reason) =>
  reason === 'UNAUTHENTICATED' || reason === 'PERMISSION_DENIED'
    ? reason
    : /^[A-Z_]+$/.test(reason) && reason !== 'INTERNAL'
      ? 'let in'
      : reason;

test('every call has a rule, and a case here', async (t) => {
  const names = new Set(descriptors.map(({ localName }) => localName));

  t.strictSame(new Set(Object.keys(OPERATIONS)), names);
  t.strictSame(new Set(Object.keys(CALLS)), names);
});

test('every call refuses all but those with its grant, on every transport, direct or forwarded', async (t) => {
  const { cluster, admin, adminToken } = await guardedCluster(t, { nodes: 2 });
  const tokens = { absent: undefined, forged: 'tpk_0:tps_0', admin: adminToken };

  const seekGroup = descriptors.find(({ localName }) => localName === 'seekGroup');

  await admin('createTopic', { name: topic, settings: { replicas: 1 } });
  await admin('createSubscription', group);
  await admin('createSubscription', { topic, name: 'doomed' });

  for (const [name, [on, rights]] of Object.entries(GRANTS)) {
    tokens[name] = (await admin('createApplication', { name })).token;
    await admin('setGrant', { grant: { topic: on, grantee: granteeOf(name), rights } });
  }

  async function check(label, allowed, attempt) {
    const [found, wanted] = [{}, {}];

    for (const [name, token] of Object.entries(tokens)) {
      const isAllowed = allowed === 'anyone' || name === 'admin' || allowed.split(' ').includes(name);

      wanted[name] =
        name === 'absent' || name === 'forged'
          ? 'UNAUTHENTICATED'
          : isAllowed
            ? 'let in'
            : 'PERMISSION_DENIED';
      found[name] = verdictOf(await attempt(token));
    }

    t.strictSame(found, wanted, label);
  }

  t.equal(
    (await admin('getTopic', { name: topic })).partitions[0].replicas.length,
    1,
    'one node of the two must forward',
  );

  for (const node of cluster.ids) {
    for (const method of descriptors) {
      const [allowed, request] = CALLS[method.localName];

      // Once it is gone, a subscriber is told so, as for any name that it may have meant as its own.
      const renewed = async (attempt) => {
        if (method.localName === 'deleteSubscription') {
          await admin('createSubscription', { ...request, ifNotExists: true });
        }

        // A Kafka group is its first user's.
        if (['getGroup', 'deleteGroup'].includes(method.localName)) {
          await overGrpc(cluster.address(node), seekGroup, CALLS.seekGroup[1], tokens.subscriber);
        }

        return attempt();
      };

      await check(`${method.name} by gRPC at node ${node}`, allowed, (token) =>
        renewed(() => overGrpc(cluster.address(node), method, request, token)),
      );

      for (const encoding of method.methodKind === 'bidi_streaming' ? [] : ['json', 'proto']) {
        await check(`${method.name} by HTTP as ${encoding} at node ${node}`, allowed, (token) =>
          renewed(() => overHttp(cluster.httpAddress(node), method, request, token, encoding)),
        );
      }
    }

    await check(`a plain POST at node ${node}`, 'publisher', (token) =>
      overPlainPost(cluster.httpAddress(node), topic, token),
    );
  }

  for (const method of descriptors.filter(({ methodKind }) => methodKind === 'bidi_streaming')) {
    t.equal(
      await overHttp(cluster.httpAddress(1), method, CALLS[method.localName][1], adminToken, 'json'),
      'INVALID_ARGUMENT',
      `HTTP has no ${method.name}`,
    );
  }

  const nobody = await cluster.connect([1], { token: tokens.nobody });

  t.strictSame([await nobody.admin.listTopics(), await nobody.admin.listSubscriptions()], [[], []]);
});
