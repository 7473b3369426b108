// Compaction, idempotency keys, scheduled messages and transactions, in the console.

import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { controlsOf } from './controls.js';
import { BROWSER, Rig } from './rig.js';

const MARKUP = '<img src=x>';

test('keeping the latest, writing once and delivering later', BROWSER, async (t) => {
  const rig = await Rig.start(t, { nodes: 1 });
  const { admin } = rig.client;
  const producer = rig.client.producer({ transactionalId: MARKUP });

  await admin.createTopic({ name: 'users' });
  await admin.createTopic({ name: 'orders' });

  await rig.test(
    t,
    'a topic is set to compact, is compacted, and shows tombstones and gaps',
    async (t, visit) => {
      const { page } = visit;
      const { choose, click, field, fill, follow, see, rows } = controlsOf(page);

      await page.goto('/topics/users/edit');
      t.ok(await field('Tombstone retention').isDisabled());
      await choose('Cleanup', 'Compact');
      await fill('Tombstone retention', '7d');
      await fill('Dedupe window', '1h');
      t.ok(await field('Retention time').isDisabled());
      await click('Save');
      await see('This deletes each message whose key has a later one');
      await click('Save and delete');
      await see('Saved users.');
      t.has(await admin.describeTopic('users'), {
        cleanup: 'compact',
        tombstoneRetentionMs: 604_800_000,
        dedupeWindowMs: 3_600_000,
      });

      await producer.sendBatch('users', [
        { key: 'kept', value: '' },
        { key: 'gone', value: '1' },
        { key: 'gone', value: '2' },
      ]);
      await click('Publish');
      await field('Tombstone').check();
      await click('Publish');
      t.match(await visit.errorAt('Key'), /needs a key/);
      await fill('Key', 'gone');
      await click('Publish');
      await see('≤ 4');

      await follow('Messages');
      await click('Compact now');
      await click('Compact');
      await see('after a gap of 2');
      t.match(await rows('Messages').allInnerTexts(), {
        length: 2,
        0: /3\s+gone\s+Tombstone/,
        1: /0\s+kept\s+empty/,
      });
    },
  );

  await rig.test(
    t,
    'a large message that has been compacted away does not open as the next',
    async (t, { page }) => {
      const { click, see, rows } = controlsOf(page);
      const { id } = await producer.send('users', { key: 'large', value: 'x'.repeat(10_000) });

      await producer.send('users', { key: 'large', value: 'its successor' });
      await page.goto('/topics/users/messages');
      await rows('Messages').first().waitFor();
      await admin.compactTopic('users');
      await click(`Message ${id}`);
      await see('The message is no longer in the log.');
      t.equal(await page.locator('.record').count(), 0);
    },
  );

  await rig.test(
    t,
    'a message is scheduled once, listed as text, and cancelled when that is confirmed',
    async (t, visit) => {
      const { choose, click, fill, see, rows } = controlsOf(visit.page);
      const countScheduled = async () => (await admin.describeTopic('orders')).partitions[0].scheduledCount;
      const schedule = async () => {
        await click('Publish');
        await fill('Value', MARKUP);
        await fill('Idempotency key', 'expire-o-17');
        await choose('Deliver', 'At a time');
        await click('Publish');
      };

      await visit.page.goto('/topics/orders/scheduled');
      await see('No scheduled messages');
      await schedule();
      await see(/^Scheduled for .*, in partition 0\.$/);
      await schedule();
      await see(/^Not published: an earlier message has this idempotency key\. It was scheduled for/);
      await see('1 message in all');
      t.match(await rows('Scheduled messages').allInnerTexts(), [MARKUP]);

      await click(/^Cancel s0-/);
      await click('Keep it');
      t.equal(await countScheduled(), 1);
      await click(/^Cancel s0-/);
      await click('Cancel the message');
      await see('No scheduled messages');
      t.equal(await countScheduled(), 0);

      await click('Publish');
      await choose('Deliver', 'At a time');
      await fill('Deliver at', '2999-01-01T00:00');
      visit.expectRefusal('Publish', 400);
      await click('Publish');
      t.match(await visit.errorAt('Deliver at'), /at most a year ahead/);
    },
  );

  await rig.test(t, 'an open transaction is named at the partition that it holds', async (t, { page }) => {
    const [sent, seen] = [new Deferred(), new Deferred()];
    const committed = producer.transaction(async (tx) => {
      await tx.send('orders', { value: 'paid' });
      sent.resolve();
      await seen.promise;
    });

    await sent.promise;
    await page.goto('/topics/orders');
    await controlsOf(page).see(`Readers of partition 0 wait at offset 0 for the transaction ${MARKUP}`);
    t.match(await controlsOf(page).rows('Partitions').allInnerTexts(), [/^0 Held/]);
    seen.resolve();
    await committed;
  });
});
