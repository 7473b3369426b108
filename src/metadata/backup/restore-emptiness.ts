// Whether a cluster is empty enough to take a restore.

import { quote, TowpathError } from '../../base/error.js';
import { GROUPS_TOPIC } from '../../base/topic-name.js';
import { AccessState } from '../access/access-state.js';
import type { MetadataState } from '../state.js';

/** A node may still have a folder or a vote for any topic that there has been, so even a deleted one counts. */
export function checkIsEmpty(state: MetadataState, backupId: string): void {
  const { restoration, access } = state;
  const untouched = new AccessState();
  const refuse = (cause: string, fix = 'Restore into nodes with empty data directories.'): never => {
    throw new TowpathError('CLUSTER_NOT_EMPTY', `${cause} ${fix}`);
  };

  if (state.isRestoring) {
    refuse(
      `The restore of another backup, ${quote(restoration?.backupId ?? '')}, has not finished in this cluster.`,
      'Run that one again, or restore into nodes with empty data directories.',
    );
  }

  if (restoration?.backupId === backupId) {
    refuse(
      'This backup has already been restored into this cluster.',
      'To begin again, use nodes with empty data directories.',
    );
  }

  if (state.nextTopicId === 2 && state.topicsByName.has(GROUPS_TOPIC)) {
    refuse(
      'The cluster is not empty: a Kafka consumer has reached it, and begun a group.',
      'Start the nodes on empty data directories with --no-kafka, restore, and then restart them without it.',
    );
  }

  if (state.topicsById.size > 0) {
    refuse('The cluster is not empty: it has topics.');
  }

  if (state.nextTopicId > 1) {
    refuse('The cluster is not empty: it has had topics, whose ids cannot be used again.');
  }

  if (
    access.nextPrincipalId > untouched.nextPrincipalId ||
    access.roles.size > untouched.roles.size ||
    access.allGrants.length > 0 ||
    access.quotaHolders.size > 0
  ) {
    refuse('The cluster is not empty: applications, users, roles, grants or quotas have been made in it.');
  }
}
