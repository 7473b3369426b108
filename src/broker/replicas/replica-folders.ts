// Which partitions have a folder on this node's disk.

import { type GroupId, groupIdOf, partitionOf, topicIdOf } from '../../base/ids.js';
import type { Disk } from '../../env/disk.js';
import { TEMPORARY_SUFFIX } from '../../storage/files.js';

export const REPLICAS_FOLDER = 'partitions';

export interface ReplicaFolders {
  readonly groups: GroupId[];

  /** The paths that are not named as a partition's. */
  readonly strangers: string[];
}

export function folderOf(group: GroupId): string {
  return `${REPLICAS_FOLDER}/${topicIdOf(group)}-${partitionOf(group)}`;
}

/** Removes the folders that a crash left half made, which never held an entry. */
export async function findReplicaFolders(disk: Disk): Promise<ReplicaFolders> {
  const found: ReplicaFolders = { groups: [], strangers: [] };

  await disk.makeDirectory(REPLICAS_FOLDER);
  await disk.syncDirectory('');

  for (const name of await disk.list(REPLICAS_FOLDER)) {
    const path = `${REPLICAS_FOLDER}/${name}`;
    const [topicId = NaN, partition = NaN] = name.split(/[-.]/).map(Number);
    const group = groupIdOf(topicId, partition);

    if (Number.isSafeInteger(group) && folderOf(group) === path) {
      found.groups.push(group);
    } else if (folderOf(group) + TEMPORARY_SUFFIX === path) {
      await disk.remove(path);
    } else {
      found.strangers.push(path);
    }
  }

  return found;
}
