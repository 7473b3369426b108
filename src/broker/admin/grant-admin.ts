// The calls for grants.

import { create } from '@bufbuild/protobuf';
import { explain, explainEverything } from '../../access/explanation.js';
import { granteesOf } from '../../access/permit.js';
import { checkTreeName } from '../../base/topic-name.js';
import { type ExplainGrantsRequest, type Grant, GrantSchema } from '../../gen/towpath/v1/access_pb.js';
import { type AccessState, type GranteeKey, granteeKey } from '../../metadata/access/access-state.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Handlers } from '../rpc/handler.js';
import type { MetadataChanges } from '../metadata-changes.js';
import { pageOf, pageSizeOf } from './paging.js';

/** Keeps a response under 4 MiB, with the longest lists of tags. */
const MAX_GRANTS_PER_PAGE = 200;

function granteesIn(access: AccessState, subject: ExplainGrantsRequest['subject']): GranteeKey[] | undefined {
  switch (subject.case) {
    case 'application':
      return granteesOf(access, access.existingApplication(subject.value));
    case 'user':
      return granteesOf(access, access.existingUser(subject.value));
    case 'role':
      return [`role ${access.existingRole(subject.value)}`];
    case undefined:
      return undefined;
  }
}

export function grantHandlers(
  metadata: Metadata,
  changes: MetadataChanges,
): Handlers<'setGrant' | 'removeGrant' | 'listGrants' | 'explainGrants'> {
  const { access } = metadata.state;

  /** Tells one grant's requests from another's. */
  const subjectOf = ({ topic, grantee }: Pick<Grant, 'topic' | 'grantee'>): string =>
    `${checkTreeName(topic)} ${granteeKey(grantee)}`;

  return {
    async setGrant({ grant = create(GrantSchema), requestId, expected }, { signal }) {
      await changes.makeAccess(
        { name: subjectOf(grant), requestId, expectedGrant: expected },
        { case: 'setGrant', value: grant },
        signal,
      );

      return { grant: access.grantOn(checkTreeName(grant.topic), granteeKey(grant.grantee)) };
    },

    removeGrant: ({ topic, grantee, requestId }, { signal }) =>
      changes.makeAccess(
        { name: subjectOf({ topic, grantee }), requestId },
        { case: 'removeGrant', value: { topic, grantee } },
        signal,
      ),

    async listGrants(request, { caller: { permit }, signal }) {
      const name = request.topic === '' ? undefined : checkTreeName(request.topic);

      await metadata.refresh(signal);

      const own = permit.grantees;
      const candidates = request.grantee?.kind.case
        ? access.grantsOf(granteeKey(request.grantee))
        : access.allGrants;
      const matches = candidates.filter((grant) => {
        const grantee = granteeKey(grant.grantee);
        const counts = name === undefined || access.nearestGrant(name, grantee) === grant;

        return counts && (own.includes(grantee) || permit.rightsOn(name ?? grant.topic).manage);
      });
      const pageSize = Math.min(pageSizeOf(request), MAX_GRANTS_PER_PAGE);
      const keyOf = ({ topic, grantee }: Grant): string => `${topic} ${granteeKey(grantee)}`;
      const { items, nextPageToken } = pageOf(matches, keyOf, { ...request, pageSize });

      return { grants: items, nextPageToken };
    },

    async explainGrants({ topic, subject }, { caller: { permit }, signal }) {
      const name = checkTreeName(topic);

      await metadata.refresh(signal);

      const grantees = granteesIn(access, subject);

      return grantees === undefined && !permit.isEnforced
        ? explainEverything('Allowed, because access control is off.')
        : explain(access, grantees ?? permit.grantees, name);
    },
  };
}
