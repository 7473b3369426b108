import { test } from 'tap';
import { outputOf } from '../e2e/outside-programs.js';
import { eventually } from '../e2e/process-cluster.js';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const exact = true;

test('topics in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t, {
    serveArguments: [
      '--advertise-public',
      'broker.example.com:7400',
      '--advertise-public-http',
      'https://broker.example.com:443',
    ],
  });
  const { admin, access } = rig.client;
  const names = async (prefix) => (await admin.listTopics({ prefix })).map(({ name }) => name);
  const rightsOf = async (topic, application) => {
    const { publish, subscribe, manage, publishTags, subscribeTags } = await access.explainGrants(topic, {
      application,
    });

    return { publish, subscribe, manage, publishTags, subscribeTags };
  };

  await access.createApplication({ name: 'shop' });
  await access.createApplication({ name: 'billing' });
  await access.createRole({ name: 'writers' });
  await access.createUser({ name: 'wanda', password: PASSWORD, roles: ['writers'] });

  await rig.test(
    t,
    'a topic is created with every setting, and errors come at their fields',
    async (t, visit) => {
      const { page } = visit;
      const fill = (label, text) => page.getByLabel(label, { exact }).fill(text);
      const submit = () => page.getByRole('button', { name: 'Create topic' }).click();

      await page.goto('/topics');
      await page.getByText('No topics yet').waitFor();
      await admin.createTopic({ name: 'events', replicas: 1 });
      await page.getByRole('link', { name: 'Create topic' }).click();
      await fill('Name', 'my orders');
      await fill('Retention time', 'soon');
      await submit();
      t.match(await visit.errorAt('Name'), /is not a topic name/);
      t.match(await visit.errorAt('Retention time'), /is not a duration/);
      t.equal(await page.locator(':focus').getAttribute('name'), 'name');

      await fill('Name', 'orders');
      await fill('Retention time', '36h');
      await page.getByLabel('Logging', { exact }).check();
      [400, 404, 409].forEach((status) => visit.expectRefusal('CreateTopic', status));

      for (const [label, wrong, error, right] of [
        ['Name', 'events', /already exists/, 'orders'],
        ['Replicas', '4', /need as many nodes/, '2'],
        ['Largest message', '9MiB', /from 1KiB to 8MiB/, '2MiB'],
        ['Application', 'nobody', /"nobody"/, 'shop'],
        ['Log topic', 'orders', /would/, 'events'],
      ] as const) {
        await fill(label, wrong);
        await submit();
        t.match(await visit.errorAt(label), error);
        await fill(label, right);
      }

      await fill('Description', '<b>Every</b> order');
      await fill('Partitions', '2');
      await fill('Size limit', '10GB');
      await fill('Segment size', '8MiB');
      await page.getByLabel('Synchronous replication').check();
      await page.getByLabel('Synchronous flush').uncheck();
      await page.getByLabel('Permission').selectOption('Publish');
      await page.getByLabel('Publish tags').pressSequentially('eu,wrong\nus\n');
      await page.getByRole('button', { name: 'Remove wrong' }).click();
      await fill('Sensitive fields', 'card');
      await submit();
      await page.getByText('<b>Every</b> order').waitFor();

      t.has(await admin.describeTopic('orders'), {
        partitionCount: 2,
        replicas: 2,
        retentionMs: 36 * 3_600_000,
        retentionBytes: 1e10,
        segmentBytes: 8 * 2 ** 20,
        maxMessageBytes: 2 * 2 ** 20,
        syncReplication: true,
        syncFlush: false,
        logging: true,
        logTopic: 'events',
        sensitiveFields: ['card'],
        application: 'shop',
        permission: 'publish',
        publishTags: ['eu', 'us'],
      });
      t.match(await page.getByRole('table', { name: 'Partitions' }).innerText(), /\n1\s+Node \d\s+\d, \d\s/);
    },
  );

  await rig.test(t, 'an edit changes only what was edited', async (t, visit) => {
    const { page } = visit;

    await page.goto('/topics/orders');
    await page.getByRole('link', { name: 'Edit' }).click();
    await page.getByLabel('Partitions').fill('1');
    visit.expectRefusal('UpdateTopic', 400);
    await page.keyboard.press('Enter');
    t.match(await visit.errorAt('Partitions'), /can only get more/);

    await admin.alterTopic({ name: 'orders', description: 'Changed meanwhile' });
    await page.getByLabel('Partitions').fill('3');
    await page.getByLabel('Replicas').fill('3');
    await page.getByLabel('Retention time').fill('forever');
    await page.getByLabel('Size limit').fill('');
    await page.getByLabel('Permission').selectOption('Publish and subscribe');
    await page.getByRole('button', { name: 'Save' }).click();
    await page.getByText('Saved orders.').waitFor();
    t.has(await admin.describeTopic('orders'), {
      description: 'Changed meanwhile',
      partitionCount: 3,
      replicas: 3,
      retentionMs: null,
      retentionBytes: null,
      permission: 'both',
      publishTags: ['eu', 'us'],
      logTopic: 'events',
    });
    await eventually(
      async () =>
        (await admin.describeTopic('orders')).partitions.every(({ replicas }) => replicas.length === 3),
      30_000,
    );
  });

  await rig.test(
    t,
    'a subtopic is added from the tree, and the tree survives back and reload',
    async (t, { page }) => {
      const paid = page.getByRole('link', { name: 'orders.paid', exact });

      await page.goto('/topics');
      await page.getByRole('link', { name: 'Add a subtopic to orders' }).click();
      await page.locator('[name="name"]:focus').waitFor();
      await page.keyboard.type('paid\n');
      await page.getByRole('heading', { name: 'orders.paid', exact }).waitFor();
      await page.reload();
      await page.getByRole('table', { name: 'Partitions' }).waitFor();
      t.has(await admin.describeTopic('orders.paid'), {
        application: 'shop',
        publishTags: ['eu', 'us'],
        inheritedSensitiveFields: [{ topic: 'orders', names: ['card'] }],
      });

      await page.goto('/topics');
      await paid.waitFor();
      await page.getByRole('button', { name: 'Subtopics of orders' }).click();
      await paid.waitFor({ state: 'detached' });
      await page.getByRole('link', { name: 'Subscribe to orders', exact }).click();
      t.match(page.url(), /\/subscriptions\/new\?topic=orders$/);
      await page.goBack();
      await page.getByRole('button', { name: 'Subtopics of orders', expanded: false }).waitFor();
    },
  );

  await rig.test(
    t,
    'the grid shows inherited grants, and a box keeps manage and tags',
    async (t, { page }) => {
      const box = (right) => page.getByLabel(`The application billing may ${right}`);
      const row = page.getByRole('row', { name: /billing/ });
      const above = { publish: false, subscribe: true, manage: true, publishTags: [], subscribeTags: ['eu'] };

      await access.setGrant({ topic: 'orders', application: 'billing', ...above });
      await page.goto('/topics/orders.paid/permissions');
      await row.getByText('Inherited from orders').waitFor();
      t.strictSame([await box('publish').isChecked(), await box('subscribe').isChecked()], [false, true]);
      t.ok(await page.getByLabel('The role admin may publish').isDisabled());

      await box('publish').press('Space');
      await row.getByText('Set here').waitFor();
      t.strictSame(await rightsOf('orders.paid', 'billing'), { ...above, publish: true });
      t.strictSame(await rightsOf('orders', 'billing'), above);

      await box('subscribe').click();
      await page.getByRole('button', { name: 'Take it' }).click();
      await page.getByRole('dialog').waitFor({ state: 'detached' });
      t.has(await rightsOf('orders.paid', 'billing'), { publish: true, subscribe: false, manage: true });
      t.notOk(await box('subscribe').isChecked());

      await row.getByRole('button', { name: 'Edit' }).click();
      await page.getByRole('dialog').getByLabel('Manage').uncheck();
      await page.getByLabel('Publish tags').fill('invoice');
      await page.getByRole('button', { name: 'Save' }).click();
      await page.getByText('Saved the grant').waitFor();
      t.has(await rightsOf('orders.paid', 'billing'), { manage: false, publishTags: ['invoice'] });

      await row.getByRole('button', { name: 'Remove' }).click();
      await page.getByRole('button', { name: 'Remove', exact }).click();
      await row.getByText('Inherited from orders').waitFor();
      t.strictSame(await rightsOf('orders.paid', 'billing'), above);
    },
  );

  await rig.test(
    t,
    'a revoke names the grants below that outlast it, and a new subtopic gets no right back',
    async (t, { page }) => {
      const { field, fill, click, see } = controlsOf(page);
      const nothing = { publish: false, subscribe: false, manage: false, publishTags: [], subscribeTags: [] };

      await admin.createTopic({
        name: 'stock',
        replicas: 1,
        application: 'shop',
        permission: 'publish',
        sensitiveFields: ['cost'],
      });
      await admin.createTopic({ name: 'stock.eu', replicas: 1, application: 'shop' });
      await page.goto('/topics/stock/permissions');
      t.match(await page.getByRole('row', { name: /shop/ }).innerText(), /stock\.eu\s+Publish\s+Subscribe/);
      await field('The application shop may publish').click();
      await see('shop may no longer publish to stock. Its own grants still allow that on stock.eu.');

      await page.goto('/new-topic');
      await fill('Name', 'stock.us.west');
      await eventually(async () => (await field('Application').inputValue()) === 'shop');
      t.strictSame(
        [await field('Application').inputValue(), await field('Permission').inputValue()],
        ['shop', 'none'],
      );
      await click('Create topic');
      await see('Created stock.us.west.');
      t.has(await admin.describeTopic('stock.us.west'), {
        application: 'shop',
        inheritedSensitiveFields: [{ topic: 'stock', names: ['cost'] }],
      });
      await see('Inherited from stock');
      t.strictSame(await rightsOf('stock.us.west', 'shop'), nothing);

      await page.goto('/topics/stock.us.west/edit');
      await fill('Application', 'billing');
      await click('Save');
      await see('Saved stock.us.west.');
      t.strictSame(await rightsOf('stock.us.west', 'billing'), nothing, 'nor does a new owner get one');

      await page.goto('/topics/stock/edit');
      await fill('Exempt subtopics', 'stock.us');
      await click('Save');
      await see('Saved stock.');
      t.strictSame((await admin.describeTopic('stock.us.west')).inheritedSensitiveFields, []);
    },
  );

  await rig.test(t, 'the endpoints are listed, and the copied snippet publishes', async (t, visit) => {
    const { page } = visit;

    await admin.createTopic({ name: 'hello', replicas: 1 });
    await page.goto('/topics/hello/endpoints');
    await page.getByRole('button', { name: 'Copy the snippet to publish' }).click();
    await page.getByRole('button', { name: 'Copied' }).waitFor();
    t.match(
      await page.getByRole('table', { name: 'Internal endpoints' }).innerText(),
      rig.cluster.address(3),
    );
    t.match(
      await page.getByRole('table', { name: 'Public endpoints' }).innerText(),
      /HTTPS\s+https:\/\/broker.example.com/,
    );

    await outputOf('bash', ['-c', await visit.clipboard()], {
      variables: { TOWPATH_TOKEN: `admin:${PASSWORD}` },
    });
    t.equal((await admin.describeTopic('hello')).partitions[0].endOffset, 1);

    await page.getByRole('button', { name: 'Public', exact }).click();
    await page.getByRole('button', { name: 'CLI' }).click();
    await page.reload();
    await page.getByText(/towpath consume hello .\s+--server broker.example.com:7400/).waitFor();
  });

  await rig.test(
    t,
    'a user is offered only what the grants allow, and nothing is refused',
    async (t, { page }) => {
      await access.setGrant({ topic: 'orders', role: 'writers', publish: true });
      await page.goto('/');
      await page
        .getByRole('table', { name: 'Your topics' })
        .getByRole('link', { name: 'orders', exact })
        .click();
      await page.getByRole('link', { name: 'Permissions' }).click();
      await page.getByText('Allowed by the grant on "orders" to role "writers".').waitFor();
      t.strictSame(await page.locator('.page-head .button').allInnerTexts(), ['Publish', 'Add subtopic']);
      t.strictSame(await page.getByRole('navigation', { name: 'Main' }).getByRole('link').allInnerTexts(), [
        'Overview',
        'Topics',
        'Subscriptions',
        'Kafka groups',
      ]);

      await page.getByRole('link', { name: 'Add subtopic' }).click();
      t.ok(await page.getByLabel('Application').isDisabled());
      await page.getByLabel('Name', { exact }).fill('orders.drafts');
      await page.keyboard.press('Enter');
      await page.getByText('Created orders.drafts.').waitFor();
      t.has(await admin.describeTopic('orders.drafts'), { application: 'shop' });

      await page.goto('/topics/orders/messages');
      await page.getByText('Reading messages takes a subscribe grant.').waitFor();
    },
    { user: 'wanda' },
  );

  await rig.test(t, 'a delete warns, lists its blockers, and holds the focus', async (t, visit) => {
    const { page } = visit;
    const dialog = page.getByRole('dialog');
    const opener = page.getByRole('button', { name: 'Delete orders', exact });

    await admin.createSubscription({ topic: 'orders.paid', name: 'receipts' });
    await page.goto('/topics');
    await opener.press('Enter');
    await dialog.getByText('This is final.').waitFor();
    t.equal(await dialog.getByRole('listitem').innerText(), 'receipts on orders.paid');

    for (let presses = 0; presses < 9; presses += 1) {
      await page.keyboard.press('Tab');
      t.equal(await dialog.locator(':focus').count(), 1);
    }

    await page.keyboard.press('Escape');
    await opener.and(page.locator(':focus')).press('Enter');
    await dialog.getByRole('listitem').waitFor();
    await dialog.getByRole('button', { name: 'Delete for good' }).click();
    t.match(await visit.errorAt('Type the name to confirm'), /Type orders/);
    t.match(await visit.errorAt('Delete in spite of the subscriptions'), /first/);
    t.equal((await names('orders')).length, 3);

    await dialog.getByLabel('in spite of').check();
    await dialog.getByLabel('Delete the 2 topics below it too').check();
    await dialog.getByLabel('Type the name').fill('orders');
    await page.keyboard.press('Enter');
    await opener.waitFor({ state: 'detached' });
    t.strictSame(await names('orders'), []);
    t.strictSame(await admin.listSubscriptions(), []);

    await page.getByRole('link', { name: 'hello', exact }).click();
    await page.getByRole('button', { name: 'Delete', exact }).click();
    await dialog.getByLabel('Type the name').fill('hello');
    await page.keyboard.press('Enter');
    await page.getByRole('heading', { name: 'Topics' }).waitFor();
    t.strictSame(await names('hello'), []);

    visit.expectRefusal('GetTopic', 404);
    await page.goBack();
    await page.getByText('Not found').waitFor();
  });

  await rig.test(t, 'a large level is searched by prefix, and paged', async (t, { page }) => {
    const link = (number) => page.getByRole('link', { name: `sensors.s${number}`, exact });

    await Promise.all(
      Array.from({ length: 52 }, (_, place) =>
        admin.createTopic({ name: `sensors.s${place + 10}`, replicas: 1 }),
      ),
    );
    await page.goto('/topics');
    await page.getByRole('button', { name: 'Subtopics of sensors', expanded: false }).click();
    await page.getByRole('link', { name: 'See all 52 below sensors' }).click();
    await page.getByRole('link', { name: 'Next' }).click();
    await link(61).waitFor();
    await page.getByRole('link', { name: 'Previous' }).click();
    await link(10).waitFor();
    await page.goBack();
    await page.reload();
    await link(61).waitFor();
    t.equal(await page.getByRole('searchbox').inputValue(), 'sensors.');

    await page.getByRole('searchbox').fill('sensors/s2');
    await link(20).waitFor();
    t.equal(await page.locator('tbody tr').count(), 10);
    await page.getByRole('searchbox').fill('zebra');
    await page.getByText('No topic has this prefix').waitFor();
  });
});
