// Quotas in the metadata: which limits hold for an application, which topics count for it, and the decisions about both.

import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { isReserved } from '../../base/topic-name.js';
import type { StoredPrincipal } from '../../gen/towpath/internal/v1/access_pb.js';
import type { StoredTopic } from '../../gen/towpath/internal/v1/metadata_pb.js';
import type { SetQuotaRequest } from '../../gen/towpath/v1/quota_pb.js';
import { invalidSetting } from '../../settings/invalid-setting.js';
import { type LimitName, type Limits, QUOTA_ROWS, QUOTA_SETTINGS } from '../../settings/quota.js';
import { labelOf } from '../../settings/table.js';
import type { DecisionContext, Edit } from '../decision.js';
import { requireFeatureLevel } from '../feature-level.js';
import { changesByMask } from '../field-mask.js';
import type { MetadataState } from '../state.js';
import {
  type AccessState,
  type ApplicationInfo,
  DEFAULT_APPLICATION,
  isApplication,
} from './access-state.js';

/** Its own, and for the rest those of the application `default`. */
export function limitsOf(access: AccessState, { quota }: StoredPrincipal): Limits {
  return {
    ...QUOTA_SETTINGS.withDefaults(access.existingApplication(DEFAULT_APPLICATION).quota),
    ...QUOTA_SETTINGS.fromWire(quota),
  };
}

/**
 * The application that a topic counts for: its owner. A topic that names none has the owner `default`, and Kafka's clients
 * cannot name one, so that counts for the application that created it. The broker's own topics count for nobody.
 */
export function tenantOf(
  access: AccessState,
  { topic, creatorId }: StoredTopic,
): ApplicationInfo | undefined {
  if (topic === undefined || isReserved(topic.name)) {
    return undefined;
  }

  const creator =
    topic.application === DEFAULT_APPLICATION ? access.principalsById.get(creatorId) : undefined;
  const tenant = isApplication(creator) ? creator : access.principalsByName.get(topic.application);

  return isApplication(tenant) ? tenant : undefined;
}

/** As in `Application "shop" has a storage quota of 10GB`. */
export function describeLimit(application: string, name: LimitName, limits: Limits): string {
  return `Application ${quote(application)} has a ${labelOf(name)} quota of ${QUOTA_ROWS[name].format(limits[name])}`;
}

export function adviceOn(application: string, name: LimitName): string {
  return `or have it raised with "towpath quota set ${application} --${labelOf(name)}".`;
}

/** Whoever is over the limit keeps what it has, and may still change it in other ways. */
export function checkPartitionQuota(
  { access, topicsById }: MetadataState,
  wanted: StoredTopic,
  current: StoredTopic | undefined,
): void {
  const tenant = tenantOf(access, wanted);
  const countOf = (topic: StoredTopic | undefined): number =>
    topic !== undefined && tenantOf(access, topic) === tenant ? topic.placements.length : 0;
  const addedCount = countOf(wanted) - countOf(current);
  const limits = tenant && limitsOf(access, tenant);

  if (tenant === undefined || limits === undefined || limits.partitions === Infinity || addedCount <= 0) {
    return;
  }

  const usedCount = [...topicsById.values()].reduce((total, { stored }) => total + countOf(stored), 0);

  if (usedCount + addedCount > limits.partitions) {
    throw new TowpathError(
      'QUOTA_EXCEEDED',
      `${describeLimit(tenant.name, 'partitions', limits)}, and uses ${usedCount}, so it cannot have ${addedCount} more. ` +
        `Delete a topic, ${adviceOn(tenant.name, 'partitions')}`,
    );
  }
}

export function decideSetQuota(
  context: DecisionContext,
  application: ApplicationInfo,
  { limits, updateMask }: SetQuotaRequest,
): Edit {
  const given = QUOTA_SETTINGS.fromWire(limits);
  const changes = changesByMask<Partial<Limits>>(QUOTA_SETTINGS.schema, updateMask, given, {});
  const own = { ...QUOTA_SETTINGS.fromWire(application.quota), ...changes };
  const hasAny = Object.values(own).some((limit) => limit !== undefined);

  requireFeatureLevel(context, FeatureLevel.two, 'A quota');
  QUOTA_SETTINGS.check(changes);

  if (Object.keys(changes).length === 0) {
    throw invalidSetting(
      `The quota has no limit. Give one of ${QUOTA_SETTINGS.settings.map(({ label }) => label).join(', ')}.`,
    );
  }

  return { putPrincipals: [{ ...application, quota: hasAny ? QUOTA_SETTINGS.toWire(own) : undefined }] };
}

export function decideRemoveQuota(application: ApplicationInfo): Edit {
  if (application.quota === undefined) {
    throw new TowpathError(
      'QUOTA_NOT_FOUND',
      `Application ${quote(application.name)} has no quota of its own. "towpath quota list" shows those that have.`,
    );
  }

  return { putPrincipals: [{ ...application, quota: undefined }] };
}
