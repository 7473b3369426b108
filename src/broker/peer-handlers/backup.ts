// What this node's replicas do for a backup or a restore.

import { GROUPS_TOPIC } from '../../base/topic-name.js';
import { restoreHasFinished } from '../../metadata/backup/decide-restore.js';
import type { Metadata } from '../../metadata/metadata.js';
import { pageOfGroups, pageOfProgress } from '../../partition/cursor-page.js';
import { scanLoaded } from '../../partition/load.js';
import { boundsSince, markOf } from '../../partition/log-mark.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Replicas } from '../replicas/replicas.js';

export function backupPeerHandlers(
  metadata: Metadata,
  replicas: Replicas,
): Pick<CallHandlers, 'listProgress' | 'survey' | 'load'> {
  return {
    async listProgress({ group, afterSubscriptionId, afterGroupName, earlierMark }, signal) {
      const replica = replicas.running(Number(group));

      await boundsSince(replica, earlierMark, signal);

      // The mark is taken after the page, so that no cursor is past it.
      const page =
        replica.topic().name === GROUPS_TOPIC
          ? pageOfGroups(replica.consumerGroups, afterGroupName)
          : pageOfProgress(replica.progress, afterSubscriptionId);

      return { ...page, mark: await markOf(replica, signal) };
    },

    async survey({ group, earlierMark, wantsMark }, signal) {
      const replica = replicas.running(Number(group));
      const { startOffset, endOffset } = await boundsSince(replica, earlierMark, signal);

      return {
        startOffset: BigInt(startOffset),
        endOffset: BigInt(endOffset),
        mark: wantsMark ? await markOf(replica, signal) : undefined,
        cursorCount: replica.progress.size + replica.consumerGroups.groups.size,
        replicaRun: replica.run,
      };
    },

    async load(request) {
      const batches = await scanLoaded(replicas.unpacker, request.batches);
      const { appender } = replicas.running(Number(request.group));

      if (!metadata.state.isRestoring) {
        throw restoreHasFinished();
      }

      return { endOffset: BigInt(await appender.load({ ...request, batches })) };
    },
  };
}
