// Kafka's protocol on a socket: cuts the bytes into requests for a `KafkaSession`, and writes its answers, within the
// bounds that all client ports share.

import type { Socket } from 'node:net';
import { formatAddress } from '../../base/address.js';
import { Allowance } from '../../base/allowance.js';
import { messageOf, TowpathError } from '../../base/error.js';
import { systemClock } from '../../base/system.js';
import { MINUTE_MS, SECOND_MS } from '../../base/units.js';
import type { Turns } from '../../base/turns.js';
import type { Logger } from '../../env/logger.js';
import type { Parts } from '../../kafka/api.js';
import { KafkaSession } from '../../kafka/session.js';
import { RequestReader } from '../traffic/request-reader.js';
import { outgoingOf, ResponseWriter } from '../traffic/response-writer.js';
import type { Traffic } from '../traffic/traffic.js';

const LENGTH_BYTES = 4;

/** A client that is being cut off has this long to take its last answers. */
const LINGER_MS = 5 * SECOND_MS;

/** A client that repeats its fault must not fill the log. */
const WARNING_PACE = { burst: 100, intervalMs: SECOND_MS };

/** What "GET " is as a length. */
const HTTP_OPENING = Buffer.from('GET ').readUInt32BE();

const CLIENT_LEFT = new TowpathError('CANCELLED', 'The client has gone.');

export class KafkaServer {
  private readonly warnings = new Allowance(systemClock, WARNING_PACE);

  /** Connections that come before the broker is ready wait for it. */
  constructor(
    private readonly parts: Promise<Parts>,
    private readonly logger: Logger,
    private readonly traffic: Traffic,
  ) {}

  accept(socket: Socket, isPublic: boolean): void {
    socket.setKeepAlive(true, MINUTE_MS);
    void this.parts.then((parts) => (socket.destroyed ? undefined : this.serve(parts, socket, isPublic)));
  }

  private async serve(parts: Parts, socket: Socket, isPublic: boolean): Promise<void> {
    const address = formatAddress({ host: socket.remoteAddress ?? '', port: socket.remotePort ?? 0 });
    const writer = new ResponseWriter(this.traffic, socket, () => socket.destroy());
    const reader = new RequestReader(this.traffic.intake, socket, ({ message }) => session.end(message));
    const session: KafkaSession = new KafkaSession(parts, {
      address,
      socket,
      isPublic,
      warn: (cause) => this.warn(address, cause),
      send: (frame, onTaken) => writer.write(outgoingOf(frame), onTaken),
      releaseRequest: () => reader.release(),
      end() {
        reader.close(CLIENT_LEFT);
        writer.onIdle(() => socket.end());
        setTimeout(() => socket.destroy(), LINGER_MS).unref();
      },
    });

    // What has arrived before an orderly end is still served.
    socket.once('close', () => {
      session.noteGone();
      writer.close();

      return reader.hasEnded ? undefined : reader.close(CLIENT_LEFT);
    });

    try {
      await readRequests(reader, session, this.traffic.turns);
    } catch (error) {
      session.end(error === CLIENT_LEFT ? undefined : messageOf(error));
    } finally {
      reader.close(CLIENT_LEFT);
    }
  }

  private warn(client: string, cause: string): void {
    if (this.warnings.waitMs === 0) {
      this.warnings.spend();
      this.logger.warn({ client, cause }, 'A Kafka client is refused');
    }
  }
}

async function readRequests(reader: RequestReader, session: KafkaSession, turns: Turns): Promise<void> {
  while (!session.isEnding) {
    if (!reader.hasBytes()) {
      if (reader.hasEnded) {
        return;
      }

      await new Promise<void>((resolve) => reader.onChange(resolve));
      continue;
    }

    const prefix = reader.readNow(LENGTH_BYTES) ?? (await reader.read(LENGTH_BYTES, limitOf(LENGTH_BYTES)));
    const length = prefix.readUInt32BE();
    const frame =
      reader.readNow(length) ?? (await reader.read(length, limitOf(session.maxRequestBytes, length)));

    await turns.run(() => session.accept(frame));
  }
}

function limitOf(maxBytes: number, length?: number): { maxBytes: number; tooLarge: () => TowpathError } {
  const hint = length === HTTP_OPENING ? ' It looks like HTTP, which has a port of its own.' : '';

  return {
    maxBytes,
    tooLarge: () =>
      new TowpathError(
        'INVALID_ARGUMENT',
        `A request of ${length} bytes is over the limit of ${maxBytes}.${hint}`,
      ),
  };
}
