// Three real nodes of the old release are upgraded one at a time, while a program on that release's SDK keeps them busy.

import { t as file, test } from 'tap';
import { BIN } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { needsOldRelease, OLD_BIN } from './old-release.js';
import { Operator } from './operator.js';
import { checkReplay, checkShop } from './shop-checks.js';

/** Calls that need feature level 2. Add one for each feature that does. */
const NEW_CALLS = {
  'a sensitive field with a wildcard': ({ admin }) =>
    admin.createTopic({ name: 'logins', sensitiveFields: ['*password*'] }),
  'a sensitive field with a path': ({ admin }) =>
    admin.alterTopic({ name: 'made.old', sensitiveFields: ['pin', 'user.card'] }),
  'an exempt subtopic': ({ admin }) =>
    admin.createTopic({ name: 'cards', sensitiveFields: ['pin'], exemptSubtopics: ['cards.test'] }),
  'a compacted topic': ({ admin }) => admin.createTopic({ name: 'prices', cleanup: 'compact' }),
  'a quota': ({ access }) => access.setQuota({ name: 'default', connections: 5000 }),
  "a Kafka group's offsets": ({ admin }) => admin.seekGroup('audit', { topic: 'made.old', to: 'start' }),
};

const REFUSAL = /Run the newer release|upgrade node 3/;
const READINGS = 20;

/** A first run builds the old release too, and other tests run beside this one. */
const TIMEOUT_MS = 900_000;

/** Retention moves this topic's start, so that a wiped node needs a checkpoint, which holds a subscription's place. */
async function outliveRetention({ client }): Promise<void> {
  const { admin } = client;
  const producer = client.producer();

  await admin.createTopic({ name: 'readings', replicas: 3, segmentBytes: 1024, retentionBytes: 8192 });
  await admin.createSubscription({ topic: 'readings', name: 'gauge' });

  for (let count = 1; count <= READINGS; count += 1) {
    await producer.send('readings', { value: 'r'.repeat(1000) });
    await (count === 2 && client.subscribe('readings', 'gauge').run({ stopAtEnd: true, eachMessage() {} }));
  }

  await eventually(async () => (await admin.describeTopic('readings')).partitions[0].startOffset > 5);
}

async function checkRefill(
  t,
  operator: Operator,
  id: number,
  bin: string,
  beforeWipe = async () => {},
): Promise<void> {
  const log = operator.watchLog(id);
  const written = [...operator.shop.acknowledged.values()];

  await operator.restart(t, id, bin, () => beforeWipe().then(() => operator.wipe(id)));

  const client = await operator.cluster.connect([id]);
  const held = new Set();

  for await (const message of client.read('orders', { local: true, stopAtEnd: true })) {
    held.add(message.id);
  }

  t.strictSame(written.filter((one) => !held.has(one)).slice(0, 5), [], 'it has every order again');
  t.match(log(), /Installing the leader's/, 'it was sent a checkpoint');
  await client.close();
}

/** The node runs the new release again afterwards, and so is refilled at level 2 too. */
function checkRefusal(t, operator: Operator): Promise<void> {
  const { cluster } = operator;
  const log = operator.watchLog(3);

  return checkRefill(t, operator, 3, BIN, async () => {
    cluster.spawn(3, OLD_BIN);
    t.equal(await cluster.whenEnded(3), 1, 'it does not open the data directory');
    await eventually(() => log().includes('Run the newer release'));

    await operator.wipe(3);
    cluster.spawn(3, OLD_BIN);
    await eventually(() => /the cluster is at feature level 2.*upgrade node 3/.test(log()));
    await cluster.stop(3);
  });
}

/** Makes a topic and a subscription, and alters those of all earlier steps, whichever release made them. */
async function administer({ client: { admin } }, name: string): Promise<void> {
  await admin.createTopic({ name: `made.${name}`, sensitiveFields: ['pin'] });
  await admin.createSubscription({ topic: `made.${name}`, name });

  for (const made of await admin.listSubscriptions({ topic: 'made' })) {
    await admin.alterTopic({ name: made.topic, description: name });
    await admin.alterSubscription({
      topic: made.topic,
      name: made.name,
      ackDeadlineMs: made.ackDeadlineMs + 1,
    });
  }
}

file.setTimeout(TIMEOUT_MS);

test(
  'a cluster is upgraded one node at a time, under load',
  { ...needsOldRelease(), timeout: TIMEOUT_MS },
  async (root) => {
    const operator = await Operator.begin(root);
    const { cluster, shop } = operator;
    const levelsOn = async (id: number) => {
      const client = await cluster.connect([id]);
      const { featureLevel, nodes } = await client.admin.describeCluster();

      await client.close();

      return { cluster: featureLevel, nodes: nodes.map((node) => node.featureLevel) };
    };

    // Each step builds on the last, so the first that fails ends the test.
    async function step(name: string, act: (t) => Promise<void>, expected?: RegExp): Promise<void> {
      if (root.passing()) {
        await root.test(name, async (t) => {
          await act(t);
          t.strictSame(
            operator.takeComplaints().filter((line) => !expected?.test(line)),
            [],
            'no node has logged an error',
          );
        });
      }
    }

    await step('the old release takes the load', async () => {
      await shop.client.admin.createTopic({ name: 'made' });
      await Promise.all([outliveRetention(shop), administer(shop, 'old'), shop.whenFurther()]);
    });

    await step('node 1 is upgraded', async (t) => {
      await operator.restart(t, 1, BIN);
      t.strictSame(await levelsOn(1), { cluster: 1, nodes: [2, 1, 1] });
    });

    await step('a wiped new node refills from old leaders', (t) => checkRefill(t, operator, 1, BIN));
    await step('node 2 is upgraded', (t) => operator.restart(t, 2, BIN));

    await step('a wiped old node refills from new leaders', async (t) => {
      await checkRefill(t, operator, 3, OLD_BIN);
      shop.overloadOnce();
      await administer(shop, 'mixed');
      await operator.whenEachLeads();
    });

    await step('a call that needs level 2 names the node that is behind', async (t) => {
      for (const id of [1, 2]) {
        const client = await cluster.connect([id]);

        for (const [name, call] of Object.entries(NEW_CALLS)) {
          await t.rejects(
            call(client),
            { reason: 'UPGRADE_PENDING', message: /node 3 runs an older release/ },
            name,
          );
        }

        t.strictSame(await levelsOn(id), { cluster: 1, nodes: [2, 2, 1] });
        await client.close();
      }

      const client = await cluster.connect([3]);

      await t.rejects(
        client.producer().transaction(() => {}),
        { reason: 'UPGRADE_PENDING' },
        'a transaction, through the older release',
      );
      await client.close();
    });

    await step('at level 1, upgraded nodes can go back', async (t) => {
      await operator.restart(t, 1, OLD_BIN);
      await operator.restart(t, 2, OLD_BIN);
      await administer(shop, 'back');
    });

    await step('the level rises once all are upgraded, and the calls succeed', async (t) => {
      for (const id of cluster.ids) {
        await operator.restart(t, id, BIN);
      }

      for (const id of cluster.ids) {
        await eventually(async () => (await levelsOn(id)).cluster === 2);
      }

      const client = await cluster.connect();

      for (const [name, call] of Object.entries(NEW_CALLS)) {
        await t.resolves(call(client), name);
      }

      await administer(shop, 'new');
      shop.overloadOnce();
      await shop.whenFurther();
    });

    await step('at level 2, the old release is refused', (t) => checkRefusal(t, operator), REFUSAL);

    await step('nothing was lost, repeated or reordered', async (t) => {
      await shop.close();
      await shop.whenCaughtUp();
      await checkShop(t, shop);
      await checkReplay(t, shop);

      const { admin } = shop.client;
      const [{ cursor, missed }] = (await admin.describeSubscription('readings', 'gauge')).partitions;

      t.equal(cursor - missed, 2, 'the place in the checkpoint is kept');
      t.match(
        await admin.describeSubscription('orders', 'partner'),
        { pushTimeoutMs: 5000 },
        'so is a timeout',
      );
    });
  },
);
