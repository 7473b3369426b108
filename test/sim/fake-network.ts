// Ordered byte streams between fake processes, which behave as TCP does.
//
// A stream never has a gap. While two addresses are cut apart, nothing passes between them, not even the news of a
// close; what was sent arrives after the cut heals, on connections that are still open.

import { assert } from '../../src/base/assert.js';
import { Queue } from '../../src/base/queue.js';
import { KIB } from '../../src/base/units.js';
import type { Clock } from '../../src/env/clock.js';
import type { PeerNetwork, Socket } from '../../src/env/peer-network.js';
import type { Random } from '../../src/env/random.js';
import { FakeSocket, type Medium, type Process } from './fake-network-socket.js';
import { FakeRandom } from './fake-random.js';

/** One direction between two addresses. */
interface Route {
  readonly from: string;
  readonly to: string;
  readonly travelling: Queue<{ readonly dueMs: number; readonly arrive: () => void }>;
  readonly cuts: Set<object>;
}

export class FakeNetwork {
  /** One way. Replace it to make the network slow or uneven; order is kept all the same. */
  latencyMs: (from: string, to: string) => number = () => 0.25;

  /** How much a connection takes that its reader has not read, before the writer's backlog grows. */
  windowBytes = 256 * KIB;

  /** How fast each connection delivers. What waits meanwhile lies in its window, as it would in the kernel's buffers. */
  bytesPerSecond = Infinity;

  private readonly processes = new Map<string, Process>();

  /** The sockets of machines that lost power, whose peers have not been told. */
  private readonly vanished = new Map<string, FakeSocket[]>();
  private readonly routes: Route[] = [];
  private readonly medium: Medium;

  constructor(
    private readonly clock: Clock,
    random: Random = new FakeRandom('network'),
  ) {
    this.medium = {
      random,
      windowBytes: () => this.windowBytes,
      bytesPerSecond: () => this.bytesPerSecond,
      send: (from, to, arrive) => this.send(from, to, arrive),
    };
  }

  /** The network of a new process. Connections to it are refused until it calls `accept`. */
  attach(address: string, clock: Clock = this.clock): PeerNetwork {
    const process: Process = { address, clock, sockets: new Set(), onConnection: undefined, isAlive: true };

    assert(!this.processes.has(address), 'an address has one process at a time');
    this.processes.set(address, process);
    this.vanished.get(address)?.forEach((socket) => socket.close());
    this.vanished.delete(address);

    return {
      accept: (callback) => {
        process.onConnection = callback;
      },
      connect: (target) => this.connect(process, target),
    };
  }

  /** The process dies. Its peers see their connections close, and it hears nothing more. */
  kill(address: string): void {
    const process = this.processes.get(address);

    if (process !== undefined) {
      this.processes.delete(address);
      process.isAlive = false;
      process.sockets.forEach((socket) => socket.close());
    }
  }

  /** The machine loses power. Its peers hear nothing until the address is in use again. */
  vanish(address: string): void {
    const process = this.processes.get(address);

    if (process !== undefined) {
      this.processes.delete(address);
      process.isAlive = false;
      this.vanished.set(address, [...process.sockets]);
    }
  }

  /** Resets the connections between two addresses, and returns how many there were. */
  reset(first: string, second: string): number {
    const sockets = [...(this.processes.get(first)?.sockets ?? [])].filter(
      ({ remoteAddress }) => remoteAddress === second,
    );

    sockets.forEach((socket) => socket.reset());

    return sockets.length;
  }

  /** Silently stops the traffic in one direction. Returns a function that ends this cut, and no other. */
  cutOneWay(from: string, to: string): () => void {
    const route = this.route(from, to);
    const cut = {};

    route.cuts.add(cut);

    return () => {
      route.cuts.delete(cut);
      this.clock.defer(() => this.deliver(route));
    };
  }

  /** Silently stops all traffic between two addresses, both ways. It outlasts their processes. */
  cut(first: string, second: string): void {
    this.cutOneWay(first, second);
    this.cutOneWay(second, first);
  }

  /** Ends every cut. */
  heal(): void {
    for (const route of this.routes) {
      route.cuts.clear();
      this.clock.defer(() => this.deliver(route));
    }
  }

  /** The sockets that the process at this address has not closed, or been told are closed. */
  openSocketCount(address: string): number {
    return this.processes.get(address)?.sockets.size ?? 0;
  }

  private connect(process: Process, target: string): Socket {
    const socket = new FakeSocket(this.medium, process, target);

    if (process.isAlive) {
      this.send(process.address, target, () => this.answer(socket, process.address, target));
    }

    return socket;
  }

  private answer(caller: FakeSocket, from: string, to: string): void {
    const listener = this.processes.get(to);

    if (listener?.onConnection === undefined) {
      this.send(to, from, () => caller.receiveEnd(`connect ECONNREFUSED ${to}`));

      return;
    }

    const accepted = new FakeSocket(this.medium, listener, from);

    this.send(to, from, () => caller.establish(accepted));
    accepted.establish(caller);
    listener.clock.defer(() => listener.onConnection?.(accepted));
  }

  private send(from: string, to: string, arrive: () => void): void {
    const route = this.route(from, to);
    const delayMs = this.latencyMs(from, to);

    route.travelling.push({ dueMs: this.clock.monotonicMs() + delayMs, arrive });
    this.clock.after(delayMs, () => this.deliver(route));
  }

  private deliver(route: Route): void {
    while (route.cuts.size === 0 && (route.travelling.first?.dueMs ?? Infinity) <= this.clock.monotonicMs()) {
      route.travelling.shift()?.arrive();
    }
  }

  private route(from: string, to: string): Route {
    let route = this.routes.find((known) => known.from === from && known.to === to);

    if (route === undefined) {
      route = { from, to, travelling: new Queue(), cuts: new Set() };
      this.routes.push(route);
    }

    return route;
  }
}
