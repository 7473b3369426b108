// Makes links. The dialler opens two sockets, and with a cluster secret both ends prove it on each. The dialler then
// says hello on each. The other side checks both, and answers on both once it has paired them, or says why it will not.
//
// A node that asks to join goes through the same steps on one socket, which ends with the answer.

import { fromBinary } from '@bufbuild/protobuf';
import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { type NodeId, randomId } from '../base/ids.js';
import type { Env } from '../env/env.js';
import type { Socket } from '../env/peer-network.js';
import { type Hello, HelloSchema, type Welcome } from '../gen/towpath/internal/v1/handshake_pb.js';
import type { Ban } from '../gen/towpath/internal/v1/metadata_pb.js';
import { type FramedSocket, FrameType, ProtocolError } from './frames.js';
import {
  encodeHello,
  type HelloFields,
  type Self,
  UNKNOWN_NODE,
  whyNotJoin,
  whyNotLink,
  wrongAddress,
} from './hello.js';
import type { Lane } from './link.js';
import { type PendingListener, PendingSocket } from './pending-socket.js';
import { type Claim, makeChallenge, readChallenge, Transcript } from './secret-proof.js';

const MAX_PENDING_SOCKETS = 256;

// Strangers are told these, so they name no node.
const ONE_SECRET =
  'one node has a cluster secret and the other has none; give all the same --cluster-secret-file';
const WRONG_PROOF =
  'the cluster secrets differ, or a proxy between the nodes ends TLS; give all the same --cluster-secret-file';

export interface HandshakeListener extends Self {
  established(hello: Hello, sockets: Record<Lane, FramedSocket>): void;

  /** A node that speaks our protocol was turned away, or turned us away. That needs an operator. */
  refused(peer: NodeId, reason: string): void;

  /** A peer says that this node's data directory may not come back. */
  banned(ban: Ban): void;

  /** Lets in a node that asks to join. A transient failure leaves it to ask again. */
  welcome(hello: Hello): Promise<Welcome>;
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
        refused: ({ refusal, ban }) =>
          ban ? this.listener.banned(ban) : this.listener.refused(peer, refusal),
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

  /** Resolves with the answer of the node at the address. Only a failure that is retryable may pass. */
  askToJoin(address: string, joiningAddress: string): Promise<Hello> {
    const { clusterSecret } = this.listener.guard;
    const from = this.listener.credentials().nodeId;
    const claim = { from, to: UNKNOWN_NODE, linkId: randomId(this.env.random), bulk: false };
    const answer = new Deferred<Hello>();
    const refused = (reason: string): void =>
      answer.reject(
        new TowpathError('CANNOT_START', `Node ${from} cannot join through ${address}: ${reason}.`),
      );
    const socket: PendingSocket = this.track(this.env.network.connect(address), {
      refused: ({ refusal, ban }) => (ban ? this.listener.banned(ban) : refused(refusal)),
      closed: (reason) =>
        socket.socket.refusal === undefined
          ? answer.reject(new TowpathError('UNAVAILABLE', reason))
          : refused(socket.socket.refusal),
    });

    const ask = (): void => {
      this.sayHello(socket, { ...claim, joiningAddress });
      socket.expect({ [FrameType.hello]: (body) => answer.resolve(fromBinary(HelloSchema, body)) });
    };

    if (clusterSecret === undefined) {
      ask();
    } else {
      this.proveAsDialler(socket, clusterSecret, claim, ask);
    }

    return answer.promise.finally(() => socket.framed.close('answered'));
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
        } else if (claim.to !== nodeId && claim.to !== UNKNOWN_NODE) {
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
      const hello = fromBinary(HelloSchema, body);
      const mismatch = whyNotLink(this.listener, hello);

      return mismatch === undefined
        ? this.establish({ ...hello, from: to }, sockets)
        : this.hangUp(to, mismatch);
    };

    for (const socket of Object.values(sockets)) {
      this.sayHello(socket, { to, linkId, bulk: socket === sockets.bulk });
      socket.expect({ [FrameType.hello]: onAnswer });
    }
  }

  private answer(socket: PendingSocket, hello: Hello): void {
    if (hello.to === UNKNOWN_NODE && hello.joiningAddress !== '') {
      void this.answerNewcomer(socket, hello);

      return;
    }

    const mismatch = whyNotLink(this.listener, hello);
    const twin = [...this.pending].find(
      (other) => other.hello !== undefined && isSameClaim(other.hello, { ...hello, bulk: !hello.bulk }),
    );

    if (mismatch !== undefined) {
      this.refuse(socket, hello.from, mismatch, this.listener.banOn(hello.directoryId));
    } else if (twin === undefined) {
      socket.hello = hello;
    } else {
      this.sayHello(socket, { to: hello.from });
      this.sayHello(twin, { to: hello.from });
      this.establish(hello, hello.bulk ? { control: twin, bulk: socket } : { control: socket, bulk: twin });
    }
  }

  private async answerNewcomer(socket: PendingSocket, hello: Hello): Promise<void> {
    const obstacle = whyNotJoin(this.listener, hello);

    if (obstacle !== undefined) {
      return this.refuse(socket, UNKNOWN_NODE, obstacle);
    }

    try {
      this.sayHello(socket, { to: hello.from, welcome: await this.listener.welcome(hello) });
    } catch (error) {
      const failure = TowpathError.from(error);

      if (failure.retryable) {
        socket.framed.close(failure.message);
      } else {
        this.refuse(socket, UNKNOWN_NODE, failure.message);
      }
    }
  }

  private sayHello(socket: PendingSocket, fields: HelloFields): void {
    socket.send(FrameType.hello, encodeHello(this.listener, fields));
  }

  /** How the answerer turns a peer away. */
  private refuse(socket: PendingSocket, peer: NodeId, reason: string, ban?: Ban): void {
    socket.refuse(reason, ban);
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

  private establish(hello: Hello, { control, bulk }: Record<Lane, PendingSocket>): void {
    for (const socket of [control, bulk]) {
      socket.stopTimer();
      this.pending.delete(socket);
    }

    this.listener.established(hello, { control: control.framed, bulk: bulk.framed });
  }
}
