// Sensitive fields pass down in a restored cluster, whichever release took the backup.

import { test } from 'tap';
import { inCluster } from './rig.js';

async function storedAfterRestore(folder, topics) {
  return inCluster({ nodes: 1 }, async (s) => {
    const producer = (await s.cluster.connect()).producer();

    await s.restore(folder);

    for (const topic of topics) {
      await producer.send(topic, { value: 'card=4111' });
    }

    return Promise.all(topics.map((topic) => s.cluster.valuesOn(1, topic)));
  });
}

test('a subtopic in a backup from level 1 inherits', async (t) => {
  const folder = await inCluster({ nodes: 1, supportedLevel: 1, laterMs: 0 }, async (s) => {
    await s.admin.createTopic({ name: 'cards', sensitiveFields: ['card'] });
    await s.admin.createTopic({ name: 'cards.eu' });
    await s.admin.alterTopic({ name: 'cards.eu', sensitiveFields: [] });

    return s.backUp();
  });

  t.strictSame(await storedAfterRestore(folder, ['cards.eu']), [['card=***']]);
});

test("a backup keeps exemptions, and a deleted topic's fields", async (t) => {
  const folder = await inCluster({ nodes: 1, laterMs: 0 }, async (s) => {
    await s.admin.createTopic({ name: 'cards', sensitiveFields: ['card'], exemptSubtopics: ['cards.test'] });
    await s.admin.createTopic({ name: 'cards.eu' });
    await s.admin.createTopic({ name: 'cards.test' });
    await s.admin.deleteTopic('cards');

    return s.backUp();
  });

  t.strictSame(await storedAfterRestore(folder, ['cards.eu', 'cards.test']), [['card=***'], ['card=4111']]);
});
