// Decides the changes to grants: those that are asked for, and those that go with a topic's owner or its end.

import { create, equals } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../../base/error.js';
import { checkTrimmed, MAX_TAG_BYTES } from '../../base/tag.js';
import { checkTreeName, parentOf, ROOT } from '../../base/topic-name.js';
import { formatSize, MIB } from '../../base/units.js';
import { type Grant, GrantSchema, type Rights, RightsSchema } from '../../gen/towpath/v1/access_pb.js';
import { type Ownership, Permission } from '../../gen/towpath/v1/admin_pb.js';
import { type AccessState, ADMIN, granteeKey } from './access-state.js';
import type { Edit } from '../decision.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import { intersectionOf, NO_RIGHTS, unionOf } from './rights.js';
import type { MetadataState, TopicInfo } from '../state.js';

const MAX_TAGS = 32;

/** The whole metadata must fit one peer frame. */
const MAX_GRANTS_BYTES = 8 * MIB;

/** A grantee's longest name, and the framing. */
const GRANT_OVERHEAD_BYTES = 80;

export function decideSetGrant(access: AccessState, grant: Grant): Edit {
  const topic = checkTreeName(grant.topic);

  if (access.existingGrantee(grant.grantee) === `role ${ADMIN}`) {
    throw invalidSetting(
      `The role ${quote(ADMIN)} may do everything, and takes no grants. Use another role.`,
    );
  }

  return { putGrants: [checked(access, { ...grant, topic })] };
}

export function decideRemoveGrant(access: AccessState, { topic, grantee }: Grant): Edit {
  const name = checkTreeName(topic);
  const key = access.existingGrantee(grantee);
  const grant = access.grantOn(name, key);

  if (grant === undefined) {
    const above = access.nearestGrant(name, key);
    const advice = above
      ? `Its rights there come from ${quote(above.topic)}: remove that grant, or set one here that allows nothing.`
      : 'See "towpath grant list".';

    throw new TowpathError('GRANT_NOT_FOUND', `There is no grant on ${quote(name)} for ${key}. ${advice}`);
  }

  return { removeGrants: [grant] };
}

/** The rights that an owner has after a request, given those that it would have without. */
export function ownerRights(usual: Rights | undefined, ownership: Ownership | undefined): Rights {
  const { permission = Permission.UNSPECIFIED, publishTags, subscribeTags } = ownership ?? {};
  const rights = { ...(usual ?? NO_RIGHTS) };

  if (!(permission in Permission)) {
    throw invalidSetting(`There is no permission ${permission}. Use publish, subscribe, both or none.`);
  }

  if (permission !== Permission.UNSPECIFIED) {
    rights.publish = permission === Permission.PUBLISH || permission === Permission.BOTH;
    rights.subscribe = permission === Permission.SUBSCRIBE || permission === Permission.BOTH;
  }

  rights.publishTags = publishTags?.names ?? (rights.publish ? rights.publishTags : []);
  rights.subscribeTags = subscribeTags?.names ?? (rights.subscribe ? rights.subscribeTags : []);

  return rights;
}

/** The owner's grant on a topic that is new, or whose ownership changes. */
export function decideOwnerGrant(
  access: AccessState,
  { name, application, formerOwner }: { name: string; application: string; formerOwner?: string },
  ownership: Ownership | undefined,
): Edit {
  const rightsOf = (owner: string): Rights => access.nearestGrant(name, `app ${owner}`)?.rights ?? NO_RIGHTS;
  const own = rightsOf(application);

  // A new topic goes by a grant that was set ahead of it. A new owner loses nothing that it had.
  const earlier =
    formerOwner === undefined
      ? access.grantOn(name, `app ${application}`)?.rights
      : unionOf([rightsOf(formerOwner), own]);
  const usual =
    earlier?.publish || earlier?.subscribe
      ? earlier
      : create(RightsSchema, { publish: true, subscribe: true });

  // The new grant hides those above it, and must not cost an application the subtree that it manages.
  const grant = create(GrantSchema, {
    topic: name,
    grantee: { kind: { case: 'application', value: application } },
    rights: { ...ownerRights(usual, ownership), manage: own.manage },
  });
  const former =
    formerOwner === undefined || formerOwner === application
      ? undefined
      : access.grantOn(name, `app ${formerOwner}`);
  const { removeGrants, putGrants } = withdrawal(access, former === undefined ? [] : [former]);

  return { removeGrants, putGrants: [...putGrants, checked(access, grant)] };
}

/** A later topic of the same name must not inherit a deleted one's grants. Those that a subtopic lives under stay. */
export function decideGrantsOfDeleted(state: MetadataState, deleted: readonly TopicInfo[]): Edit {
  const names = new Set(deleted.map(({ name }) => name));
  const bare = [...names].filter((name) =>
    state.topicsIn(name, 'tree').every((topic) => names.has(topic.name)),
  );

  return withdrawal(state.access, state.access.grantsOn(bare));
}

/**
 * Takes away what some grants give, and keeps what they hold back of the grants above them. Nobody asked for that to be
 * opened, and dead letters outlive their topic.
 */
function withdrawal(
  access: AccessState,
  grants: readonly Grant[],
): { removeGrants: Grant[]; putGrants: Grant[] } {
  const going = new Set(grants);
  const putGrants = grants.flatMap((grant) => {
    let above: Grant | undefined = grant;
    let left = grant.rights ?? NO_RIGHTS;

    while (above !== undefined && going.has(above)) {
      above = access.nearestGrant(parentOf(above.topic) ?? ROOT, granteeKey(grant.grantee));
      left = intersectionOf(above?.rights ?? NO_RIGHTS, left);
    }

    return above === undefined || equals(RightsSchema, left, above.rights ?? NO_RIGHTS)
      ? []
      : [{ ...grant, rights: left }];
  });

  return { removeGrants: [...grants], putGrants };
}

function checked(access: AccessState, { rights = create(RightsSchema), ...rest }: Grant): Grant {
  const publishTags = checkTags(rights.publishTags, 'publish', rights.publish);
  const subscribeTags = checkTags(rights.subscribeTags, 'subscribe', rights.subscribe);
  const grant = { ...rest, rights: { ...rights, publishTags, subscribeTags } };
  const growth = bytesOf(grant) - bytesOf(access.grantOn(grant.topic, granteeKey(grant.grantee)));
  const stored = access.nearestGrant(grant.topic, granteeKey(grant.grantee))?.rights ?? NO_RIGHTS;

  checkTrimmed(publishTags, stored.publishTags);
  checkTrimmed(subscribeTags, stored.subscribeTags);

  if (
    growth > 0 &&
    access.allGrants.reduce((total, one) => total + bytesOf(one), growth) > MAX_GRANTS_BYTES
  ) {
    throw new TowpathError(
      'LIMIT_REACHED',
      `The cluster can keep ${formatSize(MAX_GRANTS_BYTES)} of grants. Remove some, or give one grant for a whole subtree.`,
    );
  }

  return grant;
}

function checkTags(tags: readonly string[], right: string, isGranted: boolean): string[] {
  const distinct = [...new Set(tags)];

  if (distinct.length > 0 && !isGranted) {
    throw invalidSetting(
      `The grant has ${right} tags, but does not allow to ${right}. Allow it, or leave them out.`,
    );
  }

  if (
    distinct.length > MAX_TAGS ||
    distinct.some((tag) => tag === '' || Buffer.byteLength(tag) > MAX_TAG_BYTES)
  ) {
    throw invalidSetting(
      `A grant can have at most ${MAX_TAGS} ${right} tags, each of 1 to ${MAX_TAG_BYTES} bytes.`,
    );
  }

  return distinct;
}

function bytesOf(grant: Grant | undefined): number {
  if (grant?.rights === undefined) {
    return 0;
  }

  return [...grant.rights.publishTags, ...grant.rights.subscribeTags].reduce(
    (total, tag) => total + Buffer.byteLength(tag) + 3,
    GRANT_OVERHEAD_BYTES + grant.topic.length,
  );
}
