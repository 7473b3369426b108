// What the servers spend on a load, from the counters that Linux keeps for each process and thread.

import { readdirSync, readFileSync } from 'node:fs';
import { meterCpu } from './machine.js';

export const COST_HEADINGS = {
  cpuSecondsPerMillion: 'CPU s/million',
  systemCallsPerRecord: 'Syscalls',
  wakeUpsPerRecord: 'Wake-ups',
};

export const COST_MEANING =
  'CPU seconds for a million records are also microseconds for one. "Syscalls" and "Wake-ups" are for one record, over ' +
  'all threads of all servers. The first counts only the calls that read or write, as /proc does, and so no fsync, ' +
  'epoll_wait or futex. The second counts voluntary context switches.';

/** Null where /proc does not tell. */
export type ServerCost = Record<keyof typeof COST_HEADINGS, number | null>;

/** By the file that it was read from. */
type Counts = Map<string, number>;

/** Returns a function that gives the processes' cost since this call. A thread that has ended by then is left out. */
export function meterCost(processIds: readonly number[]): (records: number) => ServerCost {
  const processes = processIds.map((processId) => `/proc/${processId}`);
  const threads = (): string[] => processes.flatMap(threadsOf);

  const nanoseconds = meterNanoseconds(threads);
  const systemCalls = meter(() => countsIn(processes, 'io', /^sysc[rw]: (\d+)$/gm));
  const wakeUps = meter(() => countsIn(threads(), 'status', /^voluntary_ctxt_switches:\s*(\d+)$/gm));
  const coarseCpu = meterCpu(processIds);

  return (records) => {
    const perRecord = (total: number): number | null => (Number.isNaN(total) ? null : total / records);

    return {
      cpuSecondsPerMillion: perRecord(nanoseconds() / 1000) || coarseCpu(records),
      systemCallsPerRecord: perRecord(systemCalls()),
      wakeUpsPerRecord: perRecord(wakeUps()),
    };
  };
}

/** Returns a function that gives the share of the processes' CPU since this call that a JVM's compilers took, or NaN. */
export function meterCompiling(processIds: readonly number[]): () => number {
  const threads = (): string[] => processIds.flatMap((processId) => threadsOf(`/proc/${processId}`));
  const compilers = (): string[] =>
    threads().filter((thread) => sumOf([...countsIn([thread], 'comm', /^C([12]) Compiler/g).values()]) > 0);
  const all = meterNanoseconds(threads);
  const compiling = meterNanoseconds(compilers);

  return () => compiling() / all();
}

/** A process's own count is in hundredths of a second, which is too coarse for a light load. */
function meterNanoseconds(threads: () => string[]): () => number {
  return meter(() => countsIn(threads(), 'schedstat', /^(\d+) /g));
}

/** Returns a function that gives the rise in the counts, or NaN if there are none. */
function meter(read: () => Counts): () => number {
  const before = read();

  return () => {
    const rises = [...read()].map(([path, count]) => count - (before.get(path) ?? 0));

    return rises.length === 0 ? NaN : sumOf(rises);
  };
}

function threadsOf(folder: string): string[] {
  try {
    return readdirSync(`${folder}/task`).map((thread) => `${folder}/task/${thread}`);
  } catch {
    return [];
  }
}

/** Sums what the pattern captures in each folder's file of this name. */
function countsIn(folders: readonly string[], name: string, pattern: RegExp): Counts {
  const counts: Counts = new Map();

  for (const path of folders.map((folder) => `${folder}/${name}`)) {
    try {
      const matches = [...readFileSync(path, 'utf8').matchAll(pattern)];

      counts.set(path, sumOf(matches.map(([, count]) => Number(count))));
    } catch {
      // The thread has ended, or this kernel keeps no such file.
    }
  }

  return counts;
}

function sumOf(counts: readonly number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
