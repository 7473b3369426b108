// Who is signed in and what they may do, so that views offer nothing that would be refused. The broker still decides.

import { create } from '@bufbuild/protobuf';
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import { isAtOrBelow, parentOf } from '../../base/topic-name.js';
import {
  type GetCallerResponse,
  type Grant,
  type Rights,
  RightsSchema,
} from '../../gen/towpath/v1/access_pb.js';
import { api, listAll } from './api.js';

function nearestGrant(grants: ReadonlyMap<string, Grant>, name: string | undefined): Grant | undefined {
  return name === undefined ? undefined : (grants.get(name) ?? nearestGrant(grants, parentOf(name)));
}

/** One grant without a list of tags lifts the others' lists. */
function unionOf(lists: readonly string[][]): string[] {
  return lists.some(({ length }) => length === 0) ? [] : [...new Set(lists.flat())];
}

export class Caller {
  readonly name: string;
  readonly roles: readonly string[];

  /** Whether it is on for this caller. */
  readonly accessControl: boolean;

  /** Whether access control is being phased in, and is on only for callers with credentials. */
  readonly credentialsOptional: boolean;

  /** Also true while access control is off. */
  readonly admin: boolean;

  /** Those of all the caller's roles. */
  readonly grants: readonly Grant[];
  private readonly grantsByRole: readonly ReadonlyMap<string, Grant>[];

  constructor(
    { name, roles, accessControl, credentialsOptional, admin }: GetCallerResponse,
    grantsByRole: readonly Grant[][],
  ) {
    this.name = name;
    this.roles = roles;
    this.accessControl = accessControl;
    this.credentialsOptional = credentialsOptional;
    this.admin = admin;
    this.grants = grantsByRole.flat();
    this.grantsByRole = grantsByRole.map((grants) => new Map(grants.map((grant) => [grant.topic, grant])));
  }

  get requiresCredentials(): boolean {
    return this.accessControl && !this.credentialsOptional;
  }

  /** What listing applications and roles takes. */
  get managesAnything(): boolean {
    return this.admin || this.grants.some(({ rights }) => rights?.manage);
  }

  /** What `ExplainGrants` would say, without a call for each row of a list. */
  rightsOn(name: string): Rights {
    const all = this.grantsByRole.flatMap((grants) => nearestGrant(grants, name)?.rights ?? []);
    const publishing = all.filter(({ publish }) => publish);
    const subscribing = all.filter(({ subscribe }) => subscribe);

    return create(RightsSchema, {
      publish: this.admin || publishing.length > 0,
      subscribe: this.admin || subscribing.length > 0,
      manage: this.admin || all.some(({ manage }) => manage),
      publishTags: unionOf(publishing.map(({ publishTags }) => publishTags)),
      subscribeTags: unionOf(subscribing.map(({ subscribeTags }) => subscribeTags)),
    });
  }

  /** What deleting a topic, changing its grants or changing another's subscription takes. `/` is the cluster. */
  managesTree(root: string): boolean {
    const below = this.grants.map(({ topic }) => topic).filter((name) => isAtOrBelow(name, root));

    return [root, ...below].every((name) => this.rightsOn(name).manage);
  }
}

export async function loadCaller(signal: AbortSignal): Promise<Caller> {
  const caller = await api.access.getCaller({}, { signal });
  const grantsOf = (value: string): Promise<Grant[]> =>
    listAll(
      (pageToken) =>
        api.access.listGrants(
          { grantee: { kind: { case: 'role', value } }, pageSize: 200, pageToken },
          { signal },
        ),
      (page) => page.grants,
    );

  return new Caller(caller, caller.admin ? [] : await Promise.all(caller.roles.map(grantsOf)));
}

export const CallerContext = createContext<Caller | undefined>(undefined);

/** Views are drawn only once the caller is known. */
export function useCaller(): Caller {
  return useContext(CallerContext) as Caller;
}
