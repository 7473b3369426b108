// The calls for users and their roles. A password is hashed here, and goes no further.

import { create } from '@bufbuild/protobuf';
import { passwordSalting, SALT_BYTES, storableVerifier } from '../../access/scram.js';
import { checkPassword } from '../../access/secrets.js';
import { abortable } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { StoredUser } from '../../gen/towpath/internal/v1/access_pb.js';
import * as wire from '../../gen/towpath/v1/access_pb.js';
import { isUser, type UserInfo } from '../../metadata/access/access-state.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Caller } from '../gate.js';
import type { Handlers } from '../rpc/handler.js';
import type { MetadataChanges } from '../metadata-changes.js';
import { pageByName } from './paging.js';

export function userHandlers(
  { passwords, random }: Pick<Env, 'passwords' | 'random'>,
  metadata: Metadata,
  changes: MetadataChanges,
): Handlers<'createUser' | 'getUser' | 'listUsers' | 'updateUser' | 'deleteUser'> {
  const { access } = metadata.state;
  const hash = async (
    password: string,
    signal: AbortSignal,
  ): Promise<Pick<StoredUser, 'passwordHash' | 'scram'>> => ({
    passwordHash: await abortable(passwords.hash(checkPassword(password)), signal),

    // Kafka's clients prove a password as it is spelt, and not in its normal form.
    scram: await storableVerifier(
      passwords,
      metadata.state,
      password,
      passwordSalting(random.bytes(SALT_BYTES)),
    ),
  });
  const describe = ({ name, createTimeMs, kind }: UserInfo): wire.User =>
    create(wire.UserSchema, { name, createTimeMs, roles: kind.value.roles });

  return {
    async createUser(request, { signal }) {
      const value = { ...(await hash(request.password, signal)), roles: request.roles };

      await changes.makeAccess(request, { case: 'createUser', value }, signal);

      return { user: describe(access.existingUser(request.name)) };
    },

    async updateUser(request, { signal }) {
      const { password, roles, expectedRoles } = request;
      const value = {
        ...(password !== undefined && (await hash(password, signal))),
        roles,
        expectedRoles,
      };

      await changes.makeAccess(request, { case: 'updateUser', value }, signal);

      return { user: describe(access.existingUser(request.name)) };
    },

    deleteUser: (request, { signal }) =>
      changes.makeAccess(request, { case: 'deleteUser', value: true }, signal),

    async getUser({ name }, { signal }) {
      await metadata.refresh(signal);

      return { user: describe(access.existingUser(name)) };
    },

    async listUsers(request, { signal }) {
      await metadata.refresh(signal);

      const { items, nextPageToken } = pageByName(
        [...access.principalsById.values()].filter(isUser),
        request,
      );

      return { users: items.map(describe), nextPageToken };
    },
  };
}

export function roleHandlers(
  metadata: Metadata,
  changes: MetadataChanges,
): Handlers<'createRole' | 'getRole' | 'listRoles' | 'deleteRole'> {
  const { access } = metadata.state;

  function describe(name: string, { permit }: Caller): wire.Role {
    const visible = permit.isAdmin ? [...access.principalsById.values()].filter(isUser) : [];
    const holders = visible.filter(({ kind }) => kind.value.roles.includes(name));

    return create(wire.RoleSchema, { name, users: holders.map((user) => user.name).sort() });
  }

  return {
    async createRole(request, { caller, signal }) {
      await changes.makeAccess(request, { case: 'createRole', value: true }, signal);

      return { role: describe(request.name, caller) };
    },

    deleteRole: (request, { signal }) =>
      changes.makeAccess(request, { case: 'deleteRole', value: true }, signal),

    async getRole({ name }, { caller, signal }) {
      await metadata.refresh(signal);

      return { role: describe(access.existingRole(name), caller) };
    },

    async listRoles(request, { caller, signal }) {
      await metadata.refresh(signal);

      const { items, nextPageToken } = pageByName(
        [...access.roles].map((name) => ({ name })),
        request,
      );

      return { roles: items.map(({ name }) => describe(name, caller)), nextPageToken };
    },
  };
}
