// Grants as the SDK shows them, and on their way to and from the wire.

import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import type * as wire from '../../gen/towpath/v1/access_pb.js';
import { RULES } from '../options.js';

/** Whom a grant is for: one of the two. */
export interface Grantee {
  readonly application?: string | undefined;
  readonly role?: string | undefined;
}

export interface Rights {
  /** To write, and to add subtopics. */
  readonly publish: boolean;

  /** To read, to trace, and to have subscriptions. */
  readonly subscribe: boolean;

  /** To create, alter and delete topics, and to change their grants and anyone's subscriptions. */
  readonly manage: boolean;

  /** If any, each record must have tags, and only of these. */
  readonly publishTags: readonly string[];

  /** If any, a read or a subscription must filter by tags, and only by these. */
  readonly subscribeTags: readonly string[];
}

/** The rights that are left out are not given. */
export type NewGrant = Grantee & { readonly topic: string } & {
  readonly [Name in keyof Rights]?: Rights[Name] | undefined;
};

export interface Grant extends Rights {
  /** A name in the tree, which need not be a topic, or `/` for the root. */
  readonly topic: string;

  /** One of these two is null. */
  readonly application: string | null;
  readonly role: string | null;
}

export interface GrantExplanation extends Rights {
  /** The grants that count: the nearest of the application, or of each role. */
  readonly grants: readonly Grant[];

  /** Why each is allowed or not, for people. */
  readonly publishReason: string;
  readonly subscribeReason: string;
  readonly manageReason: string;
}

/** @internal */
export const PLACE_RULES = { topic: RULES.text, application: RULES.text, role: RULES.text };

/** @internal */
export const GRANT_RULES = {
  ...PLACE_RULES,
  publish: RULES.flag,
  subscribe: RULES.flag,
  manage: RULES.flag,
  publishTags: RULES.texts,
  subscribeTags: RULES.texts,
};

/**
 * The one of several names that is given, if any is, as a `oneof` takes it.
 * @internal
 */
export function atMostOne<Kind extends string>(
  call: string,
  names: Readonly<Record<Kind, string | undefined>>,
): { case: Kind; value: string } | undefined {
  const kinds = Object.keys(names) as Kind[];
  const [kind, another] = kinds.filter((candidate) => names[candidate] !== undefined);

  if (another !== undefined) {
    throw new TowpathError('INVALID_ARGUMENT', `${call} takes only one of ${kinds.join(', ')}.`);
  }

  return kind && { case: kind, value: names[kind] as string };
}

/** @internal */
export function granteeToWire(call: string, { application, role }: Grantee): Pick<wire.Grantee, 'kind'> {
  const kind = atMostOne(call, { application, role });

  if (kind === undefined) {
    throw new TowpathError('INVALID_ARGUMENT', `${call} needs a grantee. Give an application or a role.`);
  }

  return { kind };
}

function rightsFromWire(rights: wire.Rights | undefined): Rights {
  return {
    publish: rights?.publish ?? false,
    subscribe: rights?.subscribe ?? false,
    manage: rights?.manage ?? false,
    publishTags: rights?.publishTags ?? [],
    subscribeTags: rights?.subscribeTags ?? [],
  };
}

/** @internal */
export function grantFromWire(answer: wire.Grant | undefined): Grant {
  const { topic, grantee, rights } = present(answer, 'a response has its grant');
  const { kind } = present(grantee, 'a grant has a grantee');

  return {
    topic,
    application: kind.case === 'application' ? kind.value : null,
    role: kind.case === 'role' ? kind.value : null,
    ...rightsFromWire(rights),
  };
}

/** @internal */
export function explanationFromWire(answer: wire.ExplainGrantsResponse): GrantExplanation {
  const { rights, grants, publishReason, subscribeReason, manageReason } = answer;

  return {
    ...rightsFromWire(rights),
    publishReason,
    subscribeReason,
    manageReason,
    grants: grants.map(grantFromWire),
  };
}
