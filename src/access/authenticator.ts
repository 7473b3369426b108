// Finds out whose a token is, and for how long that holds.

import { TowpathError } from '../base/error.js';
import { HOUR_MS } from '../base/units.js';
import type { Env } from '../env/env.js';
import type { ScramVerifier } from '../gen/towpath/internal/v1/access_pb.js';
import {
  type AccessState,
  ADMIN,
  ANONYMOUS,
  isUser,
  KEY_PREFIX,
  type Principal,
  type UserInfo,
} from '../metadata/access/access-state.js';
import { passwordSalting, SALT_BYTES, type Salting, SECRET_SALTING, verifierOf } from './scram.js';
import { hashOf, isSameHash, newSessionToken, normalizePassword, userIdOf } from './secrets.js';
import { type Attempt, SignInThrottle } from './sign-in-throttle.js';

/** Sign-ins are refused while this many wait for their hash. */
const MAX_WAITING_PASSWORDS = 64;

/** Longer than any name, and bounds the throttle's keys. */
const MAX_NAME_LENGTH = 80;

const LOCAL_SESSION_MS = HOUR_MS;
const MAX_LOCAL_SESSIONS = 256;

const WRONG_SECRET = 'The key or the secret is wrong, or no longer valid. Check the token.';
const WRONG_PASSWORD = 'The name or the password is wrong, or no longer valid. Check the token.';
const WRONG_PROOF =
  'The name or the secret is wrong, or no longer valid. One that was set before feature level 2 works only with PLAIN, until it is changed.';
const NO_SESSION =
  'The token is not valid. Give KEY:SECRET or NAME:PASSWORD, or if a session has ended, run "towpath login" again.';

export type Proof =
  { readonly kind: 'none' | 'secret' | 'password' } | { readonly kind: 'session'; readonly hash: Buffer };

export interface Identity {
  readonly principal: Principal;
  readonly proof: Proof;

  /** Throws once the credentials no longer hold. It is cheap. */
  verify(): void;
}

export const UNCHECKED: Identity = { principal: ANONYMOUS, proof: { kind: 'none' }, verify() {} };

export function missingCredentials(): TowpathError {
  return new TowpathError(
    'UNAUTHENTICATED',
    'Access control is on, and the call has no credentials. Give a token, or run "towpath login".',
  );
}

function identityOf(
  principal: Principal | undefined,
  proof: Proof,
  holds: () => boolean,
  refusal: string,
): Identity {
  const verify = (): void => {
    if (principal === undefined || !holds()) {
      throw new TowpathError('UNAUTHENTICATED', refusal);
    }
  };

  verify();

  return { principal: principal as Principal, proof, verify };
}

function refuseProof(): never {
  throw new TowpathError('UNAUTHENTICATED', WRONG_PROOF);
}

function splitToken(token: string): { name: string; secret: string } {
  const colon = token.indexOf(':');

  return { name: token.slice(0, Math.min(colon, MAX_NAME_LENGTH)), secret: token.slice(colon + 1) };
}

function quickHashOf(name: string, password: string, user: UserInfo | undefined): Buffer {
  return hashOf(`${name}:${password}:${user?.kind.value.passwordHash}`);
}

export class Authenticator {
  private readonly throttle: SignInThrottle;

  /** Spares a user's later calls the slow hash. A user who is changed is a new key. */
  private readonly proven = new WeakMap<UserInfo, Buffer>();

  /** By the token's hash, so that calls with the same one share the work. */
  private readonly proving = new Map<string, Promise<boolean>>();

  /** When each session ends that was opened without a quorum, by its hash. */
  private readonly localSessions = new Map<string, number>();

  /** Made when SCRAM is first used. */
  private saltSeed: Buffer | undefined;
  private adminVerifier: Promise<ScramVerifier> | undefined;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'passwords'>,
    private readonly access: AccessState,
    private readonly adminPassword: string,
  ) {
    this.throttle = new SignInThrottle(env.clock);
  }

  async identify(token: string, host: string): Promise<Identity> {
    return this.recognize(token, host) ?? this.byPassword(token, host);
  }

  /** Like `identify`, but at once. Nothing for a password that has yet to go through the slow hash. */
  recognize(token: string, host: string): Identity | undefined {
    if (!token.includes(':')) {
      return this.bySession(token);
    }

    const { name, secret } = splitToken(token);

    if (name.startsWith(KEY_PREFIX)) {
      return this.bySecret(name, hashOf(secret));
    }

    const user = this.userNamed(name);
    const known = user && this.proven.get(user);

    if (known === undefined || !isSameHash(known, quickHashOf(name, normalizePassword(secret), user))) {
      return undefined;
    }

    this.throttle.check({ name, host });

    return this.identityByPassword(user, true);
  }

  /** How a client is to stretch its secret for SCRAM. A name that is not known gets an answer that looks the same. */
  saltingOf(name: string): Salting {
    if (name.startsWith(KEY_PREFIX)) {
      return SECRET_SALTING;
    }

    this.saltSeed ??= this.env.random.bytes(SALT_BYTES);

    return (
      this.userNamed(name)?.kind.value.scram ??
      passwordSalting(hashOf(this.saltSeed.toString('hex') + name).subarray(0, SALT_BYTES))
    );
  }

  /** `proves` tries the client's SCRAM proof on a verifier. */
  async byProof(
    name: string,
    host: string,
    proves: (verifier: ScramVerifier | undefined) => boolean,
  ): Promise<Identity> {
    if (name.startsWith(KEY_PREFIX)) {
      const stored = this.access.applicationsByKey.get(name)?.kind.value;
      const hash = proves(stored?.scram)
        ? stored?.secretHash
        : proves(stored?.formerScram)
          ? stored?.formerSecretHash
          : undefined;

      return hash === undefined ? refuseProof() : this.bySecret(name, hash);
    }

    const attempt = { name: name.slice(0, MAX_NAME_LENGTH), host };
    const adminVerifier =
      name === ADMIN
        ? await (this.adminVerifier ??= verifierOf(
            this.env.passwords,
            this.adminPassword,
            this.saltingOf(ADMIN),
          ))
        : undefined;
    const user = this.userNamed(name);

    this.throttle.check(attempt);

    if (!proves(adminVerifier ?? user?.kind.value.scram)) {
      this.throttle.charge(attempt);
      refuseProof();
    }

    return this.identityByPassword(user, true);
  }

  /** Whom a token names, if there is such a one. Anything else might be a password in the wrong place. */
  claimantOf(token: string): Principal {
    const { principalsById, principalsByName, applicationsByKey } = this.access;
    const name = token.slice(0, Math.max(token.indexOf(':'), 0));

    return (
      applicationsByKey.get(name) ??
      principalsByName.get(name) ??
      principalsById.get(userIdOf(token) ?? 0) ??
      ANONYMOUS
    );
  }

  /** It counts once its hash is in the metadata, or is kept here. */
  newSession({ id }: Principal): { token: string; hash: Buffer } {
    const token = newSessionToken(this.env.random, id);

    return { token, hash: hashOf(token + this.stampOf(id)) };
  }

  /** Returns when the session ends. */
  keepLocally(hash: Buffer): number {
    const expireTimeMs = this.env.clock.wallMs() + LOCAL_SESSION_MS;

    this.localSessions.set(hash.toString('hex'), expireTimeMs);

    if (this.localSessions.size > MAX_LOCAL_SESSIONS) {
      this.localSessions.delete(this.localSessions.keys().next().value as string);
    }

    return expireTimeMs;
  }

  /** Returns whether the session was one of those kept here. */
  forgetLocally(hash: Buffer): boolean {
    return this.localSessions.delete(hash.toString('hex'));
  }

  private bySecret(key: string, hash: Uint8Array): Identity {
    const holds = (): boolean => {
      const stored = this.access.applicationsByKey.get(key)?.kind.value;

      return (
        stored !== undefined &&
        (isSameHash(hash, stored.secretHash) ||
          (isSameHash(hash, stored.formerSecretHash) && this.env.clock.wallMs() < stored.overlapEndTimeMs))
      );
    };

    return identityOf(this.access.applicationsByKey.get(key), { kind: 'secret' }, holds, WRONG_SECRET);
  }

  private bySession(token: string): Identity {
    const id = userIdOf(token) ?? 0;
    const stamp = this.stampOf(id);
    const hash = hashOf(token + stamp);
    const holds = (): boolean => {
      const stored = this.userOf(id)?.kind.value.sessions.find((session) => isSameHash(hash, session.hash));
      const expireTimeMs = stored?.expireTimeMs ?? this.localSessions.get(hash.toString('hex')) ?? 0;

      return this.stampOf(id) === stamp && this.env.clock.wallMs() < expireTimeMs;
    };

    return identityOf(this.userOf(id), { kind: 'session', hash }, holds, NO_SESSION);
  }

  private async byPassword(token: string, host: string): Promise<Identity> {
    const { name, secret } = splitToken(token);
    const user = this.userNamed(name);
    const stamp = user && this.stampOf(user.id);
    const isRight = await this.prove({ name, host }, user, normalizePassword(secret));

    return this.identityByPassword(user, isRight && this.stampOf(user?.id ?? 0) === stamp);
  }

  /** It holds until the password changes. */
  private identityByPassword(user: UserInfo | undefined, isRight: boolean): Identity {
    const id = user?.id ?? 0;
    const stamp = this.stampOf(id);

    return identityOf(
      user,
      { kind: 'password' },
      () => isRight && this.stampOf(id) === stamp,
      WRONG_PASSWORD,
    );
  }

  private async prove(attempt: Attempt, user: UserInfo | undefined, password: string): Promise<boolean> {
    const hash = quickHashOf(attempt.name, password, user);
    const key = hash.toString('hex');
    const shared = this.proving.get(key);

    if (shared !== undefined) {
      return shared;
    }

    this.throttle.check(attempt);

    if (this.proving.size >= MAX_WAITING_PASSWORDS) {
      throw new TowpathError('SIGN_IN_THROTTLED', 'Too many sign-ins are waiting. Try again in a moment.');
    }

    const forgive = this.throttle.charge(attempt);
    const proof = this.compare(user, password).finally(() => this.proving.delete(key));

    this.proving.set(key, proof);

    if ((await proof) && user !== undefined) {
      forgive();
      this.proven.set(user, hash);
    }

    return proof;
  }

  private async compare(user: UserInfo | undefined, password: string): Promise<boolean> {
    return user?.name === ADMIN
      ? isSameHash(hashOf(password), hashOf(normalizePassword(this.adminPassword)))
      : this.env.passwords.verify(password, user?.kind.value.passwordHash);
  }

  private userNamed(name: string): UserInfo | undefined {
    return this.userOf(this.access.principalsByName.get(name)?.id ?? 0);
  }

  private userOf(id: number): UserInfo | undefined {
    const principal = this.access.principalsById.get(id);

    return isUser(principal) ? principal : undefined;
  }

  /** Changes with the user's password, and is gone with the user. */
  private stampOf(id: number): string | undefined {
    const user = this.userOf(id);

    return user?.name === ADMIN ? this.adminPassword : user?.kind.value.passwordHash;
  }
}
