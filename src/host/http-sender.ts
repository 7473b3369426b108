// Posts to endpoints through undici, at addresses that the guard has passed. It reads no proxy variable: a
// proxy would choose the address itself.

import type { LookupAddress } from 'node:dns';
import type { LookupFunction } from 'node:net';
import { buildConnector } from 'undici';
import { TowpathError } from '../base/error.js';
import { systemClock } from '../base/system.js';
import { SECOND_MS } from '../base/units.js';
import type { HttpPost, PushResult } from '../env/outbound.js';
import type { DestinationGuard } from './destination-guard.js';
import { type Connector, HttpEndpoint, MAX_CONNECTIONS } from './http-endpoint.js';
import { HttpExchange } from './http-exchange.js';
import { NameCache, type Resolver, systemResolver } from './name-cache.js';
import { CANCELLED } from './push-failure.js';

const SWEEP_INTERVAL_MS = 30 * SECOND_MS;

export interface HttpSenderOptions {
  readonly resolver?: Resolver;
  readonly ca?: string;
}

/** A quarter of libuv's threads, but two at least, so that one slow name stops no other. */
function lookupsAtOnce(): number {
  return Math.max(2, Math.floor((Number(process.env.UV_THREADPOOL_SIZE) || 4) / 4));
}

export class HttpSender {
  private readonly endpoints = new Map<string, HttpEndpoint>();
  private readonly exchanges = new Set<HttpExchange>();
  private readonly sweeper = setInterval(() => this.sweep(), SWEEP_INTERVAL_MS).unref();
  private readonly names: NameCache;
  private readonly connector: Connector;
  private isClosed = false;

  constructor(
    private readonly guard: DestinationGuard,
    { resolver = systemResolver, ca }: HttpSenderOptions,
  ) {
    this.names = new NameCache(resolver, systemClock, lookupsAtOnce());

    // It returns the socket, though its type does not say so. Each exchange has its own timeout.
    this.connector = buildConnector({
      lookup: this.lookup,
      autoSelectFamily: true,
      timeout: 0,
      ca,
    }) as Connector;
  }

  post(post: HttpPost, signal: AbortSignal): Promise<PushResult> {
    if (this.isClosed || signal.aborted) {
      return Promise.resolve(CANCELLED);
    }

    const endpoint = this.endpoints.get(post.url) ?? this.admit(post.url);

    if (typeof endpoint === 'string') {
      return Promise.resolve({ error: endpoint });
    }

    const connection = endpoint.take();

    if (connection === undefined) {
      return Promise.resolve({ error: `${MAX_CONNECTIONS} requests to this endpoint are open already.` });
    }

    return new Promise((resolve) => {
      new HttpExchange(endpoint, connection, this.exchanges, resolve).start(post, signal);
    });
  }

  close(): void {
    this.isClosed = true;
    clearInterval(this.sweeper);
    this.names.close();
    this.exchanges.forEach((exchange) => exchange.fail(CANCELLED));
    this.endpoints.forEach((endpoint) => endpoint.closeIdle());
    this.endpoints.clear();
  }

  /** Or says why not. A socket looks no literal up, so this is where literals are judged. */
  private admit(url: string): HttpEndpoint | string {
    const refusal = this.guard.refusalOfUrl(url);

    if (refusal !== undefined) {
      return refusal;
    }

    const endpoint = new HttpEndpoint(new URL(url), this.connector);

    this.endpoints.set(url, endpoint);

    return endpoint;
  }

  /** A socket connects only to what this gives it, so a name cannot change between the check and the use. */
  private readonly lookup: LookupFunction = (name, _options, callback) => {
    this.allowedAddressesOf(name).then(
      (addresses) => callback(null, addresses),
      (error: Error) => callback(error, []),
    );
  };

  private async allowedAddressesOf(name: string): Promise<LookupAddress[]> {
    const addresses = await this.names.resolve(name);
    const refusals = addresses.map(({ address }) => this.guard.refusalOfAddress(address, name));
    const allowed = addresses.filter((_, at) => refusals[at] === undefined);

    if (allowed.length === 0) {
      throw new TowpathError('INVALID_ARGUMENT', refusals[0] ?? `${name} has no address.`);
    }

    return allowed;
  }

  private sweep(): void {
    for (const [url, endpoint] of this.endpoints) {
      if (endpoint.checkAbandoned()) {
        endpoint.closeIdle();
        this.endpoints.delete(url);
      }
    }
  }
}
