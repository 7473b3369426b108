// Tells a restart of the process from a restart of the machine.

import { readFile } from 'node:fs/promises';

/** Only Linux has one. Elsewhere, every unclean stop is taken for a power cut. */
export async function readBootId(): Promise<string | undefined> {
  try {
    return (await readFile('/proc/sys/kernel/random/boot_id', 'utf8')).trim() || undefined;
  } catch {
    return undefined;
  }
}
