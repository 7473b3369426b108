// Applications, users and roles as the SDK shows them.

import { present } from '../../base/assert.js';
import * as wire from '../../gen/towpath/v1/access_pb.js';

export interface Caller {
  /** `anonymous` while access control is off. */
  readonly name: string;
  readonly kind: 'application' | 'user' | 'anonymous';
  readonly roles: readonly string[];

  /** Whether it may do everything: it has the role `admin`, or access control is off. */
  readonly admin: boolean;
  readonly accessControl: boolean;

  /** Set while access control is being phased in, and is on only for callers with credentials. */
  readonly credentialsOptional?: true;
}

export interface Application {
  readonly name: string;

  /** The first half of its token. Null if it has none, or the caller is neither an admin nor the application. */
  readonly key: string | null;

  /** Null for the built-in `default`. */
  readonly createTime: Date | null;

  /** Until when the secret before works too. Null if it does not. */
  readonly overlapEndTime: Date | null;
  readonly topicCount: number;
}

export interface ApplicationWithSecret extends Application {
  readonly key: string;

  /** It is not shown again. */
  readonly secret: string;

  /** `KEY:SECRET`, for `connect`. */
  readonly token: string;
}

export interface User {
  readonly name: string;
  readonly roles: readonly string[];

  /** Null for the built-in `admin`. */
  readonly createTime: Date | null;
}

export interface Role {
  readonly name: string;

  /** Those who have it. Empty if the caller is no admin. */
  readonly users: readonly string[];
}

const KINDS: Partial<Record<wire.PrincipalKind, Caller['kind']>> = {
  [wire.PrincipalKind.APPLICATION]: 'application',
  [wire.PrincipalKind.USER]: 'user',
};

function timeFromWire(timeMs: bigint | undefined): Date | null {
  return timeMs ? new Date(Number(timeMs)) : null;
}

/** @internal */
export function callerFromWire(response: wire.GetCallerResponse): Caller {
  const { name, kind, roles, admin, accessControl, credentialsOptional } = response;

  return {
    name,
    kind: KINDS[kind] ?? 'anonymous',
    roles,
    admin,
    accessControl,
    ...(credentialsOptional && { credentialsOptional }),
  };
}

/** @internal */
export function applicationFromWire(answer: wire.Application | undefined): Application {
  const application = present(answer, 'a response has its application');

  return {
    name: application.name,
    key: application.key || null,
    createTime: timeFromWire(application.createTimeMs),
    overlapEndTime: timeFromWire(application.overlapEndTimeMs),
    topicCount: application.topicCount,
  };
}

/** @internal */
export function secretFromWire({
  application,
  secret,
  token,
}: wire.CreateApplicationResponse | wire.RotateApplicationSecretResponse): ApplicationWithSecret {
  return { ...applicationFromWire(application), key: application?.key ?? '', secret, token };
}

/** @internal */
export function userFromWire(answer: wire.User | undefined): User {
  const { name, roles, createTimeMs } = present(answer, 'a response has its user');

  return { name, roles, createTime: timeFromWire(createTimeMs) };
}

/** @internal */
export function roleFromWire(answer: wire.Role | undefined): Role {
  const { name, users } = present(answer, 'a response has its role');

  return { name, users };
}
