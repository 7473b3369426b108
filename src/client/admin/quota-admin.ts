// The calls that manage quotas.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { randomId } from '../../base/ids.js';
import * as wire from '../../gen/towpath/v1/quota_pb.js';
import { methods } from '../../protocol/methods.js';
import { eachLimit, LIMIT_NAMES, maskOf, type QUOTA_ROWS, QUOTA_SETTINGS } from '../../settings/quota.js';
import type { Given, Shown } from '../../settings/table.js';
import { CALL_RULES, type CallOptions, checkObject, checkOptions, checkValue, RULES } from '../options.js';
import { allPages } from './listing.js';
import { type ListPrincipalsOptions, PrincipalAdmin } from './principal-admin.js';

export type QuotaLimits = Given<typeof QUOTA_ROWS>;

export interface NewQuota extends QuotaLimits {
  /** The application's. The limits of `default` also hold for each other application that does not set its own. */
  readonly name: string;

  /** Whether the limits that are not given go back to the default. Default: they stay as they are. */
  readonly replace?: boolean | undefined;
}

/** The limits that hold for an application. */
export interface Quota extends Shown<typeof QUOTA_ROWS> {
  readonly name: string;

  /** Those that were set for it. The rest come from `default`. */
  readonly own: QuotaLimits;
}

export interface QuotaWithUsage extends Quota {
  /** The rates are over the last few seconds. */
  readonly usage: Readonly<Record<keyof QuotaLimits, number>>;

  /** The nodes that did not answer, and whose share of the usage is missing. */
  readonly missingNodes: readonly number[];
}

export interface ListQuotasOptions extends ListPrincipalsOptions {
  /** Also lists the applications that have no limit of their own. Default: false. */
  readonly all?: boolean | undefined;
}

const QUOTA_RULES = { name: RULES.text, ...QUOTA_SETTINGS.rows, replace: RULES.flag };
const LIST_RULES = { prefix: RULES.text, all: RULES.flag, ...CALL_RULES };

function quotaFromWire({ name, own, limits }: wire.Quota): Quota {
  return {
    name,
    ...QUOTA_SETTINGS.toSdk(QUOTA_SETTINGS.withDefaults(limits)),
    own: QUOTA_SETTINGS.convert(QUOTA_SETTINGS.fromWire(own), (row, held) => row.toSdk(held)),
  };
}

export class QuotaAdmin extends PrincipalAdmin {
  /** Sets limits on what an application may use, in the cluster as a whole. */
  async setQuota(wanted: NewQuota, options?: CallOptions): Promise<Quota> {
    checkObject('setQuota', wanted, "{ name: 'shop', publishRate: 10_000_000 }");
    checkOptions('setQuota', wanted, QUOTA_RULES);
    checkValue('name', wanted.name, RULES.text);
    checkOptions('setQuota', options, CALL_RULES);

    const request = create(wire.SetQuotaRequestSchema, {
      name: wanted.name,
      limits: QUOTA_SETTINGS.toWire(QUOTA_SETTINGS.fromSdk(wanted)),
      updateMask: wanted.replace ? maskOf(LIMIT_NAMES) : undefined,
      requestId: randomId(this.random),
    });
    const { quota } = await this.router.call(methods.setQuota, request, options);

    return quotaFromWire(present(quota, 'an answer has its quota'));
  }

  /** All pages, in name order. A caller who is no admin sees only its own. */
  async listQuotas(options: ListQuotasOptions = {}): Promise<QuotaWithUsage[]> {
    checkOptions('listQuotas', options, LIST_RULES);

    const { prefix, all } = options;
    const pages = await allPages({}, (page) =>
      this.router.call(
        methods.listQuotas,
        create(wire.ListQuotasRequestSchema, { ...page, prefix, all }),
        options,
      ),
    );

    return pages.flatMap(({ quotas, missingNodes }) =>
      quotas.map((quota) => ({
        ...quotaFromWire(quota),
        usage: eachLimit((name) => Number(quota.usage?.[name] ?? 0)),
        missingNodes,
      })),
    );
  }

  /** The application then goes by the limits of `default`. */
  async removeQuota(name: string, options?: CallOptions): Promise<void> {
    checkValue('name', name, RULES.text);
    checkOptions('removeQuota', options, CALL_RULES);

    const request = create(wire.RemoveQuotaRequestSchema, { name, requestId: randomId(this.random) });

    await this.router.call(methods.removeQuota, request, options);
  }
}
