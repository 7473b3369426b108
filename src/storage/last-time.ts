// The time as a node last knew it, by which it notices a clock that was set while it was down.
//
//   body = u64 milliseconds since 1970

import type { Disk } from '../env/disk.js';
import { decodeBlock, encodeBlock, type Format, isDamage, NumberReader, packNumbers } from './block.js';
import { readFile, replaceFile } from './files.js';

const FORMAT: Format = { name: 'time', magic: 'TWTM', version: 1 };
const PATH = 'time';

/** Nothing if the file is missing or damaged. */
export async function readLastTime(disk: Disk): Promise<number | undefined> {
  if (!(await disk.list('')).includes(PATH)) {
    return undefined;
  }

  try {
    return new NumberReader(decodeBlock(FORMAT, await readFile(disk, PATH), PATH), PATH).next();
  } catch (error) {
    if (isDamage(error)) {
      return undefined;
    }

    throw error;
  }
}

export async function writeLastTime(disk: Disk, timeMs: number): Promise<void> {
  await replaceFile(disk, PATH, encodeBlock(FORMAT, packNumbers([timeMs])));
}
