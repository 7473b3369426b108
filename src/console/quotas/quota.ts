// Reads and changes one application's quota.

import { TowpathError } from '../../base/error.js';
import type { ListQuotasResponse, Quota, QuotaLimits } from '../../gen/towpath/v1/quota_pb.js';
import { OWNERSHIP_ROWS } from '../../settings/ownership.js';
import { type LimitName, maskOf, QUOTA_SETTINGS } from '../../settings/quota.js';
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
  if (changed.length > 0) {
    await api.access.setQuota({ name, limits: wanted, updateMask: maskOf(changed), requestId });
  }
}
