// The webhook of a chaos run's pipeline. It checks each signature, and fails or resets some requests.

import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import type { Ledger } from './ledger.js';

const FAILS_ONE_IN = 40;
const RESETS_ONE_IN = 97;

export class Partner {
  private readonly server = createServer((request, response) => {
    // A node that is killed in the middle of a post leaves no one to answer.
    buffer(request).then(
      (body) => this.answer(request, body, response),
      () => response.destroy(),
    );
  });
  private webhook: Webhook;
  private requestCount = 0;

  constructor(private readonly ledger: Ledger) {}

  /** Resolves with its URL. */
  async listen(): Promise<string> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');

    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  trust(secret: string): void {
    this.webhook = new Webhook(secret);
  }

  close(): void {
    this.server.close();
    this.server.closeAllConnections();
  }

  private answer({ headers }: IncomingMessage, body: Buffer, response: ServerResponse): void {
    this.requestCount += 1;

    try {
      this.webhook.verify(body, headers as Record<string, string>);
    } catch (error) {
      this.ledger.problems.push(`A post did not verify: ${error.message}`);
    }

    if (this.requestCount % RESETS_ONE_IN === 0) {
      response.socket.resetAndDestroy();
    } else if (this.requestCount % FAILS_ONE_IN === 0) {
      response.writeHead(503).end();
    } else {
      this.ledger.arrived('partner', body);
      response.end();
    }
  }
}
