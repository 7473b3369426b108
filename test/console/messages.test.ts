import { readFile } from 'node:fs/promises';
import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { controlsOf } from './controls.js';
import { BROWSER, PASSWORD, Rig } from './rig.js';

const exact = true;
const SCRIPT = '<script>alert(1)</script><img src="x" onerror="alert(2)"/>';

test('messages in the console', BROWSER, async (t) => {
  const rig = await Rig.start(t);
  const { client } = rig;
  const producer = client.producer();
  const numbered = (first, count) =>
    Array.from({ length: count }, (_, place) => first + place).map((number) => ({
      key: `k${number % 40}`,
      value: `value ${number}`,
      tags: [number % 30 === 0 ? 'rare' : 'common'],
    }));

  /** Waits until the list's offsets begin and end so. */
  const listed = (page, first, last) =>
    eventually(async () => {
      const offsets = (await page.locator('tbody td:nth-child(3)').allInnerTexts()).map(Number);

      return offsets[0] === first && offsets.at(-1) === last && offsets;
    }, 30_000);

  await client.admin.createTopic({ name: 'orders', partitions: 2, logging: true });
  await client.admin.createTopic({ name: 'ticks' });
  await client.admin.createTopic({ name: 'odd' });
  await producer.sendBatch('ticks', numbered(0, 70));

  await rig.test(t, 'a test message is published, and traced to its delivery', async (t, visit) => {
    const { page } = visit;
    const dialog = page.getByRole('dialog');

    await client.admin.createSubscription({ topic: 'orders', name: 'billing' });
    await page.goto('/topics/orders/messages');
    await page.getByText('No messages').waitFor();
    await page.getByRole('button', { name: 'Publish' }).click();
    await dialog.getByLabel('Value').fill('{"état": "payé"}');
    await dialog.getByLabel('Key', { exact }).fill('o-17');
    await dialog.getByLabel('Tags').fill('eu');
    await dialog.getByLabel('Delivery type').selectOption('Pull');
    await dialog.getByLabel('Partition').selectOption('1');
    await dialog.getByLabel('Headers').fill('nonsense');
    await dialog.getByRole('button', { name: 'Publish' }).click();
    t.match(await visit.errorAt('Headers'), /Write name=value/);
    await dialog.getByLabel('Headers').fill('a=1=2\na=3');
    await dialog.getByRole('button', { name: 'Publish' }).click();
    await page.getByText('Published to partition 1, at offset 0.').waitFor();

    const received = [];

    await client
      .subscribe('orders', 'billing')
      .run({ stopAtEnd: true, eachMessage: (message) => received.push(message) });

    const [{ id, key, value, tags, headers, onlyFor }] = received;

    t.strictSame([String(key), String(value), tags, onlyFor], ['o-17', '{"état": "payé"}', ['eu'], 'pull']);
    t.strictSame(headers.map(String), ['a,1=2', 'a,3']);

    await page.getByRole('link', { name: `Trace ${id}` }).click();
    await page
      .getByRole('listitem')
      .filter({ hasText: /Published\s*By admin/ })
      .waitFor();
    await page
      .getByRole('listitem')
      .filter({ hasText: /Delivered\s*billing/ })
      .waitFor();

    await page.getByLabel('Find by').selectOption('Key');
    await page.getByLabel('Key', { exact }).fill('o-18');
    await page.keyboard.press('Enter');
    await page.getByText('No such message').waitFor();
    await page.getByLabel('Key', { exact }).fill('o-17');
    await page.keyboard.press('Enter');
    await page.getByRole('link', { name: 'See the message' }).click();
    await page.getByRole('button', { name: `Message ${id}` }).waitFor();
  });

  await rig.test(
    t,
    'messages come newest first, and by offset, time, key and tag',
    async (t, { page }) => {
      const focused = page.locator(':focus');
      const search = async (label, text) => {
        await page.getByLabel(label, { exact }).fill(text);
        await page.getByRole('button', { name: 'Search' }).click();
      };

      await page.goto('/topics/ticks/messages');
      await listed(page, 69, 20);
      await page.getByRole('link', { name: 'Next' }).press('Enter');
      await listed(page, 19, 0);
      t.strictSame(await focused.allInnerTexts(), ['Next']);

      await page.getByLabel('Key', { exact }).fill('k5');
      await page.keyboard.press('Enter');
      t.strictSame(await listed(page, 45, 5), [45, 5]);
      t.equal(await focused.getAttribute('name'), 'key');
      await page.getByRole('button', { name: 'Clear' }).focus();
      await controlsOf(page).pressEnterAgain();
      await listed(page, 69, 20);
      t.strictSame(await focused.allInnerTexts(), ['Search']);
      t.equal(await page.getByLabel('Key', { exact }).inputValue(), '');
      await search('Tag', 'rare');
      t.strictSame(await listed(page, 60, 0), [60, 30, 0]);

      await page.getByLabel('Back from').selectOption('An offset');
      await search('Offset', '59');
      await page.reload();
      t.strictSame(await listed(page, 30, 0), [30, 0]);

      await page.getByLabel('Back from').selectOption('A time');
      await search('Time', '2001-02-03T04:05:06');
      await page.getByText('No message matches').waitFor();
      t.equal(new URL(page.url()).searchParams.get('time'), '2001-02-02T19:05:06.999Z');
      await search('Time', '2101-02-03T04:05:06');
      await listed(page, 60, 0);

      await page.goto('/topics/ticks/messages?time=2001-02-03T04:05:06Z');
      await page.getByText(/^The list goes back from that time/).waitFor();
    },
    { timezoneId: 'Asia/Tokyo' },
  );

  await rig.test(t, 'the live tail stays bounded, and holds while a message is open', async (t, visit) => {
    const { page } = visit;

    await page.goto('/topics/ticks/messages');
    await page.getByRole('button', { name: 'Live tail' }).click();
    await listed(page, 69, 20);

    // A burst makes the tail skip to the newest page, which at first it cannot get.
    visit.expectError(/ERR_CONNECTION_RESET.*ListMessages$/);
    await page.route('**/ListMessages', (route) => route.abort('connectionreset'));
    await producer.sendBatch('ticks', numbered(70, 5000));
    await page.getByText('Interrupted', { exact }).waitFor();
    await page.unroute('**/ListMessages');
    await page.getByText('Live', { exact }).waitFor();
    t.equal((await listed(page, 5069, 5020)).length, 50);

    await page.getByRole('button', { name: /-5069$/ }).click();
    await producer.sendBatch('ticks', numbered(5070, 100));
    await page.getByText('Held while open').waitFor();
    t.equal(await page.getByRole('group', { name: 'Value', exact }).innerText(), 'value 5069');
    await page.getByRole('button', { name: /-5069$/ }).click();
    await listed(page, 5169, 5120);
    await page.getByRole('button', { name: 'Stop' }).click();
    await page.getByRole('button', { name: 'Refresh' }).waitFor();
  });

  await rig.test(
    t,
    'the live tail shows what the node streams, by its filter, until its topic goes',
    async (t, visit) => {
      const { page } = visit;
      const values = page.locator('tbody td:nth-child(5)');
      const wanted = { key: 'k', tags: ['eu'] };
      let listingCount = 0;

      await client.admin.createTopic({ name: 'streamed', partitions: 2 });
      await producer.send('streamed', { ...wanted, value: 'before' }, { partition: 1 });
      page.on(
        'requestfinished',
        (request) => (listingCount += Number(request.url().endsWith('/ListMessages'))),
      );
      await page.goto('/topics/streamed/messages?live=1&key=k&tag=eu&partition=1');
      await eventually(() => listingCount === 2);
      await producer.send('streamed', { ...wanted, value: 'other partition' }, { partition: 0 });
      await producer.sendBatch(
        'streamed',
        [
          { ...wanted, value: 'other key', key: 'j' },
          { ...wanted, value: 'other tag', tags: ['us'] },
          { ...wanted, value: 'é first' },
          { ...wanted, value: 'second', headers: [['trace', 'a header']] },
        ],
        { partition: 1 },
      );
      await values.getByText('second').waitFor();
      t.strictSame(await values.allInnerTexts(), ['second', 'é first', 'before']);
      t.equal(listingCount, 2, 'they came by the stream');

      await page
        .getByRole('button', { name: /^Message / })
        .first()
        .click();
      await page.getByText('a header').waitFor();
      visit.expectRefusal('(ListMessages|GetTopic)', 404);
      await client.admin.deleteTopic('streamed');
      await page.getByRole('heading', { name: 'Not found' }).waitFor();
    },
  );

  await rig.test(
    t,
    'a value is shown as JSON, XML, text or hex, and never as markup',
    async (t, { page }) => {
      const large = `${'x'.repeat(20_000)} the end`;
      const shown = page.getByRole('group', { name: 'Value', exact });
      const open = async (offset) => {
        await page.getByRole('button', { name: new RegExp(`-0-${offset}$`) }).click();
        await page.getByText(`Partition 0, offset ${offset}`).waitFor();

        return shown.innerText();
      };
      const as = async (name) => {
        await page.getByRole('button', { name, exact }).click();
        await page.getByRole('button', { name, exact, pressed: true }).waitFor();

        return shown.innerText();
      };

      await producer.sendBatch('odd', [
        { key: SCRIPT, value: SCRIPT, tags: [SCRIPT], headers: [[SCRIPT, SCRIPT]] },
        { value: '{"id":12345678901234567890,  "price":1.10}' },
        { value: '<a><b>two  spaces</b></a>' },
        { value: 'invoice\u202efdp.exe\u0007' },
        { value: Buffer.from([0xff, 0, 0x41]) },
        { value: large, tags: ['large'] },
      ]);
      await page.goto('/topics/odd/messages');

      await open(0);
      t.equal(await as('Text'), SCRIPT);
      t.equal(await page.locator('main :is(script, img)').count(), 0);
      t.equal(await open(1), '{\n  "id": 12345678901234567890,\n  "price": 1.10\n}');
      t.equal(await as('Text'), '{"id":12345678901234567890,  "price":1.10}');
      t.match(await as('Hex'), /^00000000 {2}7b 22 69 64/);
      t.equal(await open(2), '<a>\n  <b>two  spaces</b>\n</a>');
      t.equal(await open(3), 'invoiceU+202Efdp.exeU+0007');
      t.match(await open(4), /ff 00 41 +\.\.A/);

      const [download] = await Promise.all([
        page.waitForEvent('download'),
        page.getByRole('button', { name: 'Download' }).click(),
      ]);

      t.strictSame([...(await readFile(await download.path()))], [0xff, 0, 0x41]);
      t.equal(await open(5), large);
    },
  );

  await client.access.createRole({ name: 'narrow' });
  await client.access.createUser({ name: 'nora', password: PASSWORD, roles: ['narrow'] });
  await client.access.setGrant({ topic: 'odd', role: 'narrow', subscribe: true, subscribeTags: ['large'] });

  await rig.test(
    t,
    'a grant with tags shows only those messages, and no trace',
    async (t, { page }) => {
      await page.goto('/topics/odd/messages');
      t.strictSame(await listed(page, 5, 5), [5]);
      await page.getByRole('button', { name: /^Message / }).click();
      await page.getByText(/the end$/).waitFor();
      t.equal(await page.getByRole('link', { name: /trace/i }).count(), 0);
    },
    { user: 'nora' },
  );

  await rig.test(
    t,
    "a topic's charts are drawn over the span that is chosen",
    async (t, { page, origin }) => {
      await page.goto('/topics/ticks/charts');
      await page.getByRole('figure', { name: 'Messages a second' }).locator('canvas').waitFor();
      t.equal(await page.locator('figure canvas').count(), 6);

      const [request] = await Promise.all([
        page.waitForRequest((sent) => sent.postData()?.includes('86400000')),
        page.getByRole('button', { name: '24 h' }).click(),
      ]);

      t.has(request.postDataJSON(), { topic: 'ticks' });
      t.match(page.url(), /span=24h$/);

      // All 5,170 messages are in the last step, of 240 seconds, once the nodes have taken their next figures.
      const chart = page.getByRole('figure', { name: 'Messages a second' });

      await eventually(async () => {
        const response = await page.request.post(request.url(), {
          headers: { origin },
          data: request.postDataJSON(),
        });

        return (await response.json()).points.at(-1).messagesInPerSecond * 240 > 5169;
      }, 30_000);
      await page.reload();
      t.equal(await chart.locator('.legend').first().textContent(), 'In 21.5');

      await chart.press('ArrowLeft');
      await chart.getByText('In 0', { exact }).waitFor();
      await chart.press('ArrowRight');
      await chart.getByText('In 21.5', { exact }).waitFor();
    },
  );
});
