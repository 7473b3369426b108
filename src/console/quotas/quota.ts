// Reads and changes one application's quota.

import { TowpathError } from '../../base/error.js';
import type { ListQuotasResponse, Quota, QuotaLimits } from '../../gen/towpath/v1/quota_pb.js';
import { OWNERSHIP_ROWS } from '../../settings/ownership.js';
import { type LimitName, QUOTA_SETTINGS } from '../../settings/quota.js';
import { api } from '../data/api.js';

export const DEFAULT_APPLICATION = OWNERSHIP_ROWS.application.default;

export function hasOwnLimits({ own }: Quota): boolean {
  return Object.keys(QUOTA_SETTINGS.fromWire(own)).length > 0;
}

/** Only a list has the usage. A name comes before all others that begin with it. */
export async function loadQuota(
  name: string,
  signal?: AbortSignal,
): Promise<Pick<ListQuotasResponse, 'missingNodes'> & { quota: Quota }> {
  const { quotas, missingNodes } = await api.access.listQuotas(
    { prefix: name, all: true, pageSize: 1 },
    { signal },
  );
  const [quota] = quotas;

  if (quota?.name !== name) {
    throw new TowpathError('APPLICATION_NOT_FOUND', `The application ${name} no longer exists.`);
  }

  return { quota, missingNodes };
}

/** If someone else has removed it first, that is as good. */
export async function removeQuota(name: string, requestId: string): Promise<void> {
  try {
    await api.access.removeQuota({ name, requestId });
  } catch (error) {
    if (TowpathError.from(error).reason !== 'QUOTA_NOT_FOUND') {
      throw error;
    }
  }
}

/** Gives each limit in `changed` its value in `wanted`, or else the default. The others stay as they are. */
export async function changeQuota(
  name: string,
  wanted: QuotaLimits,
  changed: readonly LimitName[],
  requestId: string,
): Promise<void> {
  // One limit can be taken away only by replacing them all, so the others are read at the last moment.
  const replace = changed.some((limit) => wanted[limit] === undefined);
  const kept = replace ? (await loadQuota(name)).quota.own : undefined;
  const limits = QUOTA_SETTINGS.convert(QUOTA_SETTINGS.rows, (setting) => {
    const limit = setting.name as LimitName;

    return (changed.includes(limit) ? wanted : kept)?.[limit];
  });

  if (Object.keys(limits).length === 0) {
    await removeQuota(name, requestId);
  } else {
    await api.access.setQuota({ name, limits, replace, requestId });
  }
}
