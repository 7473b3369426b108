// Pages of other origins in a real browser, against real nodes.

import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { connect as dial, createServer as createTcpServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'tap';
import { parseAddress } from '../../src/base/address.js';
import { connect } from '../../src/client/index.js';
import { startDaemon } from '../../src/server/daemon.js';
import { BROWSER, launchBrowser } from '../console/browser.js';
import { FakeLogger } from '../sim/fake-logger.js';
import { eventually, ProcessCluster } from './process-cluster.js';

const MANUAL = new URL('../../../docs/browsers.md', import.meta.url);
const PASSWORD = 'correct horse';

async function listening(t, server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void server.close());

  return `http://127.0.0.1:${server.address().port}`;
}

function startSite(t) {
  return listening(
    t,
    createServer((_, response) => response.setHeader('content-type', 'text/html').end('<title>Shop</title>')),
  );
}

/** Passes new connections to `target`. With `bytesLeft`, it cuts one after so many more bytes of answers. */
async function startBalancer(t, target) {
  const balancer = { target, bytesLeft: Infinity, cutCount: 0, url: '' };
  const server = createTcpServer((browser) => {
    const node = dial(parseAddress(balancer.target));

    browser.pipe(node);
    browser.on('error', () => {}).on('close', () => node.destroy());
    node.on('error', () => {}).on('close', () => browser.end());
    node.on('data', (chunk) => {
      browser.write(chunk.subarray(0, Math.min(chunk.length, balancer.bytesLeft)));
      balancer.bytesLeft -= chunk.length;

      if (balancer.bytesLeft < 0) {
        balancer.bytesLeft = Infinity;
        balancer.cutCount += 1;
        node.destroy();
      }
    });
  });

  balancer.url = await listening(t, server);

  return balancer;
}

test('web pages', BROWSER, async (t) => {
  const browser = await launchBrowser();

  t.teardown(() => browser.close());

  const [shop, other] = [await startSite(t), await startSite(t)];
  const visit = async (t, url) => {
    const page = await browser.newPage();

    t.teardown(() => page.close());
    await page.goto(url);

    return page;
  };
  const seenBy = (page, count) =>
    eventually(async () => {
      const seen = await page.evaluate('seen');

      return seen.length >= count && seen;
    }, 30_000);

  await t.test('EventSource follows a topic from an allowed origin, and from no other', async (t) => {
    const serveArguments = ['--cors-origin', 'https://a.test', `${shop.toUpperCase()}/`];
    const cluster = await ProcessCluster.start(t, { serveArguments });
    const client = await cluster.connect([3]);
    const producer = client.producer();
    const balancer = await startBalancer(t, cluster.httpAddress(1));
    const values = Array.from({ length: 90 }, (_, number) => number);
    const put = (first) =>
      Promise.all(
        values
          .slice(first, first + 30)
          .map((number) => producer.send('orders', { value: `${number}` }, { partition: number % 3 })),
      );
    const follow = (page, url) =>
      page.evaluate(`
        window.seen = [];
        window.events = new EventSource('${url}/v1/topics/orders/messages?from=end');
        events.onmessage = ({ data }) => seen.push(Number(JSON.parse(data).value));
        new Promise((resolve) => (events.onopen = events.onerror = () => resolve(events.readyState)));
      `);

    await client.admin.createTopic({ name: 'orders', partitions: 3 });

    const stranger = await visit(t, other);
    const direct = `http://${cluster.httpAddress(1)}`;

    t.equal(await follow(stranger, direct), 2, 'it is closed for another origin');
    await stranger.evaluate(
      `fetch('${direct}/v1/topics/orders/messages', { method: 'POST', mode: 'no-cors', body: '1' }).then(() => {})`,
    );
    t.strictSame(
      (await client.admin.describeTopic('orders')).partitions.map(({ endOffset }) => endOffset),
      [0, 0, 0],
    );

    const page = await visit(t, shop);

    t.equal(await follow(page, balancer.url), 1, 'it is open for the allowed one');

    // Before the first message is whole, so that only the id which came alone tells where the stream began.
    balancer.bytesLeft = 40;
    await put(0);
    await seenBy(page, 30);

    // Amid a batch, and on to another node.
    Object.assign(balancer, { bytesLeft: 3000, target: cluster.httpAddress(2) });
    await put(30);
    await seenBy(page, 60);

    balancer.target = cluster.httpAddress(3);
    t.equal(await cluster.stop(2, 'SIGTERM'), 0);
    await put(60);

    const byPartition = (numbers) => numbers.toSorted((left, right) => (left % 3) - (right % 3));

    t.strictSame(byPartition(await seenBy(page, 90)), byPartition(values));
    t.equal(balancer.cutCount, 2);
    t.strictSame(await stranger.evaluate('seen'), []);
  });

  await t.test(
    "a page has its token's rights, and none of a visitor who is signed in to the console",
    async (t) => {
      const dataDir = await mkdtemp(join(tmpdir(), 'towpath-pages-'));
      const node = await startDaemon({
        dataDir,
        nodeId: 1,
        listen: '127.0.0.1:0',
        httpListen: '127.0.0.1:0',
        peerListen: '127.0.0.1:0',
        adminPassword: PASSWORD,
        corsOrigin: [shop],
        logger: new FakeLogger(),
      });

      t.teardown(() => node.close().then(() => rm(dataDir, { recursive: true })));
      await node.joined;

      const client = await connect({ servers: [node.address], token: `admin:${PASSWORD}` });

      t.teardown(() => client.close());
      await client.admin.createTopic({ name: 'orders' });

      const { key, secret } = await client.access.createApplication({ name: 'shop' });

      await client.access.setGrant({ topic: 'orders', application: 'shop', publish: true, subscribe: true });

      const balancer = await startBalancer(t, node.httpAddress);
      const url = `${balancer.url}/v1/topics/orders/messages`;
      const page = await visit(t, balancer.url);
      const post = (options) =>
        page.evaluate(
          ([to, init]) =>
            fetch(to, { method: 'POST', ...init }).then(
              ({ status, headers }) => [status, headers.get('towpath-reason')],
              () => 'withheld',
            ),
          [url, options],
        );

      await page.getByLabel('User name').fill('admin');
      await page.getByLabel('Password').fill(PASSWORD);
      await page.getByRole('button', { name: 'Sign in' }).click();
      await page.locator('.frame').waitFor();
      t.strictSame(await post({ body: 'by the console' }), [200, null]);

      await page.goto(shop);
      t.equal(await post({ body: 'by the cookie', credentials: 'include' }), 'withheld');
      t.strictSame(await post({ body: 'by nobody' }), [401, 'UNAUTHENTICATED']);

      const [example] = /^async function follow.*?^}/ms.exec(await readFile(MANUAL, 'utf8'));
      const publish = (body) =>
        post({
          body,
          headers: {
            authorization: `Bearer ${key}:${secret}`,
            'idempotency-key': body,
            traceparent: '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01',
          },
        });

      await page.evaluate(`
      window.seen = [];
      (${example})('${url}', '${key}:${secret}', ({ value }) => seen.push(value)).catch(({ message }) => seen.push(message));
      undefined;
    `);
      t.strictSame(await publish('by the token'), [200, null]);
      await seenBy(page, 2);
      balancer.bytesLeft = 40;
      await client.producer().send('orders', { value: 'across a cut' });
      await seenBy(page, 3);
      await client.access.removeGrant({ topic: 'orders', application: 'shop' });
      t.match(await seenBy(page, 4), [/^by the console$/, /^by the token$/, /^across a cut$/, /subscribe/]);
    },
  );
});
