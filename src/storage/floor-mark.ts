// A second copy of a replica's floor, in case the vote table is lost: an empty file, `floor-TERM-INDEX`, beside its log.

import { EMPTY_LOG, furthestEnd, type LogEnd } from '../base/log-end.js';
import type { Disk } from '../env/disk.js';
import { folderOf } from './files.js';

const MARK_NAME = /^floor-(\d+)-(\d+)$/;

/** Makes the folder, if there is none. A floor that any log reaches needs no mark. */
export async function markFloor(disk: Disk, folder: string, floor: LogEnd = EMPTY_LOG): Promise<void> {
  if (floor.lastIndex > 0) {
    await disk.makeDirectory(folder);
    await (await disk.create(`${folder}/floor-${floor.lastTerm}-${floor.lastIndex}`)).close();
    await disk.syncDirectory(folder);
    await disk.syncDirectory(folderOf(folder));
  }
}

export async function markedFloor(disk: Disk, folder: string): Promise<LogEnd> {
  return (await disk.list(folder))
    .map((name) => MARK_NAME.exec(name) ?? [])
    .map(([, term = 0, index = 0]) => ({ lastTerm: Number(term), lastIndex: Number(index) }))
    .reduce((furthest, floor) => furthestEnd(furthest, floor), EMPTY_LOG);
}

export async function unmarkFloor(disk: Disk, folder: string): Promise<void> {
  for (const name of (await disk.list(folder)).filter((found) => MARK_NAME.test(found))) {
    await disk.remove(`${folder}/${name}`);
    await disk.syncDirectory(folder);
  }
}
