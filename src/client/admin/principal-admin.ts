// The calls that manage applications, users and roles.

import { create } from '@bufbuild/protobuf';
import { randomId } from '../../base/ids.js';
import type { Random } from '../../env/random.js';
import * as wire from '../../gen/towpath/v1/access_pb.js';
import { methods } from '../../protocol/methods.js';
import { allPages, type ListOptions } from './listing.js';
import {
  CALL_RULES,
  type CallOptions,
  checkObject,
  checkOptions,
  checkValue,
  type Rule,
  RULES,
} from '../options.js';
import {
  type Application,
  applicationFromWire,
  type ApplicationWithSecret,
  type Role,
  roleFromWire,
  secretFromWire,
  type User,
  userFromWire,
} from './principal.js';
import { ROTATE_RULES, type RotateSecretOptions } from './rotation.js';
import type { Router } from '../connection/router.js';
import { checkSecret, SECRET } from '../connection/security.js';

export type ListPrincipalsOptions = Omit<ListOptions, 'onStale'>;

export interface UserSettings {
  readonly name: string;

  /** 8 to 1,024 characters. */
  readonly password?: string | undefined;

  /** They must exist. */
  readonly roles?: readonly string[] | undefined;
}

const LIST_RULES = { prefix: RULES.text, ...CALL_RULES };
const USER_RULES = { password: SECRET, roles: RULES.texts };

function checkNamedCall(call: string, name: string, options: CallOptions | undefined): void {
  checkValue('name', name, RULES.text);
  checkOptions(call, options, CALL_RULES);
}

function checkWanted(
  call: string,
  wanted: { readonly name: string },
  options: CallOptions | undefined,
  rules: Readonly<Record<string, Rule>> = {},
): void {
  checkObject(call, wanted, "{ name: 'billing' }");
  checkOptions(call, wanted, { name: RULES.text, ...rules });
  checkNamedCall(call, wanted.name, options);
}

export class PrincipalAdmin {
  /** @internal */
  constructor(
    /** @internal */
    protected readonly router: Router,

    /** @internal */
    protected readonly random: Random,
  ) {}

  /** Its secret is not shown again. */
  async createApplication(
    wanted: { readonly name: string },
    options?: CallOptions,
  ): Promise<ApplicationWithSecret> {
    checkWanted('createApplication', wanted, options);

    const request = create(wire.CreateApplicationRequestSchema, this.changeOf(wanted.name));

    return secretFromWire(await this.router.call(methods.createApplication, request, options));
  }

  async describeApplication(name: string, options?: CallOptions): Promise<Application> {
    checkNamedCall('describeApplication', name, options);

    const request = create(wire.GetApplicationRequestSchema, { name });

    return applicationFromWire(
      (await this.router.call(methods.getApplication, request, options)).application,
    );
  }

  /** All pages, in name order. */
  async listApplications(options: ListPrincipalsOptions = {}): Promise<Application[]> {
    checkOptions('listApplications', options, LIST_RULES);

    const pages = await allPages({}, (page) =>
      this.router.call(
        methods.listApplications,
        create(wire.ListApplicationsRequestSchema, { ...page, prefix: options.prefix }),
        options,
      ),
    );

    return pages.flatMap(({ applications }) => applications.map(applicationFromWire));
  }

  /** The key stays. The secret before works as well for `overlapMs`. */
  async rotateApplicationSecret(
    name: string,
    options: RotateSecretOptions = {},
  ): Promise<ApplicationWithSecret> {
    checkValue('name', name, RULES.text);
    checkOptions('rotateApplicationSecret', options, ROTATE_RULES);

    const request = create(wire.RotateApplicationSecretRequestSchema, {
      ...this.changeOf(name, options.requestId),
      overlapMs: options.overlapMs,
    });

    return secretFromWire(await this.router.call(methods.rotateApplicationSecret, request, options));
  }

  /** Its grants go with it. Refused while it owns a topic. */
  async deleteApplication(name: string, options?: CallOptions): Promise<void> {
    checkNamedCall('deleteApplication', name, options);

    await this.router.call(
      methods.deleteApplication,
      create(wire.DeleteApplicationRequestSchema, this.changeOf(name)),
      options,
    );
  }

  async createUser(
    wanted: UserSettings & { readonly password: string },
    options?: CallOptions,
  ): Promise<User> {
    checkWanted('createUser', wanted, options, USER_RULES);
    checkSecret('password', wanted.password);

    const { name, password, roles = [] } = wanted;
    const request = create(wire.CreateUserRequestSchema, {
      ...this.changeOf(name),
      password,
      roles: [...roles],
    });

    return userFromWire((await this.router.call(methods.createUser, request, options)).user);
  }

  async describeUser(name: string, options?: CallOptions): Promise<User> {
    checkNamedCall('describeUser', name, options);

    const request = create(wire.GetUserRequestSchema, { name });

    return userFromWire((await this.router.call(methods.getUser, request, options)).user);
  }

  /** All pages, in name order. */
  async listUsers(options: ListPrincipalsOptions = {}): Promise<User[]> {
    checkOptions('listUsers', options, LIST_RULES);

    const pages = await allPages({}, (page) =>
      this.router.call(
        methods.listUsers,
        create(wire.ListUsersRequestSchema, { ...page, prefix: options.prefix }),
        options,
      ),
    );

    return pages.flatMap(({ users }) => users.map(userFromWire));
  }

  /**
   * Replaces what is given. A new password ends the user's sessions. To change your own, connect with the old one
   * rather than with a session.
   */
  async alterUser(wanted: UserSettings, options?: CallOptions): Promise<User> {
    checkWanted('alterUser', wanted, options, USER_RULES);

    const { name, password, roles } = wanted;

    if (password !== undefined) {
      checkSecret('password', password);
    }

    const request = create(wire.UpdateUserRequestSchema, {
      ...this.changeOf(name),
      password,
      roles: roles && { names: [...roles] },
    });

    return userFromWire((await this.router.call(methods.updateUser, request, options)).user);
  }

  /** The user's sessions end. */
  async deleteUser(name: string, options?: CallOptions): Promise<void> {
    checkNamedCall('deleteUser', name, options);

    await this.router.call(
      methods.deleteUser,
      create(wire.DeleteUserRequestSchema, this.changeOf(name)),
      options,
    );
  }

  async createRole(wanted: { readonly name: string }, options?: CallOptions): Promise<Role> {
    checkWanted('createRole', wanted, options);

    const request = create(wire.CreateRoleRequestSchema, this.changeOf(wanted.name));

    return roleFromWire((await this.router.call(methods.createRole, request, options)).role);
  }

  async describeRole(name: string, options?: CallOptions): Promise<Role> {
    checkNamedCall('describeRole', name, options);

    const request = create(wire.GetRoleRequestSchema, { name });

    return roleFromWire((await this.router.call(methods.getRole, request, options)).role);
  }

  /** All pages, in name order. */
  async listRoles(options: ListPrincipalsOptions = {}): Promise<Role[]> {
    checkOptions('listRoles', options, LIST_RULES);

    const pages = await allPages({}, (page) =>
      this.router.call(
        methods.listRoles,
        create(wire.ListRolesRequestSchema, { ...page, prefix: options.prefix }),
        options,
      ),
    );

    return pages.flatMap(({ roles }) => roles.map(roleFromWire));
  }

  /** Its grants go with it, and its users lose it. */
  async deleteRole(name: string, options?: CallOptions): Promise<void> {
    checkNamedCall('deleteRole', name, options);

    await this.router.call(
      methods.deleteRole,
      create(wire.DeleteRoleRequestSchema, this.changeOf(name)),
      options,
    );
  }

  private changeOf(name: string, requestId?: string): { name: string; requestId: string } {
    return { name, requestId: requestId || randomId(this.random) };
  }
}
