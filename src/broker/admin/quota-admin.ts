// The calls for quotas.

import { create } from '@bufbuild/protobuf';
import { FeatureLevel } from '../../base/feature-level.js';
import { SECOND_MS } from '../../base/units.js';
import { type Quota, QuotaSchema, type QuotaUsage, QuotaUsageSchema } from '../../gen/towpath/v1/quota_pb.js';
import { type ApplicationInfo, isApplication } from '../../metadata/access/access-state.js';
import { limitsOf } from '../../metadata/access/quota.js';
import type { Metadata } from '../../metadata/metadata.js';
import { eachLimit, QUOTA_SETTINGS } from '../../settings/quota.js';
import type { EveryNode } from '../every-node.js';
import type { MetadataChanges } from '../metadata-changes.js';
import type { Handlers } from '../rpc/handler.js';
import { pageByName } from './paging.js';

const ASK_TIMEOUT_MS = 2 * SECOND_MS;

function sumOf(shares: readonly (QuotaUsage | undefined)[]): QuotaUsage {
  return create(
    QuotaUsageSchema,
    eachLimit((name) => shares.reduce((total, share) => total + (share?.[name] ?? 0n), 0n)),
  );
}

export function quotaHandlers(
  metadata: Metadata,
  changes: MetadataChanges,
  everyNode: EveryNode,
): Handlers<'setQuota' | 'listQuotas' | 'removeQuota'> {
  const { state } = metadata;
  const { access } = state;

  function describe(application: ApplicationInfo, usage?: QuotaUsage): Quota {
    const limits = QUOTA_SETTINGS.toWire(limitsOf(access, application));

    return create(QuotaSchema, { name: application.name, own: application.quota, limits, usage });
  }

  return {
    async setQuota(request, { signal }) {
      await metadata.requireLevel(FeatureLevel.two, 'A quota', signal);
      await changes.makeAccess(request, { case: 'setQuota', value: request }, signal);

      return { quota: describe(access.existingApplication(request.name)) };
    },

    async removeQuota(request, { signal }) {
      await metadata.requireLevel(FeatureLevel.two, 'A quota', signal);
      await changes.makeAccess(request, { case: 'removeQuota', value: true }, signal);
    },

    async listQuotas(request, { caller: { permit }, signal }) {
      await metadata.refresh(signal);

      const listed = [...access.principalsById.values()]
        .filter(isApplication)
        .filter(({ id, quota }) => (request.all || quota) && (permit.isAdmin || id === permit.principal.id));
      const { items, nextPageToken } = pageByName(listed, request);

      // A node of the release before would not know the call.
      const { answers, missingNodes } =
        state.featureLevel < FeatureLevel.two
          ? { answers: [], missingNodes: everyNode.ids }
          : await everyNode.ask('findUsage', {}, ASK_TIMEOUT_MS, signal);
      const quotas = items.map((application) =>
        describe(application, sumOf(answers.map(({ applications }) => applications[application.id]))),
      );

      return { quotas, nextPageToken, missingNodes };
    },
  };
}
