// What one principal may do, as the metadata says at the moment of asking.
//
// A question that begins `whyNot` is answered with a sentence that names the missing grant, or with nothing.

import { create } from '@bufbuild/protobuf';
import { quote, someOf, TowpathError } from '../base/error.js';
import { MAX_REFUSED_RECORDS } from '../base/error-codec.js';
import { isAtOrBelow } from '../base/topic-name.js';
import { type Grant, type Rights, RightsSchema } from '../gen/towpath/v1/access_pb.js';
import {
  type AccessState,
  ADMIN,
  type GranteeKey,
  isUser,
  type Principal,
} from '../metadata/access/access-state.js';
import { NO_RIGHTS, unionOf } from '../metadata/access/rights.js';
import { findMistagged } from '../record/select.js';
import { TagSet } from '../record/tag-set.js';
import { grantAdvice } from './grant-advice.js';

export type Right = 'publish' | 'subscribe' | 'manage';

const EVERYTHING = create(RightsSchema, { publish: true, subscribe: true, manage: true });

/** Throws if there is a reason. */
export function refuse(reason: string | undefined): void {
  if (reason !== undefined) {
    throw new TowpathError('PERMISSION_DENIED', reason);
  }
}

/** A user has what any of its roles has. */
export function sumOf(grants: readonly Grant[]): Rights {
  return unionOf(grants.map(({ rights }) => rights ?? NO_RIGHTS));
}

/** None for a principal that has been deleted. */
export function granteesOf(access: AccessState, { id }: Principal): GranteeKey[] {
  const stored = access.principalsById.get(id);

  if (isUser(stored)) {
    return stored.kind.value.roles.map((role) => `role ${role}` as const);
  }

  return stored === undefined ? [] : [`app ${stored.name}`];
}

export class Permit {
  constructor(
    private readonly access: AccessState,
    readonly principal: Principal,
    readonly isEnforced: boolean,
  ) {}

  get isAdmin(): boolean {
    return !this.isEnforced || this.grantees.includes(`role ${ADMIN}`);
  }

  get grantees(): GranteeKey[] {
    return granteesOf(this.access, this.principal);
  }

  /** Whether it manages any part of the tree, and so needs the names of those whom it can give grants to. */
  get managesAnything(): boolean {
    return this.isAdmin || this.ownGrants.some(({ rights }) => rights?.manage);
  }

  /** As it begins a sentence. */
  get title(): string {
    const stored = this.access.principalsById.get(this.principal.id);
    const kind = stored === undefined ? 'The deleted principal' : isUser(stored) ? 'User' : 'Application';

    return `${kind} ${quote(this.principal.name)}`;
  }

  rightsOn(name: string): Rights {
    return this.isAdmin
      ? EVERYTHING
      : sumOf(this.grantees.flatMap((grantee) => this.access.nearestGrant(name, grantee) ?? []));
  }

  maySee(name: string): boolean {
    const { publish, subscribe, manage } = this.rightsOn(name);

    return publish || subscribe || manage;
  }

  /** Whether it may read a topic's records whatever their tags. */
  mayReadAll(topic: string): boolean {
    const { subscribe, subscribeTags } = this.rightsOn(topic);

    return subscribe && subscribeTags.length === 0;
  }

  /** For one encoded record, of whose tags one must be allowed. */
  whyNotReadRecord(topic: string, record: Uint8Array): string | undefined {
    const { subscribe, subscribeTags } = this.rightsOn(topic);

    if (subscribeTags.length === 0 || !subscribe) {
      return subscribe ? undefined : this.lacks('subscribe', topic);
    }

    const allowed = new TagSet(subscribeTags);

    return allowed.isAnyIn(record)
      ? undefined
      : this.whyNotTags('subscribe', topic, allowed.strangerIn(record));
  }

  whyNotAdmin(): string | undefined {
    return this.isAdmin
      ? undefined
      : `${this.title} does not have the role ${quote(ADMIN)}, which this call needs.`;
  }

  /** A transactional id is of no topic, and the room for ids is bounded, so only one who can write may take one. */
  whyNotTransact(): string | undefined {
    return this.isAdmin || this.ownGrants.some(({ rights }) => rights?.publish)
      ? undefined
      : `${this.title} has no publish grant on any topic, which a transaction needs. Ask for one.`;
  }

  whyNot(right: Right, name: string): string | undefined {
    return this.rightsOn(name)[right] ? undefined : this.lacks(right, name);
  }

  whyNotSee(name: string): string | undefined {
    return this.maySee(name)
      ? undefined
      : `${this.title} has no publish, subscribe or manage grant on ${quote(name)}. Ask for one.`;
  }

  /** What is set on a name passes down, so it takes a manager who is shut out nowhere below. */
  whyNotManageTree(root: string): string | undefined {
    const below = this.isAdmin
      ? []
      : this.ownGrants.map(({ topic }) => topic).filter((name) => isAtOrBelow(name, root));
    const unmanaged = [root, ...below].find((name) => !this.rightsOn(name).manage);

    return unmanaged === undefined ? undefined : this.lacks('manage', unmanaged);
  }

  /** For a read or a subscription that filters by these tags, or by none. */
  whyNotRead(topic: string, tags: readonly string[]): string | undefined {
    return this.whyNot('subscribe', topic) ?? this.whyNotTags('subscribe', topic, tags);
  }

  /** For one record with these tags. */
  whyNotWrite(topic: string, tags: readonly string[]): string | undefined {
    return this.whyNot('publish', topic) ?? this.whyNotTags('publish', topic, tags);
  }

  /** Whoever cancels names a message by its id alone, so a publisher who is limited to tags could reach another's. */
  whyNotCancel(topic: string): string | undefined {
    const { publish, publishTags, manage } = this.rightsOn(topic);

    if (manage || (publish && publishTags.length === 0)) {
      return undefined;
    }

    return publish
      ? `${this.title} may publish on ${quote(topic)} only with some tags, and so may not cancel its scheduled messages. ` +
          'Ask for a publish grant without tags, or for a manage grant.'
      : this.lacks('publish', topic);
  }

  /** Throws unless it may publish every record of a well-formed batch. It looks inside only if the grant has tags. */
  checkBatch(topic: string, batch: Uint8Array): void {
    const { publish, publishTags } = this.rightsOn(topic);

    refuse(publish ? undefined : this.lacks('publish', topic));

    if (publishTags.length === 0) {
      return;
    }

    const allowed = new TagSet(publishTags);
    const refused = findMistagged(batch, allowed, MAX_REFUSED_RECORDS);
    const reason = refused[0] && this.whyNotTags('publish', topic, allowed.strangerIn(refused[0].record));

    if (reason !== undefined) {
      throw new TowpathError('PERMISSION_DENIED', reason, {
        refusedRecords: refused.map(({ place }) => place),
      });
    }
  }

  private get ownGrants(): Grant[] {
    return this.grantees.flatMap((grantee) => this.access.grantsOf(grantee));
  }

  private whyNotTags(
    right: 'publish' | 'subscribe',
    topic: string,
    tags: readonly string[],
  ): string | undefined {
    const allowed = this.rightsOn(topic)[`${right}Tags`];

    if (allowed.length === 0 || isWithin(tags, allowed)) {
      return undefined;
    }

    const stranger = tags.find((tag) => !allowed.includes(tag));

    return (
      `${this.title} may ${right} on ${quote(topic)} only with the tags ${someOf(allowed.map(quote))}, and not ` +
      `${stranger === undefined ? 'without a tag' : `with ${quote(stranger)}`}. Give tags from that list.`
    );
  }

  private lacks(right: Right, name: string): string {
    const stored = this.access.principalsById.get(this.principal.id);

    // A user's command is for one role. If none of its roles has a grant here, any of them will do.
    const holder = this.grantees.find((grantee) => this.access.nearestGrant(name, grantee) !== undefined);
    const held = holder && this.access.nearestGrant(name, holder)?.rights;
    const grantee = holder ?? (isUser(stored) ? 'role ROLE' : `app ${this.principal.name}`);
    const advice =
      stored === undefined ? '' : ` ${grantAdvice(name, `--${grantee}`, held ?? NO_RIGHTS, right)}`;

    return `${this.title} has no ${right} grant on ${quote(name)}.${advice}`;
  }
}

function isWithin(tags: readonly string[], allowed: readonly string[]): boolean {
  return tags.length > 0 && tags.every((tag) => allowed.includes(tag));
}
