import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { test } from 'tap';
import { needs, outputOf } from '../e2e/outside-programs.js';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const KCAT = needs('kcat', 'command -v kcat');

const ODD_NAMES = ['.', '..', 'a/../b%2F%zz?c=d&e+f#g', ' two  spaces ', '<img src=x>', 'écluse 🚤\u202etxt'];

test("what Kafka's clients do, in the console", BROWSER, async (t) => {
  const rig = await Rig.start(t, { nodes: 1 });
  const { admin, access } = rig.client;
  const { token } = await access.createApplication({ name: 'shop' });
  const [username, password] = token.split(':');
  const kafka = new Kafka({
    brokers: [rig.cluster.address(1)],
    clientId: '<b>till</b>',
    sasl: { mechanism: 'plain', username, password },
    logLevel: logLevel.NOTHING,
  });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  const offsetsOf = async (name) =>
    (await admin.describeGroup(name)).partitions.map(({ committedOffset }) => committedOffset);

  await admin.createTopic({ name: 'orders', partitions: 2, application: 'shop' });
  await admin.createTopic({ name: 'refunds', application: 'shop' });
  await producer.connect();
  await producer.send({
    topic: 'orders',
    messages: [0, 0, 0, 1].map((partition) => ({ partition, value: 'x' })),
  });
  await producer.disconnect();

  await rig.test(
    t,
    'a group shows its lag, and is sought and deleted only without members',
    async (t, visit) => {
      const { page } = visit;
      const { choose, click, fill, follow, see, rows } = controlsOf(page);
      const cells = async (table) => {
        await rows(table).first().waitFor();

        return (await rows(table).allInnerTexts()).map((row) => row.trim().split(/\s*\t\s*/));
      };
      const consumer = kafka.consumer({ groupId: 'billing', maxWaitTimeInMs: 100 });
      const join = async () => {
        await consumer.connect();
        await consumer.subscribe({ topic: 'orders' });
        await consumer.run({ autoCommit: false, eachMessage: async () => {} });
      };

      t.teardown(() => consumer.disconnect());
      await page.goto('/');
      await page.getByRole('link', { name: 'Kafka groups' }).click();
      await see('No groups yet');

      await admin.seekGroup('billing', { topic: 'orders', to: 'start' });
      await join();
      await page.reload();
      t.strictSame(await cells('Groups'), [['billing', 'Stable', '1', '4', 'shop']]);

      await follow('billing');
      t.strictSame(await cells('Partitions'), [
        ['orders 0', '0', '3', '3'],
        ['orders 1', '0', '1', '1'],
      ]);
      t.match(await cells('Members'), [['<b>till</b>', '127.0.0.1']]);
      t.strictSame(await page.getByRole('button', { disabled: true }).allInnerTexts(), ['Seek', 'Delete']);

      await consumer.disconnect();
      await page.reload();
      await click('Seek');
      await choose('Move to', 'An offset');
      await fill('Offset', '2');
      await choose('Partition', '0');
      await click('Seek');
      await see('Its lag is now 2 messages.');
      t.strictSame(await offsetsOf('billing'), [2, 0]);

      await click('Delete');
      await join();
      visit.expectRefusal('DeleteGroup', 400);
      await click('Delete');
      await see('has members. Stop its consumers first.');
      await consumer.disconnect();
      await click('Delete');
      await see('No groups yet');
    },
  );

  await rig.test(t, 'a seek to an offset asks which of several topics is meant', async (t, visit) => {
    const { choose, click, fill, see } = controlsOf(visit.page);

    await admin.seekGroup('both', { topic: 'orders', to: 'start' });
    await admin.seekGroup('both', { topic: 'refunds', to: 'start' });
    await visit.page.goto('/groups/show?name=both');
    await click('Seek');
    await choose('Move to', 'An offset');
    await fill('Offset', '1');
    await click('Seek');
    t.match(await visit.errorAt('Topic'), /belongs to one topic/);
    await choose('Topic', 'orders');
    await click('Seek');
    await see('Moved the group.');
    t.strictSame(await offsetsOf('both'), [1, 1, 0]);
  });

  await rig.test(t, 'any name survives the URL, and stays text', async (t, { page }) => {
    await Promise.all(ODD_NAMES.map((name) => admin.seekGroup(name, { topic: 'orders', to: 'start' })));
    await page.goto('/groups');

    for (const name of ODD_NAMES) {
      await page.locator(`a[title="${name}"]`).click();
      await page.reload();
      await page.getByRole('table', { name: 'Partitions' }).waitFor();
      t.equal(await page.locator('h1').innerText(), name.replace('\u202e', 'U+202E').replace(/^ .*/, '"$&"'));
      await controlsOf(page).follow('Kafka groups');
    }
  });

  await t.test('with kcat', KCAT, (t) =>
    rig.test(t, 'the copied snippet publishes, and a null header is not an empty one', async (t, visit) => {
      const { page } = visit;
      const { click, see } = controlsOf(page);

      await page.goto('/topics/refunds/endpoints');
      await click('kcat');
      await see("Set APP_KEY and APP_SECRET to an application's key and secret first.");
      await click('Copy the snippet to publish');
      await page.getByRole('button', { name: 'Copied' }).waitFor();
      await outputOf('bash', ['-c', `${await visit.clipboard()} -H none -H blank=`], {
        variables: { APP_KEY: 'admin', APP_SECRET: PASSWORD },
      });

      await page.goto('/topics/refunds/messages');
      await click(/-0-0$/);
      t.match(await page.locator('.record').innerText(), /none: null\s+blank: empty/);
    }),
  );
});
