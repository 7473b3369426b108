// The connections to one URL. Each carries one request at a time and no request waits for another, so that a
// timeout measures the receiver alone, and a slow URL takes nothing from its neighbours on the same origin.

import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import { type buildConnector, Client } from 'undici';
import { SECOND_MS } from '../base/units.js';
import { passOverContinue } from './pass-continue.js';
import { credentialsOf } from './url-credentials.js';

/** A backstop: the pusher's own bound for each subscription is what normally holds. */
export const MAX_CONNECTIONS = 1024;
const MAX_IDLE_CONNECTIONS = 128;

/** Below the five seconds after which many servers hang up without having said so. */
const KEEP_ALIVE_MS = 4 * SECOND_MS;
const MAX_KEEP_ALIVE_MS = 30 * SECOND_MS;

const { version } = createRequire(import.meta.url)('#package') as { version: string };

/** Common firewalls refuse a request that has none. */
const USER_AGENT = `Towpath/${version}`;

export type Connector = (options: buildConnector.Options, callback: buildConnector.Callback) => Socket;

export class HttpConnection {
  readonly client: Client;
  private socket: Socket | undefined;

  constructor(origin: string, connector: Connector) {
    this.client = new Client(origin, {
      connect: (options, callback) => {
        this.socket = connector(options, callback);
        passOverContinue(this.socket);
      },
      keepAliveTimeout: KEEP_ALIVE_MS,
      keepAliveMaxTimeout: MAX_KEEP_ALIVE_MS,
      headersTimeout: 0,
      bodyTimeout: 0,
    });
  }

  destroy(): void {
    this.client.destroy(() => {});

    // The client knows nothing of a socket that is still connecting.
    this.socket?.destroy();
  }
}

export class HttpEndpoint {
  readonly path: string;

  /** Those that go with every post. */
  readonly headers: Record<string, string> = { 'user-agent': USER_AGENT };

  /** How many responses have given their status and not yet ended. */
  draining = 0;

  private readonly origin: string;
  private readonly idle: HttpConnection[] = [];
  private busy = 0;
  private wasUsed = true;

  constructor(
    url: URL,
    private readonly connector: Connector,
  ) {
    const credentials = credentialsOf(url);

    this.origin = url.origin;
    this.path = url.pathname + url.search;

    if (credentials !== undefined) {
      const pair = Buffer.from(`${credentials.user}:${credentials.pass}`);

      this.headers.authorization = `Basic ${pair.toString('base64')}`;
    }
  }

  /** The connection used last is taken first, so that those not needed fall silent and close. */
  take(): HttpConnection | undefined {
    if (this.busy === MAX_CONNECTIONS) {
      return undefined;
    }

    this.busy += 1;
    this.wasUsed = true;

    return this.idle.pop() ?? new HttpConnection(this.origin, this.connector);
  }

  giveBack(connection: HttpConnection, isReusable: boolean): void {
    this.busy -= 1;

    if (isReusable && this.idle.length < MAX_IDLE_CONNECTIONS) {
      this.idle.push(connection);
    } else {
      connection.destroy();
    }
  }

  /** Whether it has been out of use since this was last asked. */
  checkAbandoned(): boolean {
    const isAbandoned = !this.wasUsed && this.busy === 0;

    this.wasUsed = false;

    return isAbandoned;
  }

  closeIdle(): void {
    this.idle.splice(0).forEach((connection) => connection.destroy());
  }
}
