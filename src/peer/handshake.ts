// Makes links. The dialler opens two sockets, and with a cluster secret both ends prove it on each. The dialler then
// says hello on each. The other side checks both, and answers on both once it has paired them, or says why it will not.
//
// A node that asks to join goes through the same steps on one socket, which ends with the answer.
//
// A dialler leaves out the secret and TLS while they are optional, since its peer may not have them yet. If it is told
// that it lacks one, it calls again with that. No answer ever makes it call again with less.

import { fromBinary } from '@bufbuild/protobuf';
import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { type NodeId, randomId } from '../base/ids.js';
import { type Protection, PROTECTIONS } from '../base/protection.js';
import type { Env } from '../env/env.js';
import type { Socket } from '../env/peer-network.js';
import { type Hello, HelloSchema, type Welcome } from '../gen/towpath/internal/v1/handshake_pb.js';
import type { Ban } from '../gen/towpath/internal/v1/metadata_pb.js';
import { type FramedSocket, FrameType, ProtocolError } from './frames.js';
import {
  encodeHello,
  type HelloFields,
  JOIN_NEEDS_SECRET,
  type Self,
  UNKNOWN_NODE,
  whyNotJoin,
  whyNotLink,
  wrongAddress,
} from './hello.js';
import type { Lane } from './link.js';
import { type PendingListener, PendingSocket, type Refusal } from './pending-socket.js';
import { type Claim, makeChallenge, readChallenge, Transcript } from './secret-proof.js';

const MAX_PENDING_SOCKETS = 256;

// Strangers are told these, so they name no node.
const ONE_SECRET =
  'one node has a cluster secret and the other has none; give all the same --cluster-secret-file, or go by rounds of --phase-in';
const WRONG_PROOF =
  'the cluster secrets differ, or a proxy between the nodes ends TLS; give all the same --cluster-secret-file, or rotate it by rounds of --accept-cluster-secret-file';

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

/** What a dialler leaves out of its next call, if a refusal is worth one. */
function afterRefusal(omitted: readonly Protection[], { lacks }: Refusal): Protection[] | undefined {
  const rest = omitted.filter((protection) => protection !== lacks);

  return rest.length < omitted.length ? rest : undefined;
}

export class Handshaker {
  private readonly pending = new Set<PendingSocket>();

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'network'>,
    private readonly listener: HandshakeListener,
  ) {}

  private get optional(): Protection[] {
    return PROTECTIONS.filter((protection) => this.listener.guard.phaseIn?.[protection] === 'optional');
  }

  /** Calls back if no link comes of it. */
  dial(peer: NodeId, address: string, onFailure: (reason: string) => void, omitted = this.optional): void {
    const clusterSecret = omitted.includes('secret') ? undefined : this.listener.guard.clusterSecret;
    const link = { from: this.listener.credentials().nodeId, to: peer, linkId: randomId(this.env.random) };
    let hasFailed = false;
    let provenCount = 0;
    let omittedNext: Protection[] | undefined;

    const open = (): PendingSocket =>
      this.track(this.env.network.connect(address, { isPlain: omitted.includes('tls') }), {
        refused: (answer) => {
          omittedNext = afterRefusal(omitted, answer);

          if (answer.ban) {
            this.listener.banned(answer.ban);
          } else if (omittedNext === undefined) {
            this.listener.refused(peer, answer.refusal);
          }
        },
        closed: (reason) => {
          if (hasFailed) {
            return;
          }

          hasFailed = true;
          this.abandon(peer, Object.values(sockets), reason);

          return omittedNext ? this.dial(peer, address, onFailure, omittedNext) : onFailure(reason);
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
  askToJoin(address: string, joiningAddress: string, omitted = this.optional): Promise<Hello> {
    const clusterSecret = omitted.includes('secret') ? undefined : this.listener.guard.clusterSecret;
    const from = this.listener.credentials().nodeId;
    const claim = { from, to: UNKNOWN_NODE, linkId: randomId(this.env.random), bulk: false };
    const answer = new Deferred<Hello>();
    const refused = (reason: string): void =>
      answer.reject(
        new TowpathError('CANNOT_START', `Node ${from} cannot join through ${address}: ${reason}.`),
      );
    const connection = this.env.network.connect(address, { isPlain: omitted.includes('tls') });
    let omittedNext: Protection[] | undefined;

    const socket: PendingSocket = this.track(connection, {
      refused: (refusal) => {
        omittedNext = afterRefusal(omitted, refusal);

        return refusal.ban ? this.listener.banned(refusal.ban) : refused(refusal.refusal);
      },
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

    return answer.promise
      .finally(() => socket.framed.close('answered'))
      .catch((error: unknown) =>
        omittedNext ? this.askToJoin(address, joiningAddress, omittedNext) : Promise.reject(error),
      );
  }

  accept(accepted: Socket): void {
    const { clusterSecret, acceptedClusterSecret } = this.listener.guard;
    const secrets = [clusterSecret, acceptedClusterSecret].filter((secret) => secret !== undefined);
    const needsProof = secrets.length > 0 && !this.optional.includes('secret');
    const socket = this.track(accepted);

    if (this.pending.size > MAX_PENDING_SOCKETS) {
      socket.framed.close('too many handshakes');
    } else if (accepted.refusal !== undefined) {
      this.refuse(socket, UNKNOWN_NODE, accepted.refusal, { lacks: socket.isTls ? undefined : 'tls' });
    } else {
      socket.expect({
        [FrameType.hello]: (body) =>
          needsProof
            ? this.refuse(socket, UNKNOWN_NODE, ONE_SECRET, { lacks: 'secret' })
            : this.answer(socket, fromBinary(HelloSchema, body)),
        [FrameType.challenge]: (body) =>
          secrets.length === 0
            ? this.refuse(socket, UNKNOWN_NODE, ONE_SECRET)
            : this.proveAsAnswerer(socket, secrets, body),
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
          [FrameType.proof]: (proof) => {
            socket.isProven = transcript.isProofBy('answerer', proof);

            return socket.isProven ? onProven() : this.hangUp(claim.to, WRONG_PROOF);
          },
        });
      },
    });
  }

  private proveAsAnswerer(socket: PendingSocket, secrets: readonly string[], dialler: Uint8Array): void {
    const claim = readChallenge(dialler);
    const answerer = makeChallenge(this.env.random);
    const transcripts = secrets.map((secret) => new Transcript(secret, socket.socket, { dialler, answerer }));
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
        const transcript = transcripts.find((candidate) => candidate.isProofBy('dialler', proof));

        if (transcript === undefined) {
          this.refuse(socket, UNKNOWN_NODE, WRONG_PROOF);
        } else if (claim.to !== nodeId && claim.to !== UNKNOWN_NODE) {
          // A proof from here would pass for that of the node that was looked for.
          this.refuse(socket, claim.from, wrongAddress(claim, nodeId));
        } else {
          socket.isProven = true;
          socket.send(FrameType.proof, transcript.proofBy('answerer'));
          socket.expect({ [FrameType.hello]: onHello });
        }
      },
    });
  }

  private greet(sockets: Record<Lane, PendingSocket>, { to, linkId }: Omit<Claim, 'bulk'>): void {
    const onAnswer = (body: Buffer): void => {
      const hello = fromBinary(HelloSchema, body);
      const mismatch = whyNotLink(this.listener, hello, sockets.control);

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

    const mismatch = whyNotLink(this.listener, hello, socket);
    const twin = [...this.pending].find(
      (other) => other.hello !== undefined && isSameClaim(other.hello, { ...hello, bulk: !hello.bulk }),
    );

    if (mismatch !== undefined) {
      this.refuse(socket, hello.from, mismatch, { ban: this.listener.banOn(hello.directoryId) });
    } else if (twin === undefined) {
      socket.hello = hello;
    } else {
      this.sayHello(socket, { to: hello.from });
      this.sayHello(twin, { to: hello.from });
      this.establish(hello, hello.bulk ? { control: twin, bulk: socket } : { control: socket, bulk: twin });
    }
  }

  private async answerNewcomer(socket: PendingSocket, hello: Hello): Promise<void> {
    const obstacle = whyNotJoin(this.listener, hello, socket);

    if (obstacle !== undefined) {
      const mayProve = obstacle === JOIN_NEEDS_SECRET && this.optional.includes('secret');

      return this.refuse(socket, UNKNOWN_NODE, obstacle, { lacks: mayProve ? 'secret' : undefined });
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

  /** How the answerer turns a peer away. During a phase it is usual for a first call to lack that protection. */
  private refuse(
    socket: PendingSocket,
    peer: NodeId,
    reason: string,
    { ban, lacks }: { ban?: Ban; lacks?: Protection } = {},
  ): void {
    socket.refuse({ refusal: reason, ban, lacks });

    if (lacks === undefined || this.listener.guard.phaseIn?.[lacks] === undefined) {
      this.listener.refused(peer, reason);
    }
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
