// Reads every log slowly from end to end, so that rot is found while the other replicas still have a good copy.

import { MIB, SECOND_MS } from '../base/units.js';
import { sleep } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import { sizeOf } from '../storage/entry.js';
import type { Group } from './group.js';

const BYTES_PER_SECOND = 4 * MIB;

/** A step counts for this much however little it read, since opening a small log costs as much as reading this. */
const STEP_BYTES = MIB;
const PAUSE_BETWEEN_PASSES_MS = 20 * SECOND_MS;

/** Checks some entries from this one on. Nothing if their file is gone. */
type Step = (index: number) => Promise<{ nextIndex: number; bytes: number } | undefined>;

/** Runs until the signal is aborted. A group in which it finds damage stops, to be repaired. */
export async function scrub(
  clock: Clock,
  groups: () => readonly Group[],
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    await sleep(clock, PAUSE_BETWEEN_PASSES_MS, signal);

    for (const group of groups()) {
      // A pass does not chase a log that is growing.
      const { appliedIndex, log } = group;
      const check = async (lastIndex: number, step: Step): Promise<void> => {
        for (let index = 1; index <= lastIndex && !group.stopped;) {
          const done = await step(index).catch((error: unknown) => group.fail(error));
          const costBytes = Math.max(done?.bytes ?? 0, STEP_BYTES);

          index = done?.nextIndex ?? Infinity;
          await sleep(clock, (costBytes / BYTES_PER_SECOND) * SECOND_MS, signal);
        }
      };

      await check(appliedIndex, (index) => log.reader.verify(index, appliedIndex, STEP_BYTES));

      for (const attachment of Object.values(log.attachments).filter((held) => held !== undefined)) {
        await check(attachment.lastIndex, async (index) => {
          const entries = await log.reader.readAttachment(attachment, index, STEP_BYTES);

          return entries && { nextIndex: index + entries.length, bytes: sizeOf(entries) };
        });
      }
    }
  }
}
