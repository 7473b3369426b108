// The connections to one URL. Each carries one request at a time and no request waits for another, so that a
// timeout measures the receiver alone, and a slow URL takes nothing from its neighbours on the same origin.

import http from 'node:http';
import https from 'node:https';
import { createRequire } from 'node:module';
import { urlToHttpOptions } from 'node:url';
import { SECOND_MS } from '../base/units.js';
import { credentialsOf } from './url-credentials.js';

/** A backstop: the pusher's own bound for each subscription is what normally holds. */
export const MAX_CONNECTIONS = 1024;
const MAX_IDLE_CONNECTIONS = 128;

/** Below the five seconds after which many servers hang up without having said so. */
const KEEP_ALIVE_MS = 4 * SECOND_MS;

const { version } = createRequire(import.meta.url)('#package') as { version: string };

/** Common firewalls refuse a request that has none. */
const USER_AGENT = `Towpath/${version}`;

export type ConnectOptions = Pick<https.AgentOptions, 'lookup' | 'autoSelectFamily' | 'ca'>;

export class HttpEndpoint {
  /** How many responses have given their status and not yet ended. */
  draining = 0;

  private readonly protocol: typeof http | typeof https;
  private readonly agent: http.Agent;
  private readonly target: http.RequestOptions;
  private readonly ownHeaders: Record<string, string> = { 'user-agent': USER_AGENT };
  private busy = 0;
  private wasUsed = true;

  constructor(url: URL, connectOptions: ConnectOptions) {
    const credentials = credentialsOf(url);
    const { hostname, port } = urlToHttpOptions(new URL(url.origin));

    this.protocol = url.protocol === 'https:' ? https : http;

    // The connection used last is taken first, so that those not needed fall silent and close.
    this.agent = new this.protocol.Agent({
      ...connectOptions,
      keepAlive: true,
      scheduling: 'lifo',
      maxFreeSockets: MAX_IDLE_CONNECTIONS,
      timeout: KEEP_ALIVE_MS,
    });
    this.target = { method: 'POST', hostname, port, path: url.pathname + url.search, agent: this.agent };

    if (credentials !== undefined) {
      const pair = Buffer.from(`${credentials.user}:${credentials.pass}`);

      this.ownHeaders.authorization = `Basic ${pair.toString('base64')}`;
    }
  }

  get isFull(): boolean {
    return this.busy >= MAX_CONNECTIONS;
  }

  /** Throws if a header cannot be written. */
  request(headers: Readonly<Record<string, string>>): http.ClientRequest {
    const request = this.protocol.request({ ...this.target, headers: { ...headers, ...this.ownHeaders } });

    this.busy += 1;
    this.wasUsed = true;

    return request.on('close', () => (this.busy -= 1));
  }

  /** Whether it has been out of use since this was last asked. */
  checkAbandoned(): boolean {
    const isAbandoned = !this.wasUsed && this.busy === 0;

    this.wasUsed = false;

    return isAbandoned;
  }

  close(): void {
    this.agent.destroy();
  }
}
