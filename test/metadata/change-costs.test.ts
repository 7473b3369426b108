// A change of the metadata costs what it touches, however much else the cluster holds. These tests count work.

import { deepStrictEqual, ok } from 'node:assert/strict';
import { test } from 'tap';
import { FeatureLevel } from '../../src/base/feature-level.js';
import { Scope } from '../../src/gen/towpath/v1/broker_pb.js';
import { Changes } from '../../src/metadata/changes.js';
import { MetadataState } from '../../src/metadata/state.js';
import { FakeRandom } from '../sim/fake-random.js';
import { story } from '../subscription/stories.js';
import { foundCluster } from './found-cluster.js';

function withHelpers(cluster) {
  const { state, change } = cluster;
  const inbox = state.openInbox();

  return {
    ...cluster,
    createTopic: (name, partitions = 3) => change('createTopic', { name, settings: { partitions } }),
    subscribe: (topic, name = 's', settings = {}) =>
      change('subscription', { request: { case: 'create', value: { topic, name, settings } } }),
    join: (id, subscriptionId = 1) =>
      change('changeMembers', { subscriptionId, joins: true, member: { id, node: 1 } }),

    /** What followers are told of the work. */
    notesOf(work) {
      const changes = (inbox.changes = new Changes());

      work();

      return {
        topics: [...changes.topics.values()].map(({ name }) => name),
        subscriptions: [...changes.subscriptions]
          .map((id) => String(state.subscriptionsById.get(id)?.topic))
          .sort(),
        members: [...changes.members].sort(),
      };
    },
  };
}

/** Counts the passes over a table. */
function countScans(table, counts) {
  for (const name of ['values', 'keys', 'entries', 'forEach', Symbol.iterator]) {
    table[name] = (...rest) => {
      counts.scans += 1;

      return Map.prototype[name].apply(table, rest);
    };
  }
}

test('a join is as large, and concerns as few, with 500 members as with 10', async (t) => {
  const { createTopic, subscribe, join, notesOf, change } = withHelpers(foundCluster());
  const idOf = (order) => `m${String(order).padStart(3, '0')}`;

  createTopic('orders');
  subscribe('orders');

  const commandBytes = Array.from({ length: 500 }, (_, order) => join(idOf(order)));

  t.equal(commandBytes[499], commandBytes[10]);
  t.strictSame(
    notesOf(() => join('last')),
    { topics: [], subscriptions: [], members: ['last'] },
  );
  t.strictSame(
    notesOf(() => change('changeMembers', { subscriptionId: 1, leavingIds: [idOf(1)] })).members,
    [idOf(1), idOf(3)],
    'a leave concerns the member and its heir',
  );
});

test('ordinary changes go through no table of all topics or subscriptions', async (t) => {
  const { state, createTopic, subscribe, join, change } = withHelpers(foundCluster());
  const counts = { scans: 0 };

  [state.topicsById, state.topicsByName, state.subscriptionsById, state.subscriptionsByKey].forEach((table) =>
    countScans(table, counts),
  );
  createTopic('orders');
  createTopic('orders.eu');
  subscribe('orders', 's', { scope: Scope.TREE });
  join('m');
  change('updateTopic', {
    name: 'orders',
    settings: { partitions: 4, sensitiveFields: { names: ['card'] } },
  });
  change('deleteTopic', { name: 'orders', recursive: true, force: true });

  t.equal(counts.scans, 0);
});

test('a topic or a grant concerns the subscriptions that may read from it or forward to it', async (t) => {
  const { createTopic, subscribe, notesOf, apply } = withHelpers(foundCluster());
  const grantOn = (topic) =>
    apply({ access: { putGrants: [{ topic, grantee: { kind: { case: 'role', value: 'admin' } } }] } });

  ['a', 'a.b', 'a.b.c', 'a.bc', 'z', 'other'].forEach((name) => createTopic(name));
  ['a', 'a.b.c', 'a.bc', 'other'].forEach((name) => subscribe(name));
  subscribe('z', 's', { toTopic: 'a.b' });

  t.strictSame(
    notesOf(() => createTopic('a.new')),
    { topics: ['a.new'], subscriptions: ['a'], members: [] },
  );
  t.strictSame(notesOf(() => grantOn('a.b')).subscriptions, ['a', 'a.b.c', 'z']);
  t.equal(notesOf(() => grantOn('/')).subscriptions.length, 5);
  t.equal(notesOf(() => apply({ access: { putRoles: ['auditor'] } })).subscriptions.length, 5);
});

test('edits of members end as whole subscriptions do, and the totals as if counted afresh', async (t) => {
  const clusters = [FeatureLevel.one, FeatureLevel.two].map((level) => withHelpers(foundCluster(1, level)));
  const random = new FakeRandom('members');
  const totalsOf = (state) => [
    state.partitionCount,
    state.subscriptions.memberAndAssignmentCount,
    state.storedBytes.total,
    state.tally.led(1),
  ];

  for (const { createTopic, subscribe } of clusters) {
    createTopic('orders', 5);
    subscribe('orders');
  }

  for (let step = 0; step < 300; step += 1) {
    const member = { id: `m${random.below(9)}`, node: 1, stalled: random.oneIn(5) };
    const leavingIds = Array.from({ length: random.below(3) }, () => `m${random.below(9)}`);
    const request = { subscriptionId: 1, member, joins: !random.oneIn(4), leavingIds };

    clusters.forEach(({ change }) => change('changeMembers', request));

    const [whole, edited] = clusters.map(({ state }) => state.subscriptionsById.get(1).stored);
    const shares = edited.members.flatMap(({ stalled }, position) =>
      stalled ? [] : edited.assignments.filter((assignment) => assignment.member === position).length,
    );

    deepStrictEqual(
      [edited.members, edited.assignments, edited.epoch],
      [whole.members, whole.assignments, whole.epoch],
    );
    ok(
      shares.length === 0 ||
        (shares.reduce((sum, share) => sum + share) === 5 && Math.max(...shares) - Math.min(...shares) <= 1),
    );
  }

  const { state } = clusters[1];
  const afresh = new MetadataState();

  afresh.replaceWith(state.whole());
  afresh.replaceWith(state.whole());

  t.strictSame(totalsOf(state), totalsOf(afresh));
});

story(
  'a join or a new topic leaves the other replicas, windows and members alone',
  { partitions: 2 },
  async (t, s) => {
    const { parts, subscriptions } = s.cluster.machine(1).process.node;
    const touched = [];
    const watch = (kind, target, method) => {
      const original = target[method].bind(target);

      target[method] = (...rest) => {
        touched.push(kind);

        return original(...rest);
      };
    };

    await s.subscribe();

    for (let count = 0; count < 4; count += 1) {
      await s.thinMember();
    }

    await s.cluster.until(() => subscriptions.members.areIdle);

    const windows = s.cluster.ids.flatMap(
      (id) => s.cluster.machine(id).process.node.subscriptions.windows.all,
    );

    t.equal(windows.length, 2);
    windows.forEach((ownership) => watch('window', ownership, 'follow'));
    parts.replicas.all().forEach(({ group }) => watch('replica', group, 'followWanted'));
    subscriptions.members.sessions.forEach((session) => watch('member', session, 'runFeeds'));

    await s.thinMember();
    await s.admin.createTopic({ name: 'unrelated' });

    t.strictSame(touched, []);

    await s.admin.alterTopic({ name: 'orders', partitions: 3 });
    await s.cluster.until(() => new Set(touched).size === 3);
  },
);
