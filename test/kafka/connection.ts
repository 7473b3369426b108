// A Kafka client's connection to one node, real or simulated.

import { connect, type Socket } from 'node:net';
import { parseAddress } from '../../src/base/address.js';
import { Deferred } from '../../src/base/deferred.js';
import { systemClock } from '../../src/base/system.js';
import { onAbort } from '../../src/base/wait.js';
import type { Clock } from '../../src/env/clock.js';
import { APIS } from '../../src/kafka/apis.js';
import { Reader, Writer } from '../../src/kafka/codec/bytes.js';
import { int16, int32, nullableString } from '../../src/kafka/codec/types.js';
import { Code } from '../../src/kafka/errors.js';
import { KafkaSession } from '../../src/kafka/session.js';
import { Lane } from '../sim/client-link.js';

export const CONNECTION_LOST = { message: 'The connection was lost.' };

export function apiNamed(name: string) {
  return APIS.find((api) => api.name === name);
}

export function nameOfCode(code: number): string {
  return Object.keys(Code).find((name) => Code[name] === code);
}

/** Without its length. */
export function encodeRequest(name: string, request: object, version: number, correlationId = 0): Buffer {
  const api = apiNamed(name);
  const writer = new Writer();

  int16.write(writer, api.key);
  int16.write(writer, version);
  int32.write(writer, correlationId);
  nullableString.write(writer, 'test');
  Object.assign(writer, { version, isFlexible: version >= api.flexibleSince }).noTaggedFields();
  api.request.write(writer, request);

  return writer.finish();
}

export function decodeResponse(name: string, frame: Buffer, version: number) {
  const api = apiNamed(name);
  const reader = Object.assign(new Reader(frame, Infinity), {
    version,
    isFlexible: version >= api.flexibleSince,
  });

  int32.read(reader);

  if (name !== 'ApiVersions') {
    reader.skipTaggedFields();
  }

  return api.response.read(reader);
}

export function framed(request: Buffer, length = request.length): Buffer {
  const frame = Buffer.concat([Buffer.alloc(4), request]);

  frame.writeUInt32BE(length);

  return frame;
}

abstract class Connection {
  isClosed = false;

  private readonly waiting: Deferred<Buffer>[] = [];
  private sentCount = 0;

  constructor(private readonly clock: Clock) {}

  /** By default in the newest version. After its time is up, it closes the connection as a client does. */
  async call(name: string, request = {}, { version = apiNamed(name).versions[1], timeoutMs = 120_000 } = {}) {
    const correlationId = ++this.sentCount;
    const timer = this.clock.after(timeoutMs, () => this.close());
    const frame = await this.exchange(encodeRequest(name, request, version, correlationId)).finally(() =>
      timer.cancel(),
    );

    if (frame.readInt32BE() !== correlationId) {
      throw new Error(`The answer to request ${correlationId} is that to ${frame.readInt32BE()}.`);
    }

    return decodeResponse(name, frame, version);
  }

  exchange(frame: Buffer): Promise<Buffer> {
    const answer = new Deferred<Buffer>();

    this.waiting.push(answer);
    this.post(frame);

    if (this.isClosed) {
      this.close();
    }

    return answer.promise;
  }

  /** For a request that has no answer. */
  abstract post(frame: Buffer): void;

  close(): void {
    this.isClosed = true;
    this.waiting.splice(0).forEach((answer) => answer.reject(new Error(CONNECTION_LOST.message)));
  }

  protected receive(frame: Buffer): void {
    this.waiting.shift()?.resolve(frame);
  }
}

export class SocketConnection extends Connection {
  private readonly socket: Socket;
  private unread = Buffer.alloc(0);

  constructor(address: string) {
    super(systemClock);
    this.socket = connect(parseAddress(address)).setNoDelay();
    this.socket.on('data', (chunk) => this.split(chunk));
    this.socket.on('error', () => {}).on('close', () => this.close());
  }

  post(frame: Buffer): void {
    this.socket.write(framed(frame));
  }

  override close(): void {
    this.socket.destroy();
    super.close();
  }

  private split(chunk: Buffer): void {
    let rest = Buffer.concat([this.unread, chunk]);

    for (
      ;
      rest.length >= 4 && rest.length >= 4 + rest.readInt32BE();
      rest = rest.subarray(4 + rest.readInt32BE())
    ) {
      this.receive(rest.subarray(4, 4 + rest.readInt32BE()));
    }

    this.unread = rest;
  }
}

/** To a simulated node, through its real session, on the fake clock. */
export class KafkaConnection extends Connection {
  readonly warnings: string[] = [];

  private readonly session: KafkaSession | undefined;
  private readonly outbound: Lane | undefined;
  private taken = Promise.resolve();
  private stopListening = () => {};

  constructor(
    cluster,
    readonly nodeId: number,
    { isPublic = false, ...options } = {},
  ) {
    super(cluster.clock);

    const { process, link } = cluster.machine(nodeId);

    if (process?.node === undefined) {
      this.isClosed = true;

      return;
    }

    const inbound = new Lane(cluster.clock, link);
    const parts = {
      ...process.node.core,
      options: { autoCreateTopics: false, defaultPartitions: 1, ...options },
    };

    this.outbound = new Lane(process.clock, link);
    this.session = new KafkaSession(parts, {
      address: '10.0.0.9:50000',
      isPublic,
      warn: (cause) => this.warnings.push(cause),
      send: (frame, onTaken) => {
        inbound.send(() => this.receive(frame.subarray(4)));
        onTaken();
      },
      releaseRequest() {},
      end: () => inbound.send(() => this.close()),
    });
    this.stopListening = onAbort(process.ended.signal, () => this.close());
  }

  post(frame: Buffer): void {
    const { session } = this;

    if (!this.isClosed) {
      this.outbound.send(() => {
        this.taken = this.taken.then(() => (session.isEnding ? undefined : session.accept(frame)));
      });
    }
  }

  override close(): void {
    if (!this.isClosed) {
      this.outbound.send(() => this.session.noteGone());
    }

    this.stopListening();
    super.close();
  }
}
