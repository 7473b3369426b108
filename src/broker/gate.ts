// The one way in, whatever the transport. It finds out who calls, applies the call's rule, and for as long as a stream
// is open, checks its credentials and its own conditions again after each change.

import { create } from '@bufbuild/protobuf';
import {
  type Authenticator,
  type Identity,
  missingCredentials,
  type Proof,
  UNCHECKED,
} from '../access/authenticator.js';
import { type Permit, refuse } from '../access/permit.js';
import type { Permits } from '../access/permits.js';
import { type Asker, type Rule, RULES } from '../access/rules.js';
import { isDenial, TowpathError } from '../base/error.js';
import { checkTreeName } from '../base/topic-name.js';
import { abortable } from '../base/wait.js';
import { type Author, AuthorSchema } from '../gen/towpath/internal/v1/peer_pb.js';
import { ANONYMOUS, type Principal } from '../metadata/access/access-state.js';
import type { Metadata } from '../metadata/metadata.js';
import type { MethodName } from '../protocol/methods.js';
import type { Audit, Occasion } from './audit/audit.js';
import type { Call } from './rpc/call.js';

export interface GateParts {
  readonly metadata: Metadata;
  readonly permits: Permits;

  /** Absent while access control is off. */
  readonly authenticator: Authenticator | undefined;
  readonly audit: Audit;
}

/** Someone who has been let in for one call. */
export class Caller implements Asker, Occasion {
  readonly permit: Permit;
  readonly permits: Permits;
  readonly principal: Principal;
  readonly proof: Proof;
  private readonly conditions: (() => void)[] = [];

  constructor(
    private readonly parts: GateParts,
    identity: Identity,
    readonly action: MethodName,
    readonly clientAddress: string | undefined,
  ) {
    this.permits = parts.permits;
    this.permit = parts.permits.of(identity.principal);
    this.principal = identity.principal;
    this.proof = identity.proof;
    this.require(() => identity.verify());
  }

  /** Throws unless the call's rule lets it in. */
  checkRule(request: unknown): void {
    refuse(this.permit.isEnforced ? (RULES[this.action] as Rule<unknown>)(this, request) : undefined);
  }

  /** Adds something that must hold now, and whenever the call is checked again. It throws if it does not. */
  require(condition: () => void): void {
    if (this.permit.isEnforced) {
      condition();
      this.conditions.push(condition);
    }
  }

  verify(): void {
    this.conditions.forEach((condition) => condition());
  }

  /** Rejects as soon as a condition fails. The metadata also wakes its waiters twice a second, which covers expiry. */
  watch(signal: AbortSignal): Promise<void> {
    return this.parts.metadata.group.until(() => {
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
      this.parts.audit.noteDenial(this, error.message);
    }
  }
}

export async function admit(
  parts: GateParts,
  call: Call,
  action: MethodName,
  request: unknown,
  signal: AbortSignal,
): Promise<Caller> {
  const { metadata, authenticator, audit } = parts;
  const { token, clientAddress } = call;

  if (authenticator === undefined) {
    return new Caller(parts, UNCHECKED, action, clientAddress);
  }

  try {
    if (!token) {
      throw missingCredentials();
    }

    await metadata.refresh(signal);

    const identity = await abortable(
      authenticator.identify(token, clientAddress?.replace(/:\d+$/, '') ?? ''),
      signal,
    );
    const caller = new Caller(parts, identity, action, clientAddress);

    caller.checkRule(request);

    return caller;
  } catch (error) {
    if (error instanceof TowpathError && isDenial(error)) {
      audit.noteDenial(
        { principal: token ? authenticator.claimantOf(token) : ANONYMOUS, action, clientAddress },
        error.message,
      );
    }

    throw error;
  }
}
