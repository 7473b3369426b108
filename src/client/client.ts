// A connection to a cluster, and what can be done through it.

import { DEFAULT_ADDRESS, formatAddress, parseAddress } from '../base/address.js';
import { DEFAULT_TIMEOUT_MS } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { Random } from '../env/random.js';
import type { Method } from '../protocol/methods.js';
import type { RecordInput } from '../record/encode.js';
import { Access } from './admin/access.js';
import { Admin } from './admin/admin.js';
import { CredentialCheck } from './connection/credential-check.js';
import type { GroupMember } from './subscriber/group-member.js';
import type { RawValue } from './message.js';
import { CALL_RULES, type CallOptions, checkOptions, type Rule, RULES } from './options.js';
import { Producer, type ProducerOptions } from './producer/producer.js';
import type { ReadOptions } from './reader/read-options.js';
import { Reader } from './reader/reader.js';
import type { InputOf, OptionalSchema, OutputOf } from './schema/standard-schema.js';
import { clientClosed, Router } from './connection/router.js';
import { SECURITY_RULES, securityOf, type SecurityOptions } from './connection/security.js';
import { Subscriber } from './subscriber/subscriber.js';
import type { SubscribeOptions } from './subscriber/subscribe-options.js';
import type { Transport } from './connection/transport.js';

export interface ConnectOptions extends SecurityOptions {
  /** Any of the cluster's nodes, as `host:port`. One that works is enough. Default: `127.0.0.1:7400`. */
  readonly servers?: readonly string[] | undefined;

  /** How long each call keeps trying, in milliseconds, unless it says otherwise. Default: 30,000. */
  readonly timeoutMs?: number | undefined;

  /** The zone that the program runs in. Its reads and subscribers then prefer a node there. Default: none. */
  readonly zone?: string | undefined;

  /** Ends the wait for the first connection. */
  readonly signal?: AbortSignal | undefined;
}

const SERVERS: Rule = {
  expected: `a list of at least one address, such as ['${DEFAULT_ADDRESS}']`,
  accepts: (value) =>
    Array.isArray(value) && value.length > 0 && value.every((item) => typeof item === 'string'),
};

/**
 * All that a client knows of the world.
 * @internal
 */
export interface ClientEnv {
  readonly clock: Clock;
  readonly random: Random;
  readonly transport: Transport;
}

export class Client implements AsyncDisposable {
  /** Topics, subscriptions, Kafka's groups and the cluster. */
  readonly admin: Admin;

  /** Applications, users, roles, grants, quotas and the audit log. */
  readonly access: Access;
  private readonly producers = new Set<Pick<Producer, 'close'>>();
  private readonly members = new Set<GroupMember>();

  /** While it drains, handlers may still make producers. */
  private state: 'open' | 'draining' | 'closing' = 'open';

  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly random: Random,
  ) {
    this.admin = new Admin(router, random);
    this.access = new Access(router, random);
  }

  /** Makes a producer. Share it, since its batches grow with the number of callers. */
  producer<Schema extends OptionalSchema = undefined>(
    options: ProducerOptions<Schema> = {},
  ): Producer<InputOf<Schema, RecordInput['value']>> {
    if (this.state === 'closing') {
      throw clientClosed();
    }

    const producer: Producer<InputOf<Schema, RecordInput['value']>> = new Producer(
      this.router,
      this.random,
      options,
      () => this.producers.delete(producer),
    );

    this.producers.add(producer);

    return producer;
  }

  /** Reads a topic's committed messages, in order within each partition. */
  read<Schema extends OptionalSchema = undefined>(
    topic: string,
    options: ReadOptions<Schema> = {},
  ): Reader<OutputOf<Schema, RawValue>> {
    return new Reader(this.router, topic, options);
  }

  /** Shares a subscription's messages with its other members. It joins when it is run or iterated. */
  subscribe<Schema extends OptionalSchema = undefined>(
    topic: string,
    name: string,
    options: SubscribeOptions<Schema> = {},
  ): Subscriber<OutputOf<Schema, RawValue>> {
    const { router, admin, members } = this;

    return new Subscriber(
      { router, admin, members, isClosing: () => this.state !== 'open' },
      { topic, name },
      options,
    );
  }

  /**
   * For the command line, which makes some calls that the SDK has no method for.
   * @internal
   */
  call<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    options?: CallOptions,
    firstNode?: number,
  ): Promise<Response> {
    return this.router.call(method, request, options, firstNode);
  }

  /** Waits for the handlers and then the sends that are under way, and ends all reads and connections. */
  async close(options?: CallOptions): Promise<void> {
    checkOptions('close', options, CALL_RULES);
    this.state = this.state === 'open' ? 'draining' : this.state;

    if (this.members.size > 0) {
      await Promise.all([...this.members].map((member) => member.stop(options)));
    }

    this.state = 'closing';
    await Promise.all([...this.producers].map((producer) => producer.close(options)));
    this.router.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Fails at once if no server can be reached. From then on, the client reconnects by itself.
 * @internal
 */
export async function openClient(env: ClientEnv, options: ConnectOptions): Promise<Client> {
  checkOptions('connect', options, { servers: SERVERS, zone: RULES.text, ...SECURITY_RULES, ...CALL_RULES });

  const { servers = [DEFAULT_ADDRESS], timeoutMs = DEFAULT_TIMEOUT_MS, signal } = options;
  const addresses = servers.map((server) => formatAddress(parseAddress(server)));
  const security = securityOf(options);
  const credentialCheck = security.authorization === undefined ? undefined : new CredentialCheck();

  // Only the closure holds the token, so that printing a client does not show it.
  const transport: Transport = (address) => env.transport(address, security);
  const router = new Router(env.clock, transport, addresses, timeoutMs, credentialCheck, options.zone);

  try {
    await router.open(signal);
  } catch (error) {
    router.close();
    throw error;
  }

  return new Client(router, env.random);
}
