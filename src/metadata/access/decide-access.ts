// Decides the changes to applications, users and roles.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, someOf, TowpathError } from '../../base/error.js';
import {
  type AccessChange,
  type SecretRotation,
  type StoredApplication,
  type StoredPrincipal,
  StoredPrincipalSchema,
  type StoredSession,
  type StoredUser,
  type UserUpdate,
} from '../../gen/towpath/internal/v1/access_pb.js';
import {
  type AccessState,
  ADMIN,
  ANONYMOUS,
  type ApplicationInfo,
  DEFAULT_APPLICATION,
  isApplication,
  isUser,
  KEY_PREFIX,
  type UserInfo,
} from './access-state.js';
import { decideRemoveGrant, decideSetGrant } from './decide-grant.js';
import { decideRemoveQuota, decideSetQuota } from './quota.js';
import { type DecisionContext, type Edit, overlapEndOf, unknownChange } from '../decision.js';
import { invalidSetting } from '../../settings/invalid-setting.js';

const NAME = /^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$/;

/** The whole metadata must fit one peer frame. */
const MAX_PRINCIPALS = 2000;
const MAX_ROLES = 500;
const MAX_ROLES_PER_USER = 32;
const MAX_SESSIONS_PER_USER = 32;

export function decideAccess(context: DecisionContext, { name, request }: AccessChange): Edit {
  const { state, wallMs } = context;
  const { access } = state;

  switch (request.case) {
    case 'createApplication':
      return createApplication(context, name, request.value);
    case 'rotateSecret':
      return rotateSecret(access.existingApplication(name), request.value, wallMs);
    case 'deleteApplication':
      return deleteApplication(context, access.existingApplication(name));
    case 'createUser':
      return createPrincipal(context, name, {
        case: 'user',
        value: { ...request.value, roles: checkRoles(access, request.value.roles) },
      });
    case 'updateUser':
      return updateUser(access, access.existingUser(name), request.value);
    case 'deleteUser':
      checkNotBuiltIn('user', name, ADMIN);

      return { removePrincipalIds: [access.existingUser(name).id] };
    case 'openSession':
      return openSession(access.existingUser(name), request.value, wallMs);
    case 'closeSession':
      return closeSession(access.existingUser(name), request.value);
    case 'createRole':
      return createRole(access, name);
    case 'deleteRole':
      return deleteRole(access, access.existingRole(name));
    case 'setGrant':
      return decideSetGrant(access, request.value);
    case 'removeGrant':
      return decideRemoveGrant(access, request.value);
    case 'setQuota':
      return decideSetQuota(context, access.existingApplication(name), request.value);
    case 'removeQuota':
      return decideRemoveQuota(access.existingApplication(name));
    case undefined:
      throw unknownChange();
  }
}

function checkName(name: string): void {
  if (!NAME.test(name) || name.startsWith(KEY_PREFIX)) {
    throw new TowpathError(
      'INVALID_NAME',
      `${quote(name)} is not a name for an application, a user or a role. Use a letter or digit, then letters, ` +
        `digits and ". _ @ -", at most 64 in all, and do not begin with "${KEY_PREFIX}".`,
    );
  }
}

function checkNotBuiltIn(noun: string, name: string, builtIn: string): void {
  if (name === builtIn) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `The ${noun} ${quote(name)} is built in, and cannot be deleted.`,
    );
  }
}

function checkRoom(count: number, most: number, nouns: string): void {
  if (count >= most) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `The cluster can have ${most} ${nouns}. Delete one that is not used.`,
    );
  }
}

function createPrincipal(
  { state: { access }, wallMs }: DecisionContext,
  name: string,
  kind: StoredPrincipal['kind'],
): Edit {
  const existing = access.principalsByName.get(name);

  checkName(name);

  if (existing !== undefined || name === ANONYMOUS.name) {
    const holder = existing === undefined ? 'The broker' : isUser(existing) ? 'A user' : 'An application';

    throw new TowpathError('NAME_TAKEN', `${holder} already uses the name ${quote(name)}. Choose another.`);
  }

  checkRoom(access.principalsById.size, MAX_PRINCIPALS, 'applications and users');

  return {
    putPrincipals: [
      create(StoredPrincipalSchema, { id: access.nextPrincipalId, name, createTimeMs: BigInt(wallMs), kind }),
    ],
  };
}

/** The client never got the secret of the attempt before, which cannot be shown again. */
function isRetry({ kind }: ApplicationInfo, { requestId }: StoredApplication): boolean {
  return requestId !== '' && requestId === kind.value.requestId;
}

function putApplication(current: ApplicationInfo, changes: Partial<StoredApplication>): Edit {
  return {
    putPrincipals: [
      { ...current, kind: { case: 'application', value: { ...current.kind.value, ...changes } } },
    ],
  };
}

function createApplication(context: DecisionContext, name: string, fresh: StoredApplication): Edit {
  const existing = context.state.access.principalsByName.get(name);

  return isApplication(existing) && isRetry(existing, fresh)
    ? putApplication(existing, { secretHash: fresh.secretHash, scram: fresh.scram })
    : createPrincipal(context, name, { case: 'application', value: fresh });
}

function rotateSecret(current: ApplicationInfo, rotation: SecretRotation, wallMs: number): Edit {
  const fresh = present(rotation.fresh, 'a rotation has its secret');
  const { key, secretHash, scram } = current.kind.value;

  if (isRetry(current, fresh)) {
    return putApplication(current, { secretHash: fresh.secretHash, scram: fresh.scram });
  }

  return putApplication(current, {
    ...fresh,
    key: key || fresh.key,
    scram: fresh.scram,
    formerSecretHash: secretHash,
    formerScram: scram,
    overlapEndTimeMs: overlapEndOf(rotation.overlapMs, wallMs),
  });
}

function deleteApplication({ state }: DecisionContext, { id, name }: ApplicationInfo): Edit {
  const owned = [...state.topicsById.values()].filter(({ application }) => application === name);

  checkNotBuiltIn('application', name, DEFAULT_APPLICATION);

  if (owned.length > 0) {
    throw new TowpathError(
      'APPLICATION_IN_USE',
      `Application ${quote(name)} cannot be deleted while it owns topics: ${someOf(owned.map((topic) => quote(topic.name)))}. ` +
        'Delete those first, or give them to another with "towpath topic alter --app".',
    );
  }

  return { removePrincipalIds: [id], removeGrants: state.access.grantsOf(`app ${name}`) };
}

function checkRoles(access: AccessState, roles: readonly string[]): string[] {
  const distinct = [...new Set(roles)].map((role) => access.existingRole(role)).sort();

  if (distinct.length > MAX_ROLES_PER_USER) {
    throw invalidSetting(`A user can have at most ${MAX_ROLES_PER_USER} roles. Give fewer.`);
  }

  return distinct;
}

function changedUser(current: UserInfo, changes: Partial<StoredUser>): UserInfo {
  return { ...current, kind: { case: 'user', value: { ...current.kind.value, ...changes } } };
}

function updateUser(
  access: AccessState,
  current: UserInfo,
  { passwordHash, scram, roles }: UserUpdate,
): Edit {
  if (current.name === ADMIN) {
    throw invalidSetting(
      `The user ${quote(ADMIN)} is built in. For a new password, change each node's --admin-password-file and restart it.`,
    );
  }

  const changes = {
    ...(passwordHash !== undefined && { passwordHash, scram, sessions: [] }),
    ...(roles !== undefined && { roles: checkRoles(access, roles.names) }),
  };

  return { putPrincipals: [changedUser(current, changes)] };
}

function openSession(user: UserInfo, session: StoredSession, wallMs: number): Edit {
  const live = user.kind.value.sessions.filter(({ expireTimeMs }) => wallMs < expireTimeMs);

  return {
    putPrincipals: [changedUser(user, { sessions: [...live, session].slice(-MAX_SESSIONS_PER_USER) })],
  };
}

function closeSession(user: UserInfo, closed: Uint8Array): Edit {
  const sessions = user.kind.value.sessions.filter(({ hash }) => Buffer.compare(hash, closed) !== 0);

  return { putPrincipals: [changedUser(user, { sessions })] };
}

function createRole({ roles }: AccessState, name: string): Edit {
  checkName(name);

  if (roles.has(name)) {
    throw new TowpathError(
      'NAME_TAKEN',
      `There is already a role ${quote(name)}. Use it, or choose another name.`,
    );
  }

  checkRoom(roles.size, MAX_ROLES, 'roles');

  return { putRoles: [name] };
}

function deleteRole(access: AccessState, name: string): Edit {
  const holders = [...access.principalsById.values()]
    .filter(isUser)
    .filter(({ kind }) => kind.value.roles.includes(name));

  checkNotBuiltIn('role', name, ADMIN);

  return {
    removeRoles: [name],
    removeGrants: access.grantsOf(`role ${name}`),
    putPrincipals: holders.map((user) =>
      changedUser(user, { roles: user.kind.value.roles.filter((role) => role !== name) }),
    ),
  };
}
