// A loopback proxy that passes bytes at a set rate in each direction, and can fall silent.

import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { Transform, pipeline } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { parseAddress } from '../../src/base/address.js';

const SLICE_MS = 20;

export class ThrottlingProxy {
  address = '';
  bytesPerSecond = Infinity;
  connectionCount = 0;
  private readonly sockets: Socket[] = [];
  private readonly throttles: { direction: string; isFrozen: boolean }[] = [];
  private readonly server = createServer((near) => {
    const far = connect(parseAddress(this.target));

    this.connectionCount += 1;
    this.sockets.push(near, far);
    pipeline(near, this.throttle('up'), far, () => {});
    pipeline(far, this.throttle('down'), near, () => {});
  });

  constructor(public target = '') {}

  async listen(): Promise<this> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    this.address = `127.0.0.1:${this.server.address().port}`;

    return this;
  }

  /** The connections that are open now pass nothing more, by default in either direction. */
  freezeConnections(direction?: 'up' | 'down'): void {
    this.throttles.forEach(
      (throttle) => (throttle.isFrozen ||= throttle.direction === (direction ?? throttle.direction)),
    );
  }

  close(): void {
    this.sockets.forEach((socket) => socket.destroy());
    this.server.close();
  }

  private throttle(direction: 'up' | 'down'): Transform {
    const state = { direction, isFrozen: false };
    const pass = async (chunk: Buffer) => {
      for (let rest = chunk; rest.length > 0 && !state.isFrozen;) {
        const slice = rest.subarray(0, (this.bytesPerSecond * SLICE_MS) / 1000);

        await setTimeout((slice.length / this.bytesPerSecond) * 1000);
        stream.push(slice);
        rest = rest.subarray(slice.length);
      }
    };
    const stream = new Transform({ transform: (chunk, _, done) => void pass(chunk).then(() => done()) });

    this.throttles.push(state);

    return stream;
  }
}
