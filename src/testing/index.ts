// The package's `towpath/testing` export: the real broker, in the test's own process.

import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { LOOPBACK_RANGES, parseSmtpUrl } from '../server/config/push.js';
import { startDaemon } from '../server/daemon.js';
import { MovableClock } from './movable-clock.js';

export interface TestBrokerOptions {
  /** Where to keep the data, so that a second broker can find it. Default: a new folder, removed on close. */
  readonly dataDir?: string | undefined;

  /** The relay for mail subscriptions, such as `smtp://127.0.0.1:2525`. Default: none, and they are refused. */
  readonly smtpUrl?: string | undefined;

  /** Turns access control on, with the token `admin:PASSWORD`. Default: none, and anyone may do anything. */
  readonly adminPassword?: string | undefined;
}

export interface TestClock {
  /** The broker's wall time. */
  now(): Date;

  /**
   * Moves the broker's wall time on, by milliseconds or by a duration such as `24h`. It stops at each retry and each
   * scheduled message that falls due, until connected members have settled it. Retention and expiry follow; timeouts and
   * ack deadlines do not.
   */
  advance(duration: string | number): Promise<void>;
}

export interface TestBroker extends AsyncDisposable {
  /** For `connect({ servers: [address] })`, and for a Kafka client. */
  readonly address: string;

  /** The `host:port` of the HTTP API. */
  readonly httpAddress: string;

  /** Lets a test move the broker's time on. */
  readonly clock: TestClock;

  /** Stops the broker, and removes its data unless `dataDir` was given. */
  close(): Promise<void>;
}

/**
 * Starts a one-node cluster on free loopback ports, and resolves when it is ready. It may push to loopback, and
 * logs only errors.
 */
export async function startBroker(options: TestBrokerOptions = {}): Promise<TestBroker> {
  const smtpUrl = options.smtpUrl === undefined ? undefined : parseSmtpUrl(options.smtpUrl);
  const dataDir = options.dataDir ?? (await mkdtemp(join(tmpdir(), 'towpath-')));
  const logger = pino({ level: 'error' }, process.stderr);
  const clock = new MovableClock();
  const daemon = await startDaemon({
    dataDir,
    nodeId: 1,
    listen: '127.0.0.1:0',
    httpListen: '127.0.0.1:0',
    peerListen: '127.0.0.1:0',
    pushAllow: LOOPBACK_RANGES,
    autoCreateTopics: true,
    smtpUrl,
    adminPassword: options.adminPassword,
    logger,
    clock,
  }).catch(async (error: unknown) => {
    await removeOwnFolder();
    throw error;
  });

  async function close(): Promise<void> {
    await daemon.close();
    await removeOwnFolder();
  }

  async function removeOwnFolder(): Promise<void> {
    if (options.dataDir === undefined) {
      await rm(dataDir, { recursive: true, force: true });
    }
  }

  const failure = await Promise.race([daemon.joined, daemon.failed]);

  if (failure !== undefined) {
    await close();
    throw failure;
  }

  return {
    address: daemon.address,
    httpAddress: daemon.httpAddress,
    clock: {
      now: () => new Date(clock.wallMs()),
      advance: (duration) => clock.advance(duration, (quietMs, signal) => daemon.untilQuiet(quietMs, signal)),
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
