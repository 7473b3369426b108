// A loopback TCP proxy in front of each link between two nodes, which can reset it or silence either direction.
//
// A silenced direction holds its bytes and its close, and passes them on when it is mended, as TCP does once
// packets get through again.

import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import type { ProcessCluster } from '../e2e/process-cluster.js';

/** One direction of one connection. */
class Flow {
  private readonly held: Buffer[] = [];
  private hasEnded = false;

  constructor(
    readonly from: number,
    readonly to: number,
    readonly source: Socket,
    private readonly sink: Socket,
    private readonly isSilenced: () => boolean,
  ) {
    const end = (): void => {
      this.hasEnded = true;
      this.pass();
    };

    source.setNoDelay(true);
    source.on('error', end).on('end', end).on('close', end);
    source.on('data', (chunk: Buffer) => {
      this.held.push(chunk);
      this.pass();
    });
    sink.on('drain', () => this.pass());
  }

  pass(): void {
    if (this.isSilenced()) {
      this.source.pause();

      return;
    }

    for (const chunk of this.held.splice(0)) {
      if (this.sink.writable) {
        this.sink.write(chunk);
      }
    }

    if (this.hasEnded) {
      this.sink.destroySoon();
    } else if (this.sink.writableNeedDrain) {
      this.source.pause();
    } else {
      this.source.resume();
    }
  }
}

export class PeerLinks {
  private readonly servers: Server[] = [];
  private readonly flows = new Set<Flow>();
  private readonly silenced = new Set<string>();

  /** Call before the nodes start. */
  async interpose(cluster: ProcessCluster): Promise<void> {
    for (const dialler of cluster.ids) {
      for (const peer of cluster.ids.filter((id) => id !== dialler)) {
        const port = Number(cluster.peerAddress(peer).split(':')[1]);
        const server = createServer({ allowHalfOpen: true }, (socket) =>
          this.join(dialler, socket, peer, connect({ port, host: '127.0.0.1', allowHalfOpen: true })),
        );

        this.servers.push(server);
        await once(server.listen(0, '127.0.0.1'), 'listening');
        cluster.detour(dialler, peer, `127.0.0.1:${(server.address() as AddressInfo).port}`);
      }
    }
  }

  silence(from: number, to: number): void {
    this.silenced.add(`${from}>${to}`);
  }

  mend(): void {
    this.silenced.clear();
    this.flows.forEach((flow) => flow.pass());
  }

  /** Resets every connection of the node. */
  reset(node: number): void {
    for (const { from, to, source } of this.flows) {
      if ((from === node || to === node) && source.readyState === 'open') {
        source.resetAndDestroy();
      }
    }
  }

  close(): void {
    this.servers.forEach((server) => server.close());
    this.flows.forEach((flow) => flow.source.destroy());
  }

  private join(dialler: number, near: Socket, peer: number, far: Socket): void {
    const flows = [
      new Flow(dialler, peer, near, far, () => this.silenced.has(`${dialler}>${peer}`)),
      new Flow(peer, dialler, far, near, () => this.silenced.has(`${peer}>${dialler}`)),
    ];

    for (const flow of flows) {
      this.flows.add(flow);
      flow.source.on('close', () => {
        if (near.destroyed && far.destroyed) {
          flows.forEach((closed) => this.flows.delete(closed));
        }
      });
    }
  }
}
