// A connection to a cluster, and what can be done through it.

import { formatAddress, parseAddress } from '../base/address.js';
import { TowpathError } from '../base/error.js';
import { SECOND_MS } from '../base/units.js';
import { abortable, throwIfAborted, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { Random } from '../env/random.js';
import { Admin } from './admin.js';
import { Producer, type ProducerOptions } from './producer.js';
import { Reader, type ReadOptions } from './reader.js';
import { type CallOptions, Router } from './router.js';
import type { Transport } from './transport.js';

export interface ConnectOptions {
  /** Any of the cluster's nodes, as `host:port`. One that works is enough. Default: `127.0.0.1:7400`. */
  readonly servers?: readonly string[];

  /** How long each call keeps trying, in milliseconds, unless it says otherwise. Default: 30,000. */
  readonly timeoutMs?: number;

  /** Ends the wait for the first connection. */
  readonly signal?: AbortSignal;
}

/** All that a client knows of the world. */
export interface ClientEnv {
  readonly clock: Clock;
  readonly random: Random;
  readonly transport: Transport;
}

export class Client {
  readonly admin: Admin;
  private readonly producers = new Set<Producer>();

  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly random: Random,
  ) {
    this.admin = new Admin(router, random);
  }

  /** Make one and share it: its batches grow with the number of callers. */
  producer(options: ProducerOptions = {}): Producer {
    throwIfAborted(this.router.closed);

    const producer: Producer = new Producer(this.router, this.random, options, () =>
      this.producers.delete(producer),
    );

    this.producers.add(producer);

    return producer;
  }

  /** Committed messages, in order within each partition. */
  read(topic: string, options: ReadOptions = {}): Reader {
    return new Reader(this.router, topic, options);
  }

  /** Waits for the sends that are under way, then ends all reads and connections. */
  async close(options?: CallOptions): Promise<void> {
    await Promise.all([...this.producers].map((producer) => producer.close(options)));
    this.router.close();
  }
}

/** Fails at once if no server can be reached. From then on, the client reconnects by itself. */
export async function openClient(env: ClientEnv, options: ConnectOptions): Promise<Client> {
  const { servers = ['127.0.0.1:7400'], timeoutMs = 30 * SECOND_MS, signal } = options;

  if (!Array.isArray(servers) || servers.length === 0) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      "servers must list at least one address, as in ['127.0.0.1:7400'].",
    );
  }

  if (!(timeoutMs > 0)) {
    throw new TowpathError('INVALID_ARGUMENT', `timeoutMs must be above 0, not ${timeoutMs}.`);
  }

  const addresses = servers.map((server: string) => formatAddress(parseAddress(server)));
  const router = new Router(env.clock, env.transport, addresses, timeoutMs);

  try {
    await withTimeout(env.clock, timeoutMs, [signal], (scope) => abortable(router.connect(), scope));
  } catch (error) {
    router.close();
    throw error;
  }

  return new Client(router, env.random);
}
