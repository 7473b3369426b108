// The applications, users, roles and grants in the metadata.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, TowpathError } from '../../base/error.js';
import { parentOf } from '../../base/topic-name.js';
import {
  type AccessEdit,
  AccessEditSchema,
  type StoredApplication,
  type StoredPrincipal,
  StoredPrincipalSchema,
  type StoredUser,
} from '../../gen/towpath/internal/v1/access_pb.js';
import type { Grant, Grantee } from '../../gen/towpath/v1/access_pb.js';

export const DEFAULT_APPLICATION = 'default';

/** The built-in user, and the built-in role. */
export const ADMIN = 'admin';

/** Every application's key begins so, and no name may. */
export const KEY_PREFIX = 'tpk_';

const BUILT_IN = create(AccessEditSchema, {
  putRoles: [ADMIN],
  putPrincipals: [
    create(StoredPrincipalSchema, {
      id: 1,
      name: DEFAULT_APPLICATION,
      kind: { case: 'application', value: {} },
    }),
    create(StoredPrincipalSchema, { id: 2, name: ADMIN, kind: { case: 'user', value: { roles: [ADMIN] } } }),
  ],
});

/** An application or a user. They share one set of names. */
export interface Principal {
  /** Never reused, so one that is deleted and made again takes over nothing. */
  readonly id: number;
  readonly name: string;
}

/** Everyone, while access control is off. */
export const ANONYMOUS: Principal = { id: 0, name: 'anonymous' };

export type ApplicationInfo = StoredPrincipal & { kind: { case: 'application'; value: StoredApplication } };
export type UserInfo = StoredPrincipal & { kind: { case: 'user'; value: StoredUser } };

/** Spelt as the CLI's flags are. */
export type GranteeKey = `app ${string}` | `role ${string}`;

export function isApplication(principal: StoredPrincipal | undefined): principal is ApplicationInfo {
  return principal?.kind.case === 'application';
}

export function isUser(principal: StoredPrincipal | undefined): principal is UserInfo {
  return principal?.kind.case === 'user';
}

export function granteeKey(grantee: Grantee | undefined): GranteeKey {
  const kind = grantee?.kind;

  if (kind?.case === undefined) {
    throw new TowpathError('INVALID_ARGUMENT', 'A grant is for an application or a role. Name one.');
  }

  return kind.case === 'application' ? `app ${kind.value}` : `role ${kind.value}`;
}

export class AccessState {
  nextPrincipalId = 1;
  readonly principalsById = new Map<number, StoredPrincipal>();
  readonly principalsByName = new Map<string, StoredPrincipal>();
  readonly applicationsByKey = new Map<string, ApplicationInfo>();
  readonly roles = new Set<string>();

  /** The ids of the applications that have a quota of their own. */
  readonly quotaHolders = new Set<number>();

  /** Each grantee's, by the name in the tree that they are on. */
  private readonly grants = new Map<GranteeKey, Map<string, Grant>>();
  private readonly listeners: (() => void)[] = [];

  constructor() {
    this.apply(BUILT_IN);
  }

  get allGrants(): Grant[] {
    return [...this.grants.keys()].flatMap((grantee) => this.grantsOf(grantee));
  }

  onPrincipalsChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  grantsOf(grantee: GranteeKey): Grant[] {
    return [...(this.grants.get(grantee)?.values() ?? [])];
  }

  grantOn(name: string, grantee: GranteeKey): Grant | undefined {
    return this.grants.get(grantee)?.get(name);
  }

  grantsOn(names: readonly string[]): Grant[] {
    return [...this.grants.values()].flatMap((own) => names.flatMap((name) => own.get(name) ?? []));
  }

  /** The one of a grantee's grants that counts on a name. */
  nearestGrant(name: string, grantee: GranteeKey): Grant | undefined {
    let grant: Grant | undefined;

    for (let at: string | undefined = name; at !== undefined && grant === undefined; at = parentOf(at)) {
      grant = this.grantOn(at, grantee);
    }

    return grant;
  }

  existingApplication(name: string): ApplicationInfo {
    const principal = this.principalsByName.get(name);

    if (!isApplication(principal)) {
      throw notFound('APPLICATION_NOT_FOUND', 'application', name, 'app');
    }

    return principal;
  }

  existingUser(name: string): UserInfo {
    const principal = this.principalsByName.get(name);

    if (!isUser(principal)) {
      throw notFound('USER_NOT_FOUND', 'user', name);
    }

    return principal;
  }

  existingRole(name: string): string {
    if (!this.roles.has(name)) {
      throw notFound('ROLE_NOT_FOUND', 'role', name);
    }

    return name;
  }

  existingGrantee(grantee: Grantee | undefined): GranteeKey {
    if (grantee?.kind.case === 'application') {
      this.existingApplication(grantee.kind.value);
    } else if (grantee?.kind.case === 'role') {
      this.existingRole(grantee.kind.value);
    }

    return granteeKey(grantee);
  }

  apply(edit: AccessEdit): void {
    edit.removePrincipalIds.forEach((id) => this.removePrincipal(id));
    edit.removeRoles.forEach((role) => this.roles.delete(role));
    edit.removeGrants.forEach((grant) => this.removeGrant(grant));
    edit.putPrincipals.forEach((principal) => this.putPrincipal(principal));
    edit.putRoles.forEach((role) => this.roles.add(role));
    edit.putGrants.forEach((grant) => this.putGrant(grant));

    if (edit.putPrincipals.length + edit.removePrincipalIds.length > 0) {
      this.listeners.forEach((listener) => listener());
    }
  }

  snapshot(): AccessEdit {
    return create(AccessEditSchema, {
      putPrincipals: [...this.principalsById.values()],
      putRoles: [...this.roles],
      putGrants: this.allGrants,
    });
  }

  restore(whole: AccessEdit | undefined, nextPrincipalId: number): void {
    const { principalsById, principalsByName, applicationsByKey, roles, quotaHolders, grants } = this;

    [principalsById, principalsByName, applicationsByKey, roles, quotaHolders, grants].forEach((table) =>
      table.clear(),
    );
    this.nextPrincipalId = nextPrincipalId;
    this.apply(whole ?? BUILT_IN);
  }

  private putPrincipal(principal: StoredPrincipal): void {
    this.principalsById.set(principal.id, principal);
    this.principalsByName.set(principal.name, principal);
    this.nextPrincipalId = Math.max(this.nextPrincipalId, principal.id + 1);
    this.quotaHolders[principal.quota === undefined ? 'delete' : 'add'](principal.id);

    if (isApplication(principal) && principal.kind.value.key !== '') {
      this.applicationsByKey.set(principal.kind.value.key, principal);
    }
  }

  private removePrincipal(id: number): void {
    const principal = present(this.principalsById.get(id), 'a deleted principal existed');

    this.principalsById.delete(id);
    this.principalsByName.delete(principal.name);
    this.quotaHolders.delete(id);

    if (isApplication(principal)) {
      this.applicationsByKey.delete(principal.kind.value.key);
    }
  }

  private putGrant(grant: Grant): void {
    const key = granteeKey(grant.grantee);

    this.grants.set(key, (this.grants.get(key) ?? new Map<string, Grant>()).set(grant.topic, grant));
  }

  private removeGrant({ topic, grantee }: Grant): void {
    const key = granteeKey(grantee);
    const own = this.grants.get(key);

    if (own?.delete(topic) && own.size === 0) {
      this.grants.delete(key);
    }
  }
}

function notFound(reason: TowpathError['reason'], noun: string, name: string, command = noun): TowpathError {
  return new TowpathError(
    reason,
    `There is no ${noun} ${quote(name)}. Check the name, or create it with "towpath ${command} create".`,
  );
}
