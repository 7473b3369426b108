// Who the caller is, who may do what, and who did what.

import { create } from '@bufbuild/protobuf';
import { randomId } from '../../base/ids.js';
import { checkTreeName } from '../../base/topic-name.js';
import * as wire from '../../gen/towpath/v1/access_pb.js';
import { methods } from '../../protocol/methods.js';
import {
  AUDIT_RULES,
  type AuditEntry,
  auditEntryFromWire,
  type AuditLog,
  type ListAuditEntriesOptions,
  WIRE_OUTCOMES,
} from './audit.js';
import {
  atMostOne,
  explanationFromWire,
  type Grant,
  GRANT_RULES,
  type Grantee,
  granteeToWire,
  type GrantExplanation,
  grantFromWire,
  type NewGrant,
  PLACE_RULES,
} from './grant.js';
import { allPages, MAX_PAGE_SIZE } from './listing.js';
import { CALL_RULES, type CallOptions, checkObject, checkOptions, RULES } from '../options.js';
import { type Caller, callerFromWire } from './principal.js';
import { QuotaAdmin } from './quota-admin.js';

export interface ListGrantsOptions extends Grantee, CallOptions {
  /** Lists only the grants that count on this name: each grantee's nearest. */
  readonly topic?: string | undefined;
}

/** At most one of `application`, `role` and `user`. Default: the caller. */
export interface ExplainGrantsOptions extends Grantee, CallOptions {
  readonly user?: string | undefined;
}

const EXPLAIN_RULES = { application: RULES.text, role: RULES.text, user: RULES.text, ...CALL_RULES };
const EXAMPLE = "{ topic: 'orders', application: 'billing' }";
const DEFAULT_AUDIT_LIMIT = 100;

export class Access extends QuotaAdmin {
  /** Who the client's token stands for, and whether access control is on. */
  async describeCaller(options?: CallOptions): Promise<Caller> {
    checkOptions('describeCaller', options, CALL_RULES);

    return callerFromWire(
      await this.router.call(methods.getCaller, create(wire.GetCallerRequestSchema), options),
    );
  }

  /** For a client that connected with `NAME:PASSWORD`: a session, whose token another can connect with. */
  async signIn(options?: CallOptions): Promise<{ readonly token: string; readonly expireTime: Date }> {
    checkOptions('signIn', options, CALL_RULES);

    const { token, expireTimeMs } = await this.router.call(
      methods.signIn,
      create(wire.SignInRequestSchema),
      options,
    );

    return { token, expireTime: new Date(Number(expireTimeMs)) };
  }

  /** Ends the session that the client connected with. With any other token it does nothing. */
  async signOut(options?: CallOptions): Promise<void> {
    checkOptions('signOut', options, CALL_RULES);

    await this.router.call(methods.signOut, create(wire.SignOutRequestSchema), options);
  }

  /** Replaces the grantee's grant on the topic. One that allows nothing shuts it out of the subtree. */
  async setGrant(wanted: NewGrant, options?: CallOptions): Promise<Grant> {
    checkObject('setGrant', wanted, EXAMPLE);
    checkOptions('setGrant', wanted, GRANT_RULES);
    checkOptions('setGrant', options, CALL_RULES);

    const { publish, subscribe, manage, publishTags = [], subscribeTags = [] } = wanted;
    const request = create(wire.SetGrantRequestSchema, {
      grant: {
        topic: checkTreeName(wanted.topic),
        grantee: granteeToWire('setGrant', wanted),
        rights: {
          publish,
          subscribe,
          manage,
          publishTags: [...publishTags],
          subscribeTags: [...subscribeTags],
        },
      },
      requestId: randomId(this.random),
    });

    return grantFromWire((await this.router.call(methods.setGrant, request, options)).grant);
  }

  /** All that the caller holds or may change, in order of topic and then of grantee. */
  async listGrants(options: ListGrantsOptions = {}): Promise<Grant[]> {
    checkOptions('listGrants', options, { ...PLACE_RULES, ...CALL_RULES });

    const { topic, application, role } = options;
    const kind = atMostOne('listGrants', { application, role });
    const filter = { topic: topic === undefined ? '' : checkTreeName(topic), grantee: kind && { kind } };
    const pages = await allPages({}, (page) =>
      this.router.call(
        methods.listGrants,
        create(wire.ListGrantsRequestSchema, { ...page, ...filter }),
        options,
      ),
    );

    return pages.flatMap(({ grants }) => grants.map(grantFromWire));
  }

  /** The grantee's nearest grant above then counts again. */
  async removeGrant(unwanted: Grantee & { readonly topic: string }, options?: CallOptions): Promise<void> {
    checkObject('removeGrant', unwanted, EXAMPLE);
    checkOptions('removeGrant', unwanted, PLACE_RULES);
    checkOptions('removeGrant', options, CALL_RULES);

    const request = create(wire.RemoveGrantRequestSchema, {
      topic: checkTreeName(unwanted.topic),
      grantee: granteeToWire('removeGrant', unwanted),
      requestId: randomId(this.random),
    });

    await this.router.call(methods.removeGrant, request, options);
  }

  /** What someone may do on a topic, and why. */
  async explainGrants(topic: string, options: ExplainGrantsOptions = {}): Promise<GrantExplanation> {
    checkOptions('explainGrants', options, EXPLAIN_RULES);

    const { application, role, user } = options;
    const request = create(wire.ExplainGrantsRequestSchema, {
      topic: checkTreeName(topic),
      subject: atMostOne('explainGrants', { application, role, user }),
    });

    return explanationFromWire(await this.router.call(methods.explainGrants, request, options));
  }

  /** The latest changes and denials. */
  async listAuditEntries(options: ListAuditEntriesOptions = {}): Promise<AuditLog> {
    checkOptions('listAuditEntries', options, AUDIT_RULES);

    const { principal, outcome, since, limit = DEFAULT_AUDIT_LIMIT } = options;
    const entries: AuditEntry[] = [];
    const missingNodes = new Set<number>();
    let pageToken = '';

    do {
      const request = create(wire.ListAuditEntriesRequestSchema, {
        principal,
        outcome: outcome && WIRE_OUTCOMES[outcome],
        sinceTimeMs: since && BigInt(since.getTime()),
        pageSize: Math.min(limit - entries.length, MAX_PAGE_SIZE),
        pageToken,
      });
      const page = await this.router.call(methods.listAuditEntries, request, options);

      entries.push(...page.entries.map(auditEntryFromWire));
      page.missingNodes.forEach((node) => missingNodes.add(node));
      pageToken = page.nextPageToken;
    } while (pageToken !== '' && entries.length < limit);

    return { entries, missingNodes: [...missingNodes] };
  }
}
