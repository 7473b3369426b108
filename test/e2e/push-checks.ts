// What the push tests ask of a request, and of a subscription of `orders`.

import { Webhook } from 'standardwebhooks';

export function verifies(secret, { body, headers }) {
  try {
    new Webhook(secret).verify(body, headers, { jsonParse: false });

    return true;
  } catch {
    return false;
  }
}

export async function deadLettersOf(admin, name) {
  const letters = [];

  for await (const letter of admin.listDeadLetters('orders', name)) {
    letters.push(letter);
  }

  return letters;
}
