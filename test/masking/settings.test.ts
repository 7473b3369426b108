// Which names a topic may list, and what a change of its list reports.

import { test } from 'tap';
import { checkNewFields } from '../../src/metadata/topics/decide-subtree.js';
import { brokerWith } from '../cli/broker.js';
import { SimCluster } from '../sim/sim-cluster.js';

test('a name that is really a list, or could match nothing, is refused', (t) =>
  SimCluster.run({ nodes: 1 }, async (_, { admin }) => {
    const refusal = { message: /is not a field's name/ };

    await admin.createTopic({ name: 'a', sensitiveFields: ['$.a[*].b', '*pass*', 'p:card', '密码', '@id'] });

    for (const name of [
      'card cvv',
      'card;cvv',
      'card|cvv',
      'card，cvv',
      '"card"',
      'card=',
      '/a/b',
      '*',
      '$.',
    ]) {
      await t.rejects(admin.createTopic({ name: 'b', sensitiveFields: [name] }), refusal, name);
      await t.rejects(admin.alterTopic({ name: 'a', sensitiveFields: [name] }), refusal, name);
    }
  }));

test('a name that is stored already may stay when others are added', async (t) => {
  const stored = { sensitiveFields: ['card cvv', 'a.b'], exemptSubtopics: [] };
  const view = { state: { featureLevel: 1, listOn: () => stored } };

  t.doesNotThrow(() => checkNewFields(view, 'cards', ['card cvv', 'a.b', 'pin']));
});

test('a path or a wildcard waits until every node is upgraded', (t) =>
  SimCluster.run({ supportedLevel: 1 }, async (cluster, { admin }) => {
    const alter = (name) => admin.alterTopic({ name: 'cards', sensitiveFields: [name] });

    await admin.createTopic({ name: 'cards', sensitiveFields: ['card'] });

    for (const name of ['user.card', '$.card', '*card*']) {
      await t.rejects(alter(name), { reason: 'UPGRADE_PENDING' }, name);
    }

    for (const id of cluster.ids) {
      await cluster.install(id);
    }

    await cluster.until(() => alter('user.card').then(Boolean, () => false));
  }));

test('topic alter says which fields it stopped masking', async (t) => {
  const sensitiveFields = ['cardNumber', 'cvv', 'user.password', 'pin'];
  const { towpath } = await brokerWith(t, { name: 'cards', sensitiveFields });
  const said = async (flags) => (await towpath(`topic alter cards ${flags}`)).stderr;

  t.match(
    await said('--sensitive-field card_number --sensitive-field *pass*'),
    /stopped masking "cvv", "pin",/,
  );
  t.notMatch(await said('--retention 7d'), /masking/);
});
