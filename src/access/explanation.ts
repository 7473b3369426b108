// Says what some grantees may do on a name in the tree, and which grant decides it.

import { create } from '@bufbuild/protobuf';
import { quote, someOf } from '../base/error.js';
import {
  type ExplainGrantsResponse,
  ExplainGrantsResponseSchema,
  type Grant,
} from '../gen/towpath/v1/access_pb.js';
import { type AccessState, ADMIN, type GranteeKey } from '../metadata/access/access-state.js';
import { type Right, sumOf } from './permit.js';

export function explainEverything(reason: string): ExplainGrantsResponse {
  return create(ExplainGrantsResponseSchema, {
    rights: { publish: true, subscribe: true, manage: true },
    publishReason: reason,
    subscribeReason: reason,
    manageReason: reason,
  });
}

export function explain(
  access: AccessState,
  grantees: readonly GranteeKey[],
  name: string,
): ExplainGrantsResponse {
  if (grantees.includes(`role ${ADMIN}`)) {
    return explainEverything(`Allowed by the role ${quote(ADMIN)}, which may do everything.`);
  }

  const grants = grantees.flatMap((grantee) => access.nearestGrant(name, grantee) ?? []);

  return create(ExplainGrantsResponseSchema, {
    rights: sumOf(grants),
    grants,
    publishReason: reasonFor('publish', grants, name),
    subscribeReason: reasonFor('subscribe', grants, name),
    manageReason: reasonFor('manage', grants, name),
  });
}

function reasonFor(right: Right, grants: readonly Grant[], name: string): string {
  const allowing = grants.filter(({ rights }) => rights?.[right]);
  const tags = right === 'manage' ? [] : sumOf(grants)[`${right}Tags`];

  if (allowing.length > 0) {
    return `Allowed by ${describe(allowing)}${tags.length > 0 ? `, only with the tags ${someOf(tags.map(quote))}` : ''}.`;
  }

  return grants.length === 0
    ? `Denied: there is no grant on ${quote(name)} or above it.`
    : `Denied: only the nearest grant counts, and ${right} is not in ${describe(grants)}.`;
}

function describe(grants: readonly Grant[]): string {
  return someOf(
    grants.map(
      ({ topic, grantee }) =>
        `the grant on ${quote(topic)} to ${grantee?.kind.case} ${quote(grantee?.kind.value ?? '')}`,
    ),
  );
}
