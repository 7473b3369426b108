// Push subscriptions from the command line, against a real broker and a receiver on loopback.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { test } from 'tap';
import { RATE } from '../../src/settings/rate.js';
import { eventually } from '../e2e/process-cluster.js';
import { brokerWith } from './broker.js';
import { failsWith, jsonLines, run } from './cli-process.js';

async function startReceiver(t) {
  const receiver = { status: 204, posts: [], url: '' };
  const server = createServer(async (request, response) => {
    receiver.posts.push({ body: await text(request), headers: request.headers });
    response.writeHead(receiver.status).end();
  });

  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  receiver.url = `http://127.0.0.1:${server.address().port}/hook`;

  return receiver;
}

test('an HTTP subscription shows each secret once, and a test says whether its sample arrived', async (t) => {
  const { towpath } = await brokerWith(t, { name: 'orders' });
  const receiver = await startReceiver(t);
  const created = await towpath(
    `sub create orders hook --url ${receiver.url} --format json --rate 600/m --push-timeout 20s`,
  );
  const rotated = JSON.parse((await towpath('sub rotate-secret orders hook --overlap 1h --json')).stdout);
  const [tested, described, listed] = await Promise.all(
    ['test orders hook', 'describe orders hook', 'list'].map((words) => towpath(`sub ${words}`)),
  );
  const [{ body, headers }] = receiver.posts;

  t.match(created, { code: 0, stdout: /^whsec_\S+\n$/, stderr: /not shown again/ });
  t.not(rotated.secret, created.stdout.trim());
  t.match(tested, { code: 0, stdout: /^Delivered +yes\nStatus +204\n/ });

  for (const secret of [created.stdout.trim(), rotated.secret]) {
    t.hasStrict(new Webhook(secret).verify(body, headers), { SubscriptionName: 'hook' });
  }

  t.match(described.stdout, /^Type +http\nTarget +http:\S+\nFormat +json\nRate +10\/s\nPush timeout +20s$/m);
  t.notMatch(described.stdout, /whsec_|member|Ack deadline|Durable/i);
  t.match(listed.stdout, /^orders +hook +active +http +- .* http:\S+\/\*\*\*$/m);

  receiver.status = 503;

  const [failed, altered] = await Promise.all([
    towpath('sub test orders hook --json'),
    towpath('sub alter orders hook --no-rate --json'),
  ]);

  failsWith(t, failed, 1, /not delivered.*503/);
  t.hasStrict(JSON.parse(failed.stdout), { delivered: false, status: 503 });
  t.hasStrict(JSON.parse(altered.stdout), {
    url: receiver.url.replace(/hook$/, '***'),
    format: 'json',
    ratePerSecond: null,
  });
});

test('a restriction to one type survives a pipe from consume to produce, and an origin does not', async (t) => {
  const { towpath, stored } = await brokerWith(t, { name: 'orders' }, { name: 'queue' }, { name: 'copy' });

  await Promise.all([
    towpath('sub create orders relay --to-topic queue --from start'),
    towpath('produce orders --input json --only-for topic', '{"value":"a","onlyFor":"mail"}\n{"value":"b"}'),
  ]);
  await eventually(async () => (await stored('queue')).length > 0);

  const [orders, queue] = await Promise.all(
    ['orders', 'queue'].map(async (topic) => (await towpath(`consume ${topic} -e --json`)).stdout),
  );

  t.hasStrict(jsonLines(queue), [{ value: 'b', origin: { topic: 'orders', id: jsonLines(orders)[1].id } }]);
  t.notMatch(orders, /origin/);

  await towpath('produce copy --input json', orders + queue);

  t.strictSame(
    (await stored('copy')).map(({ onlyFor, origin }) => [onlyFor, origin]),
    ['mail', 'topic', jsonLines(queue)[0].onlyFor].map((type) => [type, undefined]),
  );
});

test('wrong usage names the flag', async (t) => {
  const refusals = {
    'sub create orders hook --to-topic queue --mail a@example.com': /--to-topic.*cannot be used with.*--mail/,
    'sub alter orders hook --push-timeout 99d': /--push-timeout.*from 100ms to 5m/,
  };

  await Promise.all(
    Object.entries(refusals).map(async ([words, pattern]) => failsWith(t, await run(t, words), 2, pattern)),
  );
});

test('a rate has a unit, and is shown as it was given', async (t) => {
  for (const rate of ['50/s', '7/m', '100/h', '0.0011/s']) {
    t.equal(RATE.format(RATE.parse(rate)), rate);
  }

  for (const rate of ['50', '0/s', '-1/s', '5/d', '/s']) {
    t.throws(() => RATE.parse(rate), /such as 50\/s/, rate);
  }
});
