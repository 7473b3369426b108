// A message that is begun and handed back: free once, and then charged until it is a dead letter.

import { never, numbers, story } from '../subscription/stories.js';

const RETRY = [100, 100];

/** Runs a consumer with a client of its own, as a restarted program would, until it ends or throws. */
async function runOnce({ cluster }, consume): Promise<boolean> {
  const client = await cluster.connect();

  try {
    await consume(client.subscribe('orders', 'billing', { stopAtEnd: true }));

    return true;
  } catch {
    return false;
  } finally {
    await client.close();
  }
}

function check({ value }): void {
  if (String(value) === 'poison') {
    throw new Error('Cannot handle it');
  }
}

async function lettersOf(s) {
  return (await s.deadLetters()).map(({ value, attempts }) => [String(value), attempts]);
}

for (const order of ['partition', 'key', 'none']) {
  story(
    `a loop that throws ends in a dead letter, across restarts of both sides, in order ${order}`,
    {},
    async (t, s) => {
      const { cluster } = s;
      const attempts = [];
      const handled = [];

      async function consume(subscriber) {
        for await (const message of subscriber) {
          (String(message.value) === 'poison' ? attempts : handled).push(message.attempt);
          check(message);
        }
      }

      await s.subscribe({ order, retry: RETRY });
      await s.send(['a', 'poison', 'b', 'c'].map((value) => ({ key: value, value })));

      for (let runs = 0; runs < 8 && !(await runOnce(s, consume)); runs += 1) {
        cluster.ids.forEach((id) => cluster.powerLoss(id));
        await Promise.all(cluster.ids.map((id) => cluster.start(id)));
        await cluster.whenHealthy();
      }

      t.same(attempts, [1, 1, 2, 3]);
      t.same(handled, [1, 1, 1], 'the others are handled once, and are not charged');
      t.same(await lettersOf(s), [['poison', 3]]);
    },
  );
}

story('one break is free for each message', {}, async (t, s) => {
  const seen = [];

  await s.subscribe({ retry: [] });
  await s.send(numbers(4));

  for (let runs = 0; runs < 4; runs += 1) {
    await runOnce(s, async (subscriber) => {
      for await (const { offset, attempt } of subscriber) {
        seen.push([offset, attempt]);

        if (offset === runs) {
          break;
        }
      }
    });
  }

  t.same(
    seen,
    [0, 0, 1, 1, 2, 2, 3].map((offset) => [offset, 1]),
  );
  t.has(await s.describe(), { lag: 1, partitions: [{ retrying: 0, deadLettered: 0 }] });
});

story('what was only fetched ahead is never charged', { partitions: 3 }, async (t, s) => {
  const attempts = [];

  await s.subscribe({ retry: [] });
  await Promise.all([0, 1, 2].map((partition) => s.send(numbers(3), 'orders', { partition })));

  for (let runs = 0; runs < 9; runs += 1) {
    await runOnce(s, async (subscriber) => {
      for await (const message of subscriber) {
        attempts.push(message.attempt);
        await s.cluster.sleep(500);
        await message.ack();
        break;
      }
    });
  }

  t.same(attempts, Array(9).fill(1));
  t.same(await lettersOf(s), []);
});

story('a loop over batches that throws loses only the message that is at fault', {}, async (t, s) => {
  async function consume(subscriber) {
    for await (const { messages } of subscriber.batches()) {
      messages.forEach(check);
    }
  }

  await s.subscribe({ retry: RETRY });
  await s.send([...numbers(50), 'poison', ...numbers(50)]);

  for (let runs = 0; runs < 8 && !(await runOnce(s, consume));) {
    runs += 1;
  }

  t.same(await lettersOf(s), [['poison', 3]]);
  t.has(await s.describe(), { lag: 0 });
});

story('a handler that a close gives up on is charged from the second time', {}, async (t, s) => {
  await s.subscribe({ retry: RETRY });
  await s.send(['poison', 'behind']);

  for (let runs = 0; runs < 4; runs += 1) {
    const { client, seen } = await s.member({ handle: never });

    await s.cluster.until(() => seen.length > 0);
    await client.close({ timeoutMs: 100 });
  }

  await s.cluster.sleep(2000);
  t.same(await lettersOf(s), [['poison', 3]]);
});

story('a plain member is charged for a release only if it says that it had begun', {}, async (t, s) => {
  const attempts = [];

  await s.subscribe({ retry: RETRY });
  await s.send(['poison']);

  for (const begun of [false, false, true, false, true, true, true]) {
    const member = await s.thinMember();

    await s.cluster.until(() => member.delivery.length > 0);
    attempts.push(member.delivery[0].attempt);
    void member.say('release', { deliveryId: member.delivery[0].id, begun });
    void member.say('leave');
    await s.cluster.until(() => member.hasEnded);
  }

  await s.whenCaughtUp();
  t.same(attempts, [1, 1, 1, 1, 1, 2, 3]);
  t.same(await lettersOf(s), [['poison', 3]]);
});
