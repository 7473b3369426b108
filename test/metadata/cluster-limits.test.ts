// The counts that hold for a whole cluster, which would take minutes to reach on real nodes.

import { test } from 'tap';
import { foundCluster } from './found-cluster.js';

test('a cluster takes 10,000 partitions', async (t) => {
  const { change } = foundCluster();

  for (let topic = 0; topic < 10; topic += 1) {
    change('createTopic', { name: `t${topic}`, settings: { partitions: 1000 } });
  }

  t.throws(() => change('createTopic', { name: 'more' }), {
    reason: 'LIMIT_REACHED',
    message: /at most 10000/,
  });
});

for (const [nodes, room] of [
  [1, 10_000],
  [3, 30_000],
  [11, 100_000],
]) {
  test(`a cluster of ${nodes} has room for ${room} members and assigned partitions`, async (t) => {
    const { state, change } = foundCluster(nodes);
    const join = (subscriptionId, id) =>
      change('changeMembers', { subscriptionId, member: { id }, joins: true });

    change('createTopic', { name: 'wide', settings: { partitions: 999 } });

    for (let group = 0; group < room / 1000; group += 1) {
      const subscriptionId = state.nextSubscriptionId;

      change('subscription', { request: { case: 'create', value: { topic: 'wide', name: `s${group}` } } });
      join(subscriptionId, 'first');
    }

    t.throws(() => join(1, 'second'), {
      reason: 'LIMIT_REACHED',
      message: new RegExp(`at most ${room} members`),
    });
    t.doesNotThrow(
      () =>
        change('changeMembers', {
          subscriptionId: 1,
          member: { id: 'back' },
          joins: true,
          leavingIds: ['first'],
        }),
      'a member that comes back takes its own place',
    );
  });
}
