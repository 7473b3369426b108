// The one way in, whatever the protocol. The gate finds out who calls, checks what they may do, and audits denials.
//
// A refusal always rests on metadata that a quorum has confirmed since it was asked for. So does a permission, unless
// it is for a write and the node's metadata is fresh. The gate then answers at once, with no promise.

import { create } from '@bufbuild/protobuf';
import {
  type Authenticator,
  type Identity,
  missingCredentials,
  type Proof,
  UNCHECKED,
} from '../access/authenticator.js';
import { type Permit, refuse, type Right } from '../access/permit.js';
import type { Permits } from '../access/permits.js';
import type { Requester } from '../access/rules.js';
import type { ScramExchange } from '../access/scram.js';
import { present } from '../base/assert.js';
import { isDenial, TowpathError } from '../base/error.js';
import { isClosed } from '../base/protection.js';
import { checkTreeName } from '../base/topic-name.js';
import { abortable, onAbort } from '../base/wait.js';
import { type Author, AuthorSchema } from '../gen/towpath/internal/v1/peer_pb.js';
import { ANONYMOUS, type Principal } from '../metadata/access/access-state.js';
import type { Metadata } from '../metadata/metadata.js';
import type { Account, Connection } from '../quota/account.js';
import type { Accounts } from '../quota/accounts.js';
import type { Audit, AuditedCall } from './audit/audit.js';

export interface Credentials {
  /** `KEY:SECRET`, `NAME:PASSWORD` or a session's token, if the client gave one. */
  readonly token?: string | undefined;

  /** For a client that proves itself in another way, or has already. `token` is then only `NAME:`, whom it claims to be. */
  readonly identify?: (authenticator: Authenticator, host: string) => Identity | Promise<Identity>;

  /** `host:port`, if the transport knows it. */
  readonly clientAddress?: string | undefined;

  /** Counts against an application's quota. */
  readonly connection?: Connection | undefined;
}

/** What a call or a connection wants to be let in for. */
export interface Purpose {
  /** Its name in the audit log. */
  readonly action: string;

  /** Gives the reason for a denial, or nothing. Default: valid credentials are enough. */
  readonly whyNot?: (requester: Requester) => string | undefined;

  /** Whether fresh metadata is enough to let it in. Default: a quorum is asked first. */
  readonly trustsFresh?: boolean;

  /** Whether it is a stream or a connection, which lasts until it is cancelled. */
  readonly isLasting?: boolean;
}

/** Told of each caller without credentials while those are optional. It returns what to call when that one has gone. */
export type AnonymousObserver = (host: string, action: string) => () => void;

/** The signal is read only if the gate has to wait, so it may be a `Deadline`. */
export interface Cancellation {
  readonly signal: AbortSignal;
}

export class Gate {
  constructor(
    readonly metadata: Metadata,
    readonly permits: Permits,

    /** Absent while access control is off. */
    private readonly authenticator: Authenticator | undefined,
    readonly audit: Audit,
    readonly accounts: Accounts,
    private readonly observeAnonymous?: AnonymousObserver,
  ) {}

  /** Whether a caller must have credentials. */
  get isEnforced(): boolean {
    return isClosed(this.permits.stage);
  }

  /** Answers a client's first SCRAM message. Its last one makes the credentials to be admitted with. */
  async beginScram(
    exchange: ScramExchange,
    { signal }: Cancellation,
  ): Promise<{ challenge: string; credentialsOf: (clientFinal: string) => Credentials }> {
    const { name } = exchange;

    await this.metadata.refresh(signal);

    return {
      challenge: exchange.challenge(
        present(this.authenticator, 'SCRAM needs access control').saltingOf(name),
      ),
      credentialsOf: (clientFinal) => ({
        token: `${name}:`,
        identify: (authenticator, host) =>
          authenticator.byProof(name, host, (verifier) => exchange.proves(clientFinal, verifier)),
      }),
    };
  }

  /** Authenticates, and applies the purpose's rule. It never throws: a refusal is a rejected promise. */
  admit(credentials: Credentials, purpose: Purpose, cancellation: Cancellation): Caller | Promise<Caller> {
    const { authenticator } = this;

    if (authenticator === undefined) {
      return new Caller(this, UNCHECKED, purpose, credentials.clientAddress);
    }

    if (!credentials.token && !this.isEnforced) {
      return this.admitAnonymous(credentials, purpose, cancellation);
    }

    return (
      (purpose.trustsFresh && credentials.identify === undefined && this.metadata.isFresh()
        ? this.tryAdmit(authenticator, credentials, purpose)
        : undefined) ?? this.confirmAndAdmit(authenticator, credentials, purpose, cancellation)
    );
  }

  private admitAnonymous(
    { clientAddress }: Credentials,
    purpose: Purpose,
    cancellation: Cancellation,
  ): Caller {
    const leave = this.observeAnonymous?.(hostOf(clientAddress), purpose.action);

    if (leave !== undefined && purpose.isLasting) {
      onAbort(cancellation.signal, leave);
    } else {
      leave?.();
    }

    return new Caller(this, UNCHECKED, purpose, clientAddress);
  }

  private tryAdmit(
    authenticator: Authenticator,
    { token, clientAddress, connection }: Credentials,
    purpose: Purpose,
  ): Caller | undefined {
    try {
      const identity = token ? authenticator.recognize(token, hostOf(clientAddress)) : undefined;

      return identity && new Caller(this, identity, purpose, clientAddress, connection);
    } catch {
      // The secret or the grant may be newer than this node's metadata.
      return undefined;
    }
  }

  private async confirmAndAdmit(
    authenticator: Authenticator,
    { token, identify, clientAddress, connection }: Credentials,
    purpose: Purpose,
    { signal }: Cancellation,
  ): Promise<Caller> {
    try {
      if (!token) {
        throw missingCredentials();
      }

      await this.metadata.refresh(signal);

      const host = hostOf(clientAddress);
      const identifying = identify?.(authenticator, host) ?? authenticator.identify(token, host);
      const identity = await abortable(Promise.resolve(identifying), signal);

      return new Caller(this, identity, purpose, clientAddress, connection);
    } catch (error) {
      if (error instanceof TowpathError && isDenial(error)) {
        const principal = token ? authenticator.claimantOf(token) : ANONYMOUS;

        this.audit.noteDenial({ principal, action: purpose.action, clientAddress }, error.message);
      }

      throw error;
    }
  }
}

function hostOf(clientAddress: string | undefined): string {
  return clientAddress?.replace(/:\d+$/, '') ?? '';
}

/** Someone who has been let in, for one call or for a connection. */
export class Caller implements Requester, AuditedCall {
  readonly action: string;
  readonly permit: Permit;
  readonly permits: Permits;
  readonly principal: Principal;
  readonly proof: Proof;
  readonly account: Account;
  private readonly conditions: (() => void)[] = [];

  /** Throws unless the credentials hold, the purpose's rule lets them in, and their quota allows the connection. */
  constructor(
    private readonly gate: Gate,
    private readonly identity: Identity,
    private readonly purpose: Purpose,
    readonly clientAddress: string | undefined,
    connection?: Connection,
  ) {
    this.action = purpose.action;
    this.permits = gate.permits;
    this.permit = gate.permits.of(identity.principal);
    this.principal = identity.principal;
    this.proof = identity.proof;
    this.account = gate.accounts.of(identity.principal);
    this.readmit();

    if (connection !== undefined) {
      this.account.connect(connection);
    }
  }

  /** For the calls that are made on behalf of a connection. */
  get credentials(): Credentials {
    return {
      token: `${this.principal.name}:`,
      identify: () => this.identity,
      clientAddress: this.clientAddress,
    };
  }

  /** Throws unless it would still be let in. */
  readmit(): void {
    if (this.permit.isEnforced) {
      this.verify();
      refuse(this.purpose.whyNot?.(this));
    }
  }

  /** Checks a right on a topic. It returns nothing if the caller may go on at once, and rejects if it may not at all. */
  authorize(right: Right, topic: string, cancellation: Cancellation): Promise<void> | undefined {
    const { gate, permit } = this;

    if (!permit.isEnforced || (gate.metadata.isFresh() && permit.rightsOn(topic)[right])) {
      return undefined;
    }

    return gate.metadata.refresh(cancellation.signal).then(() => refuse(permit.whyNot(right, topic)));
  }

  /** Adds something that must hold now, and whenever the caller is verified. It throws if it does not. */
  require(condition: () => void): void {
    if (this.permit.isEnforced) {
      condition();
      this.conditions.push(condition);
    }
  }

  /** Throws unless the credentials and the conditions still hold. */
  verify(): void {
    this.identity.verify();
    this.conditions.forEach((condition) => condition());
  }

  /** Rejects as soon as `verify` throws. The metadata also wakes its waiters twice a second, which covers expiry. */
  watch(signal: AbortSignal): Promise<void> {
    return this.gate.metadata.group.until(() => {
      this.verify();

      return false;
    }, signal);
  }

  /** For a change that concerns a name in the tree. */
  authorFor(name: string): Author {
    const { id, name: own } = this.principal;

    return create(AuthorSchema, {
      id,
      name: own,
      admin: this.permit.isAdmin,
      manages: !this.permit.whyNotManageTree(checkTreeName(name)),
    });
  }

  /** Puts the failure in the audit log, if it is a denial. */
  noteFailure(error: unknown): void {
    if (error instanceof TowpathError && isDenial(error)) {
      this.gate.audit.noteDenial(this, error.message);
    }
  }
}
