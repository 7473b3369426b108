// What this node's replicas do for a backup or a restore.

import { present } from '../../base/assert.js';
import { GROUPS_TOPIC } from '../../base/topic-name.js';
import type { ClusterTime } from '../../env/clock.js';
import { restoreHasFinished } from '../../metadata/backup/decide-restore.js';
import type { Metadata } from '../../metadata/metadata.js';
import { pageOfGroups, pageOfProgress } from '../../partition/cursor-page.js';
import { scanLoaded } from '../../partition/load.js';
import { boundsSince, markOf, openTransactionsOf, stateOf } from '../../partition/log-mark.js';
import { FIRST_SCHEDULE_TOKEN, pageOfTable } from '../../partition/table-export.js';
import type { CallHandlers } from '../../peer/calls.js';
import type { Replicas } from '../replicas/replicas.js';

export function backupPeerHandlers(
  clock: ClusterTime,
  metadata: Metadata,
  replicas: Replicas,
): Pick<CallHandlers, 'listProgress' | 'survey' | 'load'> {
  return {
    async listProgress({ group, afterSubscriptionId, afterGroupName, tableToken, earlierMark }, signal) {
      const replica = replicas.running(Number(group));
      const listed = earlierMark && stateOf(earlierMark).listed;

      await boundsSince(replica, earlierMark, signal);

      if (tableToken !== '') {
        const earlier = present(earlierMark, 'a page of a table follows a mark');
        const page = await pageOfTable(replica, tableToken, earlier, clock.earliestMs());

        // A listing may have seen later changes, of which the log must not lose any. The keys stay with their bounds.
        return {
          ...page,
          mark: tableToken.startsWith(FIRST_SCHEDULE_TOKEN) ? await markOf(replica, listed, signal) : earlier,
        };
      }

      // The mark is taken after the page, so that no cursor is past it.
      const page =
        replica.topic().name === GROUPS_TOPIC
          ? pageOfGroups(replica.consumerGroups, afterGroupName)
          : pageOfProgress(replica.progress, afterSubscriptionId);
      const mark = await markOf(replica, listed, signal);
      const listsSchedule = !page.hasMore && stateOf(mark).listed.scheduledCount > 0;

      return { ...page, mark, tableToken: listsSchedule ? FIRST_SCHEDULE_TOKEN : '' };
    },

    async survey({ group, earlierMark, wantsMark }, signal) {
      const replica = replicas.running(Number(group));
      const { startOffset, endOffset } = await boundsSince(replica, earlierMark, signal);

      return {
        startOffset: BigInt(startOffset),
        endOffset: BigInt(endOffset),
        mark: wantsMark ? await markOf(replica, stateOf(earlierMark).listed, signal) : undefined,
        cursorCount: replica.progress.size + replica.consumerGroups.groups.size,
        replicaRun: replica.run,
        hasTable: replica.tableSummary.lastIndex > 0,
        openTransactions: openTransactionsOf(replica),
        purgedOffset: BigInt((await replica.reader.archive.load())?.purgedOffset ?? 0),
      };
    },

    async load(request) {
      const batches = await scanLoaded(replicas.unpacker, request.batches);
      const { appender } = replicas.running(Number(request.group));

      function declaredEnd(): number {
        if (!metadata.state.isRestoring) {
          throw restoreHasFinished();
        }

        return Number(metadata.state.restoration?.extents[String(request.group)]?.endOffset ?? 0);
      }

      declaredEnd();

      return { endOffset: BigInt(await appender.load({ ...request, batches, declaredEnd })) };
    },
  };
}
