// How the two ends of a socket prove the cluster secret to each other, without sending it.
//
//   dialler                                         answerer
//   challenge: nonce, node ids, link id, lane  -->
//                                              <--  challenge: nonce
//   proof                                      -->
//                                              <--  proof
//
//   proof = HMAC-SHA-256(secret, role, both challenges, the TLS session's binding)
//
// The nonces defeat a replay, the roles a reflection, and the binding a relay between two TLS sessions. The dialler
// proves first, so a stranger who calls gets nothing to test guesses against. An answerer that takes two secrets proves the
// one that the dialler did.

import { createHmac, timingSafeEqual } from 'node:crypto';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Socket } from '../env/peer-network.js';
import type { Random } from '../env/random.js';
import { type Challenge, ChallengeSchema } from '../gen/towpath/internal/v1/handshake_pb.js';
import { ProtocolError } from './frames.js';

const NONCE_BYTES = 32;

export type Role = 'dialler' | 'answerer';

/** What a dialler says that a socket is for. */
export type Claim = Pick<Challenge, 'from' | 'to' | 'linkId' | 'bulk'>;

export function makeChallenge(random: Random, claim?: Claim): Uint8Array {
  return toBinary(ChallengeSchema, create(ChallengeSchema, { ...claim, nonce: random.bytes(NONCE_BYTES) }));
}

export function readChallenge(body: Uint8Array): Claim {
  const challenge = fromBinary(ChallengeSchema, body);

  if (challenge.nonce.length !== NONCE_BYTES) {
    throw new ProtocolError('the challenge has no nonce');
  }

  return challenge;
}

export class Transcript {
  constructor(
    private readonly secret: string,
    private readonly socket: Socket,
    private readonly challenges: Readonly<Record<Role, Uint8Array>>,
  ) {}

  proofBy(role: Role): Buffer {
    const { dialler, answerer } = this.challenges;
    const binding = this.socket.sessionBinding?.() ?? new Uint8Array(0);
    const hmac = createHmac('sha256', this.secret).update(`towpath peer proof by the ${role}\n`);

    // With their lengths, so that no byte can be passed off as part of its neighbour.
    for (const part of [dialler, answerer, binding]) {
      hmac.update(`${part.length}:`).update(part);
    }

    return hmac.digest();
  }

  isProofBy(role: Role, proof: Uint8Array): boolean {
    const expected = this.proofBy(role);

    return proof.length === expected.length && timingSafeEqual(proof, expected);
  }
}
