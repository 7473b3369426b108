// Makes links. The dialler opens two sockets and says hello on each. The other side checks both, and answers on
// both once it has paired them, or says why it will not.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type NodeId, randomId } from '../base/ids.js';
import type { Env } from '../env/env.js';
import type { Socket } from '../env/peer-network.js';
import { type Hello, HelloSchema } from '../gen/towpath/internal/v1/handshake_pb.js';
import { FramedSocket, FrameType, ProtocolError } from './frames.js';
import type { Lane } from './link.js';

const PROTOCOL_VERSION = 1;
const HANDSHAKE_TIMEOUT_MS = 2000;
const MAX_PENDING_SOCKETS = 256;

/** Who this node is, as peers check it. */
export interface Credentials {
  readonly nodeId: NodeId;

  /** In order of id. */
  readonly founders: readonly NodeId[];

  /** Empty until it is known. */
  readonly clusterId: string;
}

/** How a node is guarded. Its peers must be guarded alike. */
export interface Guard {
  readonly clusterSecret?: string | undefined;
  readonly hasAccessControl?: boolean;
}

export interface HandshakeListener {
  readonly guard: Guard;
  credentials(): Credentials;
  isPeer(node: NodeId): boolean;
  established(peer: NodeId, sockets: Record<Lane, FramedSocket>): void;

  /** A node that speaks our protocol was turned away, or turned us away. That needs an operator. */
  refused(peer: NodeId, reason: string): void;
}

function decodeHello(type: number, body: Buffer): Hello {
  if (type !== FrameType.hello) {
    throw new ProtocolError('the first frame is no hello');
  }

  return fromBinary(HelloSchema, body);
}

export class Handshaker {
  /** The sockets whose handshake has not ended, with the hello of those that wait for their twin. */
  private readonly pending = new Map<FramedSocket, { hello?: Hello; stopTimer(): void }>();

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'network'>,
    private readonly listener: HandshakeListener,
  ) {}

  /** Calls back if no link comes of it. */
  dial(peer: NodeId, address: string, onFailure: (reason: string) => void): void {
    const linkId = randomId(this.env.random);
    let hasFailed = false;

    const open = (): FramedSocket =>
      this.track(
        this.env.network.connect(address),
        (hello) => {
          const refusal = hello.refusal || this.findMismatch(hello);

          if (refusal) {
            this.listener.refused(peer, refusal);
            throw new ProtocolError(refusal);
          }

          this.establish(peer, sockets);
        },
        (reason) => {
          if (!hasFailed) {
            hasFailed = true;
            Object.values(sockets).forEach((socket) => socket.close(reason));
            onFailure(reason);
          }
        },
      );
    const sockets = { control: open(), bulk: open() };

    this.sayHello(sockets.control, { to: peer, linkId, bulk: false });
    this.sayHello(sockets.bulk, { to: peer, linkId, bulk: true });
  }

  accept(socket: Socket): void {
    const framed: FramedSocket = this.track(socket, (hello) => this.answer(framed, hello));

    if (this.pending.size > MAX_PENDING_SOCKETS) {
      framed.close('too many handshakes');
    }
  }

  close(): void {
    for (const socket of this.pending.keys()) {
      socket.close('shutting down');
    }
  }

  private answer(socket: FramedSocket, hello: Hello): void {
    const refusal = this.findMismatch(hello);
    const twin = [...this.pending].find(
      ([other, { hello: waiting }]) =>
        other !== socket &&
        waiting?.linkId === hello.linkId &&
        waiting.from === hello.from &&
        waiting.bulk !== hello.bulk,
    )?.[0];

    if (refusal !== undefined) {
      // The dialler closes when it has read this, or else the timer does.
      this.sayHello(socket, { to: hello.from, refusal });
      this.listener.refused(hello.from, refusal);
    } else if (twin === undefined) {
      Object.assign(this.pending.get(socket) ?? {}, { hello });
    } else {
      this.sayHello(socket, { to: hello.from });
      this.sayHello(twin, { to: hello.from });
      this.establish(
        hello.from,
        hello.bulk ? { control: twin, bulk: socket } : { control: socket, bulk: twin },
      );
    }
  }

  private findMismatch({ protocolVersion, from, to, founders, clusterId }: Hello): string | undefined {
    const own = this.listener.credentials();

    if (protocolVersion !== PROTOCOL_VERSION) {
      return `node ${from} speaks peer protocol ${protocolVersion} and node ${own.nodeId} speaks ${PROTOCOL_VERSION}; run one release on both`;
    }

    if (to !== own.nodeId) {
      return `node ${from} looked for node ${to} at the address of node ${own.nodeId}; check --cluster and --node-id`;
    }

    if (founders.join() !== own.founders.join() || !this.listener.isPeer(from)) {
      return `node ${from} was founded with nodes ${founders.join()} and node ${to} with ${own.founders.join()}; give all the same --cluster and each its own --node-id`;
    }

    if (clusterId !== '' && own.clusterId !== '' && clusterId !== own.clusterId) {
      return `node ${from} belongs to cluster ${clusterId} and node ${to} to ${own.clusterId}; check --data-dir`;
    }

    return undefined;
  }

  private sayHello(
    socket: FramedSocket,
    fields: Partial<Pick<Hello, 'to' | 'linkId' | 'bulk' | 'refusal'>>,
  ): void {
    const { nodeId, founders, clusterId } = this.listener.credentials();
    const hello = {
      protocolVersion: PROTOCOL_VERSION,
      from: nodeId,
      founders: [...founders],
      clusterId,
      ...fields,
    };

    socket.send(FrameType.hello, [toBinary(HelloSchema, create(HelloSchema, hello))]);
  }

  private track(
    socket: Socket,
    onHello: (hello: Hello) => void,
    onClosed?: (reason: string) => void,
  ): FramedSocket {
    const framed = new FramedSocket(socket, {
      frame: (type, body) => onHello(decodeHello(type, body)),
      closed: (reason) => {
        this.release(framed);
        onClosed?.(reason);
      },
    });
    const timer = this.env.clock.after(HANDSHAKE_TIMEOUT_MS, () => framed.close('no answer'));

    this.pending.set(framed, { stopTimer: () => timer.cancel() });

    return framed;
  }

  private release(socket: FramedSocket): void {
    this.pending.get(socket)?.stopTimer();
    this.pending.delete(socket);
  }

  private establish(peer: NodeId, sockets: Record<Lane, FramedSocket>): void {
    Object.values(sockets).forEach((socket) => this.release(socket));
    this.listener.established(peer, sockets);
  }
}
