// What must hold of the shop's record at the end, whatever was done to the cluster meanwhile.

import { CARD, isPoison, keyOf, type Shop, type Observation, observationOf } from './shop.js';

/** A forwarded message goes by the id of its origin. */
async function observationsIn(messages): Promise<Observation[]> {
  const observations = [];

  for await (const { id, origin, value } of messages) {
    observations.push(observationOf(origin?.id ?? id, value));
  }

  return observations;
}

const numbersOf = (observations: readonly Observation[]) => observations.map(({ number }) => number);

/** Keeps each key's own order. */
const byKey = (numbers: Iterable<number>) => [...numbers].sort((left, right) => keyOf(left) - keyOf(right));

/** Compares two long lists, and shows only where they first differ. */
function checkSame(t, found: number[], wanted: number[], message: string): void {
  const at = Math.max(
    [...wanted, undefined].findIndex((number, place) => found[place] !== number),
    0,
  );

  t.strictSame(found.slice(at, at + 5), wanted.slice(at, at + 5), message);
}

export async function checkShop(t, shop: Shop): Promise<void> {
  const { client, acknowledged, handled, posts } = shop;
  const all = byKey([...acknowledged.keys()].sort((left, right) => left - right));
  const accepted = posts.filter(({ isAccepted }) => isAccepted);
  const seen: Observation[] = [...handled, ...posts];

  t.strictSame(shop.failures, [], 'no send, subscriber or signature has failed');

  for (const topic of ['orders', 'archive']) {
    const stored = await observationsIn(client.read(topic, { stopAtEnd: true }));

    checkSame(t, byKey(numbersOf(stored)), all, `${topic} has each order once, and each key in order`);
    seen.push(...stored);
  }

  for (const [name, delivered] of Object.entries({ billing: handled, partner: accepted })) {
    const letters = await observationsIn(client.admin.listDeadLetters('orders', name));

    // A failover may repeat a delivery, so only the first of each counts.
    checkSame(
      t,
      byKey(new Set(numbersOf(delivered))),
      all.filter((number) => !isPoison(number)),
      `${name} got every sound order, and each key in order`,
    );
    checkSame(
      t,
      byKey(new Set(numbersOf(letters))),
      all.filter(isPoison),
      `${name} has the rest as dead letters`,
    );
    seen.push(...letters);
  }

  t.strictSame(seen.filter(({ text }) => text.includes(CARD)).slice(0, 5), [], 'every card number is masked');
  t.strictSame(
    seen.filter(({ number, id }) => acknowledged.get(number) !== id).slice(0, 5),
    [],
    'an order has the id that its producer was told, everywhere',
  );
}

/** Has the new release post every order again, so that a receiver could drop all of them as repeats. */
export async function checkReplay(t, shop: Shop): Promise<void> {
  const { client, acknowledged, posts } = shop;
  const replayStart = posts.length;

  await client.admin.alterSubscription({ topic: 'orders', name: 'partner', retry: [] });
  await client.admin.seekSubscription('orders', 'partner', { to: 'start' });
  await shop.whenCaughtUp();

  const latest = new Map(posts.slice(replayStart).map((post) => [post.number, post]));
  const changed = posts.filter(
    ({ number, id, webhookId }) =>
      latest.get(number)?.webhookId !== webhookId || acknowledged.get(number) !== id,
  );

  t.strictSame(changed.slice(0, 5), [], 'an order keeps its id and its webhook-id');
  t.equal(new Set(posts.map(({ webhookId }) => webhookId)).size, acknowledged.size, 'no two share one');
}
