// The partner's webhook, which takes only posts that Towpath has signed. It is down until it is opened.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';

export async function startPartner(onOrder) {
  const seenIds = new Set();
  let webhook;

  function statusFor(body, headers) {
    if (webhook === undefined) {
      return 503;
    }

    let order;

    try {
      order = webhook.verify(body, headers);
    } catch {
      return 401;
    }

    // A failover can repeat a post, with the same id.
    if (!seenIds.has(headers['webhook-id'])) {
      seenIds.add(headers['webhook-id']);
      onOrder(order);
    }

    return 204;
  }

  const server = createServer((request, response) => {
    text(request).then(
      (body) => response.writeHead(statusFor(body, request.headers)).end(),
      () => response.destroy(),
    );
  });

  await once(server.listen(0, '127.0.0.1').unref(), 'listening');

  return {
    url: `http://127.0.0.1:${server.address().port}/orders`,
    open(signingSecret) {
      webhook = new Webhook(signingSecret);
    },
  };
}
