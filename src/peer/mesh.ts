// Keeps one link to each other node. Of any two nodes, the one with the higher id dials.

import type { NodeId } from '../base/ids.js';
import { every } from '../base/wait.js';
import type { Timer } from '../env/clock.js';
import type { Env } from '../env/env.js';
import type { FramedSocket } from './frames.js';
import { type Credentials, type Guard, Handshaker, UNKNOWN_NODE } from './handshake.js';
import { type Lane, Link, LINK_TICK_MS } from './link.js';

const REDIAL_MS = 5;

/** For each peer, and for strangers together, so that nobody can flood the log. */
const MAX_COMPLAINTS = 16;

export interface MeshListener {
  /** Gets every frame, and ignores the types that are not its own. An exception closes the link. */
  frame(link: Link, type: number, body: Buffer): void;

  /** Called before any frame of a later link to the same peer. */
  disconnected(link: Link): void;
}

export class Mesh {
  private readonly links = new Map<NodeId, Link>();
  private readonly dialling = new Set<NodeId>();
  private readonly listeners: MeshListener[] = [];
  private readonly handshaker: Handshaker;
  private addresses: ReadonlyMap<NodeId, string> = new Map();

  /** What was logged about failures to link, so that a retry does not log it again. */
  private readonly complaints = new Map<NodeId, Set<string>>();
  private ticker: Timer | undefined;
  private isPaused = false;
  private isLowHere = false;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'network' | 'logger'>,
    private readonly credentials: () => Credentials,
    guard: Guard = {},
  ) {
    this.handshaker = new Handshaker(env, {
      guard,
      credentials,
      isPeer: (node) => node !== credentials().nodeId && this.addresses.has(node),
      established: (peer, sockets) => this.establish(peer, sockets),
      refused: (peer, reason) => this.complain(this.addresses.has(peer) ? peer : UNKNOWN_NODE, reason),
    });
  }

  listen(listener: MeshListener): void {
    this.listeners.push(listener);
  }

  /** Every node's peer address. This node's own may be among them. */
  setAddresses(addresses: ReadonlyMap<NodeId, string>): void {
    this.addresses = addresses;
  }

  start(): void {
    this.ticker = every(this.env.clock, LINK_TICK_MS, () => this.tick());
    this.env.network.accept((socket) => (this.ticker ? this.handshaker.accept(socket) : socket.close()));
    this.tick();
  }

  linkTo(peer: NodeId): Link | undefined {
    return this.links.get(peer);
  }

  /** Whether the node is this one, or has a link to it. */
  reaches(node: NodeId): boolean {
    return node === this.credentials().nodeId || this.links.has(node);
  }

  /** As far as is known. A node that cannot be reached takes no writes anyway, and does not count. */
  isLowOnDisk(node: NodeId): boolean {
    return node === this.credentials().nodeId
      ? this.isLowHere
      : this.links.get(node)?.peerIsLowOnDisk === true;
  }

  /** Returns whether that is news. */
  announceLowOnDisk(isLow: boolean): boolean {
    if (isLow === this.isLowHere) {
      return false;
    }

    this.isLowHere = isLow;
    this.links.forEach((link) => link.ping(isLow));

    return true;
  }

  /** Stops or resumes taking bulk data from every peer. */
  setPaused(paused: boolean): void {
    if (paused !== this.isPaused) {
      this.isPaused = paused;
      this.links.forEach((link) => link.setPaused(paused));
    }
  }

  close(): void {
    this.ticker?.cancel();
    this.ticker = undefined;
    this.handshaker.close();
    this.links.forEach((link) => link.close('shutting down'));
  }

  private tick(): void {
    this.links.forEach((link) => link.tick(this.isLowHere));
    this.dialMissing();
  }

  private dialMissing(): void {
    for (const [peer, address] of this.ticker ? this.addresses : []) {
      if (peer < this.credentials().nodeId && !this.links.has(peer) && !this.dialling.has(peer)) {
        this.dialling.add(peer);
        this.handshaker.dial(peer, address, (reason) => {
          this.dialling.delete(peer);
          this.env.logger.debug({ peer, address, reason }, 'Could not reach a peer');
        });
      }
    }
  }

  private establish(peer: NodeId, sockets: Record<Lane, FramedSocket>): void {
    this.links.get(peer)?.close('replaced by a new connection');

    const link = new Link(peer, sockets, {
      frame: (source, type, body) => this.listeners.forEach((listener) => listener.frame(source, type, body)),
      closed: (source, reason) => {
        this.links.delete(peer);
        this.env.logger[this.ticker ? 'info' : 'debug']({ peer, reason }, 'Lost a peer');
        this.listeners.forEach((listener) => listener.disconnected(source));

        // The peer may be well, and have closed the link only to start afresh.
        if (this.ticker) {
          this.env.clock.after(REDIAL_MS, () => this.dialMissing());
        }
      },
    });

    link.setPaused(this.isPaused);
    link.ping(this.isLowHere);
    this.links.set(peer, link);
    this.dialling.delete(peer);
    this.complaints.delete(peer);
    this.complaints.delete(UNKNOWN_NODE);
    this.env.logger.info({ peer }, 'Connected to a peer');
  }

  private complain(peer: NodeId, reason: string): void {
    const logged = this.complaints.get(peer) ?? new Set();

    if (!logged.has(reason) && logged.size < MAX_COMPLAINTS) {
      this.complaints.set(peer, logged.add(reason));
      this.env.logger.error(
        { peer: peer === UNKNOWN_NODE ? undefined : peer, reason },
        'A peer connection was refused',
      );
    }
  }
}
