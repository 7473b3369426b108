// Keeps one link to each other node. Of any two nodes, the one with the higher id dials. The other does so too once it has
// waited a while, since the first may not know its address, or that it exists.

import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { FeatureLevel, LATEST_LEVEL, levelFromWire } from '../base/feature-level.js';
import type { NodeId } from '../base/ids.js';
import { every } from '../base/wait.js';
import type { Timer } from '../env/clock.js';
import type { Env } from '../env/env.js';
import type { Hello, Welcome } from '../gen/towpath/internal/v1/handshake_pb.js';
import type { Ban } from '../gen/towpath/internal/v1/metadata_pb.js';
import type { FramedSocket } from './frames.js';
import { Handshaker } from './handshake.js';
import { type Credentials, type Guard, UNKNOWN_NODE } from './hello.js';
import { type Lane, Link, LINK_TICK_MS } from './link.js';

const REDIAL_MS = 5;

/** How often the lower id dials. Two dials that cross may undo each other, so this is seldom. */
const REVERSE_DIAL_TICKS = 4;

/** Time for a removed node to finish its calls and leave by itself. */
const FAREWELL_MS = 5000;

/** For each peer, and for strangers together, so that nobody can flood the log. */
const MAX_COMPLAINTS = 16;

export interface MeshListener {
  connected?(link: Link): void;

  /** Gets every frame, and ignores the types that are not its own. An exception closes the link. */
  frame(link: Link, type: number, body: Buffer): void;

  /** Called before any frame of a later link to the same peer. */
  disconnected(link: Link): void;
}

export class Mesh {
  /** Answers the nodes that ask to join. */
  welcome = (_hello: Hello): Promise<Welcome> => Promise.reject(new TowpathError('UNAVAILABLE', 'not ready'));

  private readonly links = new Map<NodeId, Link>();
  private readonly hellos = new WeakMap<Link, Hello>();
  private clusterLevel: number = FeatureLevel.one;
  private bans: ReadonlyMap<string, Ban> = new Map();
  private readonly ownBan = new Deferred<Ban>();

  /** By peer: for how long there has been no link. */
  private readonly unlinkedTicks = new Map<NodeId, number>();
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
    private readonly guard: Guard = {},
  ) {
    this.handshaker = new Handshaker(env, {
      guard,
      credentials,
      clusterLevel: () => this.clusterLevel,
      isPeer: (node) => this.addresses.has(node),
      banOn: (directoryId) => this.bans.get(directoryId),
      directoryOf: (node) => this.helloOf(node)?.directoryId,
      established: (hello, sockets) => this.establish(hello, sockets),
      banned: (ban) => this.ownBan.resolve(ban),
      welcome: (hello) => this.welcome(hello),
      refused: (peer, reason) => this.complain(this.addresses.has(peer) ? peer : UNKNOWN_NODE, reason),
    });
  }

  /** Resolves when a peer says that this node's data directory may not come back. */
  get banned(): Promise<Ban> {
    return this.ownBan.promise;
  }

  /** The nodes that this one has a link to. */
  get linked(): NodeId[] {
    return [...this.links.keys()];
  }

  /** The other nodes that this one knows of, whether they are up or not. */
  get peers(): NodeId[] {
    const { nodeId } = this.credentials();

    return [...new Set([...this.addresses.keys(), ...this.links.keys()])].filter((node) => node !== nodeId);
  }

  listen(listener: MeshListener): void {
    this.listeners.push(listener);
  }

  /** Every node's peer address. This node's own may be among them. */
  setAddresses(addresses: ReadonlyMap<NodeId, string>): void {
    this.addresses = addresses;
    this.dialMissing();
  }

  /** A link that one of these directories has is closed after a while, and it gets no other. */
  setBans(bans: readonly Ban[]): void {
    const fresh = bans.filter(({ directoryId }) => !this.bans.has(directoryId)).map((ban) => ban.directoryId);

    this.bans = new Map(bans.map((ban) => [ban.directoryId, ban]));

    for (const link of this.links.values()) {
      if (fresh.includes(this.hellos.get(link)?.directoryId ?? '')) {
        this.env.clock.after(FAREWELL_MS, () => link.close('removed from the cluster'));
      }
    }
  }

  /** The cluster's, as far as this node knows. */
  get featureLevel(): number {
    return this.clusterLevel;
  }

  /** A node that does not support this level loses its link, and gets no other. */
  raiseFeatureLevel(level: number): void {
    this.clusterLevel = Math.max(this.clusterLevel, level);

    for (const [peer, link] of this.links) {
      if ((this.levelOf(peer) ?? level) < level) {
        link.close('it runs a release below the feature level of the cluster');
      }
    }
  }

  /** The highest feature level that a node supports. Absent while it cannot be reached. */
  levelOf(node: NodeId): number | undefined {
    const level =
      node === this.credentials().nodeId
        ? (this.guard.supportedLevel ?? LATEST_LEVEL)
        : this.helloOf(node)?.featureLevel;

    return level === undefined ? undefined : levelFromWire(level);
  }

  /** One try, which needs no start. */
  askToJoin(address: string, ownAddress: string): Promise<Hello> {
    return this.handshaker.askToJoin(address, ownAddress);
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

    for (const link of this.links.values()) {
      link.flush();
      link.close('shutting down');
    }
  }

  private tick(): void {
    this.links.forEach((link) => link.tick(this.isLowHere));

    for (const peer of this.addresses.keys()) {
      this.unlinkedTicks.set(peer, this.reaches(peer) ? 0 : (this.unlinkedTicks.get(peer) ?? 0) + 1);
    }

    this.dialMissing();
  }

  private helloOf(peer: NodeId): Hello | undefined {
    const link = this.links.get(peer);

    return link && this.hellos.get(link);
  }

  private dialMissing(): void {
    for (const [peer, address] of this.ticker ? this.addresses : []) {
      const isDue =
        peer < this.credentials().nodeId || (this.unlinkedTicks.get(peer) ?? 0) > REVERSE_DIAL_TICKS;

      if (isDue && !this.reaches(peer) && !this.dialling.has(peer)) {
        this.unlinkedTicks.set(peer, 0);
        this.dialling.add(peer);
        this.handshaker.dial(peer, address, (reason) => {
          this.dialling.delete(peer);
          this.env.logger.debug({ peer, address, reason }, 'Could not reach a peer');
        });
      }
    }
  }

  private establish(hello: Hello, sockets: Record<Lane, FramedSocket>): void {
    const peer = hello.from;

    this.links.get(peer)?.close('replaced by a new connection');

    const takesPieces = levelFromWire(hello.featureLevel) >= FeatureLevel.two;
    const link = new Link(this.env.clock, peer, takesPieces, sockets, {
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
    this.hellos.set(link, hello);
    this.unlinkedTicks.delete(peer);
    this.dialling.delete(peer);
    this.complaints.delete(peer);
    this.complaints.delete(UNKNOWN_NODE);
    this.env.logger.info({ peer }, 'Connected to a peer');
    this.listeners.forEach((listener) => listener.connected?.(link));
  }

  private complain(peer: NodeId, reason: string): void {
    const logged = this.complaints.get(peer) ?? new Set();

    // Both ends dial, so one fault is met twice, and by the answerer before it knows who calls.
    const isKnown = [...this.complaints].some(
      ([other, reasons]) => reasons.has(reason) && (other === peer || [other, peer].includes(UNKNOWN_NODE)),
    );

    if (!isKnown && logged.size < MAX_COMPLAINTS) {
      this.complaints.set(peer, logged.add(reason));
      this.env.logger.error(
        { peer: peer === UNKNOWN_NODE ? undefined : peer, reason },
        'A peer connection was refused',
      );
    }
  }
}
