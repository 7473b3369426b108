// Each role and application with the grant that counts for it on a topic, and the changes that the grid makes.

import { create } from '@bufbuild/protobuf';
import { isInScope } from '../../base/topic-name.js';
import {
  type Grant,
  type Grantee,
  GranteeSchema,
  type Rights,
  RightsSchema,
} from '../../gen/towpath/v1/access_pb.js';
import { api, listAll } from '../data/api.js';

const MAX_PAGES_BELOW = 5;

export type Right = 'publish' | 'subscribe';

export interface GrantRow {
  readonly key: string;
  readonly name: string;
  readonly grantee: Grantee;
  readonly rights: Rights;

  /** The name in the tree that its nearest grant is on, if it has one. */
  readonly source: string | undefined;

  /** Its grants on names below the topic. Each wins there over `rights`. */
  readonly below: readonly Grant[];

  /** The role `admin` may do everything, and takes no grants. */
  readonly isAdmin: boolean;
}

function keyOf(grantee: Grantee | undefined): string {
  return `${grantee?.kind.case} ${grantee?.kind.value}`;
}

export interface GrantsBelow {
  readonly grants: readonly Grant[];

  /** False if there may be more than were read. */
  readonly isComplete: boolean;
}

/** The list has no filter for a subtree. But it is in order of topic, and a page begins after its token in that order. */
export async function loadGrantsBelow(
  topic: string,
  { grantee, signal }: { grantee?: Grantee; signal?: AbortSignal },
): Promise<GrantsBelow> {
  const grants: Grant[] = [];
  let pageToken = `${topic}.`;

  for (let count = 0; count < MAX_PAGES_BELOW; count += 1) {
    const page = await api.access.listGrants({ grantee, pageSize: 200, pageToken }, { signal });
    const below = page.grants.filter((grant) => isInScope(grant.topic, topic, 'tree'));

    grants.push(...below);
    pageToken = page.nextPageToken;

    if (pageToken === '' || below.length < page.grants.length) {
      return { grants, isComplete: true };
    }
  }

  return { grants, isComplete: false };
}

export async function loadGrantRows(
  topic: string,
  signal: AbortSignal,
): Promise<{ rows: GrantRow[]; isComplete: boolean }> {
  const [roles, applications, grants, lower] = await Promise.all([
    listAll(
      (pageToken) => api.access.listRoles({ pageSize: 500, pageToken }, { signal }),
      (page) => page.roles,
    ),
    listAll(
      (pageToken) => api.access.listApplications({ pageSize: 500, pageToken }, { signal }),
      (page) => page.applications,
    ),
    listAll(
      (pageToken) => api.access.listGrants({ topic, pageSize: 200, pageToken }, { signal }),
      (page) => page.grants,
    ),
    loadGrantsBelow(topic, { signal }),
  ]);
  const nearest = new Map<string, Grant>(grants.map((grant) => [keyOf(grant.grantee), grant]));

  const rowOf = (kind: 'role' | 'application', name: string): GrantRow => {
    const grantee = create(GranteeSchema, { kind: { case: kind, value: name } });
    const key = keyOf(grantee);
    const isAdmin = kind === 'role' && name === 'admin';
    const grant = nearest.get(key);
    const rights =
      grant?.rights ?? create(RightsSchema, { publish: isAdmin, subscribe: isAdmin, manage: isAdmin });
    const below = lower.grants.filter((one) => keyOf(one.grantee) === key);

    return { key, name, grantee, rights, source: grant?.topic, below, isAdmin };
  };

  const rows = [
    ...roles.map(({ name }) => rowOf('role', name)),
    ...applications.map(({ name }) => rowOf('application', name)),
  ];

  return { rows, isComplete: lower.isComplete };
}

/** What a grantee may do at a name, and the grant that says so. */
export type Standing = Pick<GrantRow, 'rights' | 'source'>;

export async function loadStanding(topic: string, grantee: Pick<Grantee, 'kind'>): Promise<Standing> {
  const [grant] = (await api.access.listGrants({ topic, grantee })).grants;

  return { rights: grant?.rights ?? create(RightsSchema), source: grant?.topic };
}

/** A grant is set whole, so the broker is to refuse it unless the grantee's standing is still the one that was read. */
export async function setRights(
  { topic, grantee, rights }: { topic: string; grantee: Grantee; rights: Rights },
  read: Standing,
  requestId = '',
): Promise<void> {
  // The broker refuses tags on a right that is not given.
  const publishTags = rights.publish ? rights.publishTags : [];
  const subscribeTags = rights.subscribe ? rights.subscribeTags : [];

  await api.access.setGrant({
    grant: { topic, grantee, rights: { ...rights, publishTags, subscribeTags } },
    expected: { topic: read.source ?? '', rights: read.rights },
    requestId,
  });
}

/** The rest of the grant is read afresh, since the grid may be seconds old. */
export async function setRight(
  topic: string,
  grantee: Grantee,
  right: Right,
  isGiven: boolean,
): Promise<void> {
  const read = await loadStanding(topic, grantee);

  await setRights({ topic, grantee, rights: { ...read.rights, [right]: isGiven } }, read);
}
