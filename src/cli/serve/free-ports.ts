// Finds loopback ports for processes that must know each other's before any of them starts, so that port 0 will not do.

import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { TowpathError } from '../../base/error.js';

/** Below those that the system hands out by itself, or any connection could take one before its process has bound it. */
const FIRST_PORT = 10_000;
const LAST_PORT = 32_000;
const TRIES_PER_PORT = 100;

async function isFree(port: number): Promise<boolean> {
  const server = createServer().listen(port, '127.0.0.1');
  const isListening = await once(server, 'listening').then(
    () => true,
    () => false,
  );

  await new Promise((resolve) => server.close(resolve));

  return isListening;
}

/**
 * A port also looks free while its process is down. So whoever has picked one holds the UDP port of the same number,
 * until it exits.
 */
function claim(port: number): Promise<boolean> {
  const token = createSocket('udp4').bind(port, '127.0.0.1').unref();

  return once(token, 'listening').then(
    () => true,
    () => {
      token.close();

      return false;
    },
  );
}

/** No other call returns any of them, in any process, for as long as this process lives. */
export async function findFreePorts(count: number): Promise<number[]> {
  const ports: number[] = [];

  for (let tries = 0; ports.length < count; tries += 1) {
    const port = randomInt(FIRST_PORT, LAST_PORT);

    if (tries === count * TRIES_PER_PORT) {
      throw new TowpathError(
        'CANNOT_START',
        `No port from ${FIRST_PORT} to ${LAST_PORT} is free on 127.0.0.1.`,
      );
    }

    if ((await claim(port)) && (await isFree(port))) {
      ports.push(port);
    }
  }

  return ports;
}
