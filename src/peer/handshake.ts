// Makes links. The dialler opens two sockets, and with a cluster secret both ends prove it on each. The dialler then
// says hello on each. The other side checks both, and answers on both once it has paired them, or says why it will not.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type NodeId, randomId } from '../base/ids.js';
import type { Env } from '../env/env.js';
import type { Socket } from '../env/peer-network.js';
import { type Hello, HelloSchema } from '../gen/towpath/internal/v1/handshake_pb.js';
import { type FramedSocket, FrameType, ProtocolError } from './frames.js';
import type { Lane } from './link.js';
import { type PendingListener, PendingSocket } from './pending-socket.js';
import { type Claim, makeChallenge, readChallenge, Transcript } from './secret-proof.js';

const PROTOCOL_VERSION = 1;
const MAX_PENDING_SOCKETS = 256;

/** Stands for a caller that has not said who it is, or has not proved it. */
export const UNKNOWN_NODE: NodeId = 0;

// Strangers are told these, so they name no node.
const ONE_SECRET =
  'one node has a cluster secret and the other has none; give all the same --cluster-secret-file';
const WRONG_PROOF =
  'the cluster secrets differ, or a proxy between the nodes ends TLS; give all the same --cluster-secret-file';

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

function wrongAddress({ from, to }: Claim, found: NodeId): string {
  return `node ${from} looked for node ${to} at the address of node ${found}; check --cluster and --node-id`;
}

function isSameClaim(left: Claim, right: Claim): boolean {
  return (['from', 'to', 'linkId', 'bulk'] as const).every((field) => left[field] === right[field]);
}

export class Handshaker {
  private readonly pending = new Set<PendingSocket>();

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'network'>,
    private readonly listener: HandshakeListener,
  ) {}

  /** Calls back if no link comes of it. */
  dial(peer: NodeId, address: string, onFailure: (reason: string) => void): void {
    const { clusterSecret } = this.listener.guard;
    const link = { from: this.listener.credentials().nodeId, to: peer, linkId: randomId(this.env.random) };
    let hasFailed = false;
    let provenCount = 0;

    const open = (): PendingSocket =>
      this.track(this.env.network.connect(address), {
        refused: (reason) => this.listener.refused(peer, reason),
        closed: (reason) => {
          if (!hasFailed) {
            hasFailed = true;
            this.abandon(peer, Object.values(sockets), reason);
            onFailure(reason);
          }
        },
      });
    const sockets = { control: open(), bulk: open() };

    if (clusterSecret === undefined) {
      this.greet(sockets, link);

      return;
    }

    // The first answer to a hello makes the link, so none is said until both sockets are proven.
    for (const socket of Object.values(sockets)) {
      this.proveAsDialler(socket, clusterSecret, { ...link, bulk: socket === sockets.bulk }, () => {
        provenCount += 1;

        if (provenCount === 2) {
          this.greet(sockets, link);
        }
      });
    }
  }

  accept(accepted: Socket): void {
    const { clusterSecret } = this.listener.guard;
    const socket = this.track(accepted);
    const refuseForSecret = (): void => this.refuse(socket, UNKNOWN_NODE, ONE_SECRET);

    if (this.pending.size > MAX_PENDING_SOCKETS) {
      socket.framed.close('too many handshakes');
    } else if (accepted.refusal !== undefined) {
      this.refuse(socket, UNKNOWN_NODE, accepted.refusal);
    } else if (clusterSecret === undefined) {
      socket.expect({
        [FrameType.hello]: (body) => this.answer(socket, fromBinary(HelloSchema, body)),
        [FrameType.challenge]: refuseForSecret,
      });
    } else {
      socket.expect({
        [FrameType.hello]: refuseForSecret,
        [FrameType.challenge]: (body) => this.proveAsAnswerer(socket, clusterSecret, body),
      });
    }
  }

  close(): void {
    for (const { framed } of this.pending) {
      framed.close('shutting down');
    }
  }

  private proveAsDialler(socket: PendingSocket, secret: string, claim: Claim, onProven: () => void): void {
    const dialler = makeChallenge(this.env.random, claim);

    socket.send(FrameType.challenge, dialler);
    socket.expect({
      [FrameType.challenge]: (answerer) => {
        const transcript = new Transcript(secret, socket.socket, { dialler, answerer });

        readChallenge(answerer);
        socket.send(FrameType.proof, transcript.proofBy('dialler'));
        socket.expect({
          [FrameType.proof]: (proof) =>
            transcript.isProofBy('answerer', proof) ? onProven() : this.hangUp(claim.to, WRONG_PROOF),
        });
      },
    });
  }

  private proveAsAnswerer(socket: PendingSocket, secret: string, dialler: Uint8Array): void {
    const claim = readChallenge(dialler);
    const answerer = makeChallenge(this.env.random);
    const transcript = new Transcript(secret, socket.socket, { dialler, answerer });
    const { nodeId } = this.listener.credentials();

    const onHello = (body: Buffer): void => {
      const hello = fromBinary(HelloSchema, body);

      if (!isSameClaim(hello, claim)) {
        throw new ProtocolError('the hello is not what was proved');
      }

      this.answer(socket, hello);
    };

    socket.send(FrameType.challenge, answerer);
    socket.expect({
      [FrameType.proof]: (proof) => {
        if (!transcript.isProofBy('dialler', proof)) {
          this.refuse(socket, UNKNOWN_NODE, WRONG_PROOF);
        } else if (claim.to !== nodeId) {
          // A proof from here would pass for that of the node that was looked for.
          this.refuse(socket, claim.from, wrongAddress(claim, nodeId));
        } else {
          socket.send(FrameType.proof, transcript.proofBy('answerer'));
          socket.expect({ [FrameType.hello]: onHello });
        }
      },
    });
  }

  private greet(sockets: Record<Lane, PendingSocket>, { to, linkId }: Omit<Claim, 'bulk'>): void {
    const onAnswer = (body: Buffer): void => {
      const mismatch = this.findMismatch(fromBinary(HelloSchema, body));

      return mismatch === undefined ? this.establish(to, sockets) : this.hangUp(to, mismatch);
    };

    for (const socket of Object.values(sockets)) {
      this.sayHello(socket, { to, linkId, bulk: socket === sockets.bulk });
      socket.expect({ [FrameType.hello]: onAnswer });
    }
  }

  private answer(socket: PendingSocket, hello: Hello): void {
    const mismatch = this.findMismatch(hello);
    const twin = [...this.pending].find(
      (other) => other.hello !== undefined && isSameClaim(other.hello, { ...hello, bulk: !hello.bulk }),
    );

    if (mismatch !== undefined) {
      this.refuse(socket, hello.from, mismatch);
    } else if (twin === undefined) {
      socket.hello = hello;
    } else {
      this.sayHello(socket, { to: hello.from });
      this.sayHello(twin, { to: hello.from });
      this.establish(
        hello.from,
        hello.bulk ? { control: twin, bulk: socket } : { control: socket, bulk: twin },
      );
    }
  }

  private findMismatch(hello: Hello): string | undefined {
    const { protocolVersion, from, to, founders, clusterId, hasAccessControl } = hello;
    const own = this.listener.credentials();

    if (protocolVersion !== PROTOCOL_VERSION) {
      return `node ${from} speaks peer protocol ${protocolVersion} and node ${own.nodeId} speaks ${PROTOCOL_VERSION}; run one release on both`;
    }

    if (to !== own.nodeId) {
      return wrongAddress(hello, own.nodeId);
    }

    if (founders.join() !== own.founders.join() || !this.listener.isPeer(from)) {
      return `node ${from} was founded with nodes ${founders.join()} and node ${to} with ${own.founders.join()}; give all the same --cluster and each its own --node-id`;
    }

    if (clusterId !== '' && own.clusterId !== '' && clusterId !== own.clusterId) {
      return `node ${from} belongs to cluster ${clusterId} and node ${to} to ${own.clusterId}; check --data-dir`;
    }

    // A node without access control would be a side door to the data of the others.
    if (hasAccessControl !== (this.listener.guard.hasAccessControl ?? false)) {
      const [guarded, open] = hasAccessControl ? [from, to] : [to, from];

      return `node ${guarded} has access control on and node ${open} has not; give all an --admin-password-file, or none`;
    }

    return undefined;
  }

  private sayHello(socket: PendingSocket, fields: Partial<Claim>): void {
    const { nodeId, founders, clusterId } = this.listener.credentials();
    const hello = {
      protocolVersion: PROTOCOL_VERSION,
      from: nodeId,
      founders: [...founders],
      clusterId,
      hasAccessControl: this.listener.guard.hasAccessControl,
      ...fields,
    };

    socket.send(FrameType.hello, toBinary(HelloSchema, create(HelloSchema, hello)));
  }

  /** How the answerer turns a peer away. */
  private refuse(socket: PendingSocket, peer: NodeId, reason: string): void {
    socket.refuse(reason);
    this.listener.refused(peer, reason);
  }

  /** How the dialler does. */
  private hangUp(peer: NodeId, reason: string): never {
    this.listener.refused(peer, reason);
    throw new ProtocolError(reason);
  }

  private abandon(peer: NodeId, sockets: readonly PendingSocket[], reason: string): void {
    for (const { framed, socket } of sockets) {
      framed.close(reason);

      if (socket.refusal !== undefined) {
        this.listener.refused(peer, socket.refusal);
      }
    }
  }

  private track(socket: Socket, listener?: PendingListener): PendingSocket {
    const pending: PendingSocket = new PendingSocket(this.env.clock, socket, {
      ...listener,
      closed: (reason) => {
        this.pending.delete(pending);
        listener?.closed(reason);
      },
    });

    this.pending.add(pending);

    return pending;
  }

  private establish(peer: NodeId, { control, bulk }: Record<Lane, PendingSocket>): void {
    for (const socket of [control, bulk]) {
      socket.stopTimer();
      this.pending.delete(socket);
    }

    this.listener.established(peer, { control: control.framed, bulk: bulk.framed });
  }
}
