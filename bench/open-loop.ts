// A load whose sends are made on a schedule, however many are in flight, as independent users would make them.

import { Deferred } from '../src/base/deferred.js';
import { systemClock } from '../src/base/system.js';
import { abortable, every } from '../src/base/wait.js';
import type { Target } from '../src/cli/bench/load.js';
import { RecordBuffer, type RecordSource } from '../src/cli/bench/records.js';

/** The shortest that a timer can wait. */
export const TICK_MS = 1;

interface Schedule {
  /** When the first send is due, by `performance.now()`. */
  readonly startMs: number;
  readonly intervalMs: number;
  readonly sends: number;
  readonly recordsPerSend: number;
}

/** Resolves once all are acknowledged, with the milliseconds from each call to its acknowledgement. */
export async function offer(
  target: Pick<Target, 'send'>,
  source: RecordSource,
  { startMs, intervalMs, sends, recordsPerSend }: Schedule,
  signal: AbortSignal,
): Promise<Float64Array> {
  const done = new Deferred();
  const idle: RecordBuffer[] = [];
  const latenciesMs = new Float64Array(sends);
  let made = 0;
  let acknowledged = 0;

  async function send(): Promise<void> {
    const buffer = idle.pop() ?? new RecordBuffer(recordsPerSend, source.recordBytes);
    const sentMs = performance.now();

    source.fill(buffer);
    await target.send(buffer.records);
    latenciesMs[acknowledged] = performance.now() - sentMs;
    idle.push(buffer);
    acknowledged += 1;

    if (acknowledged === sends) {
      done.resolve();
    }
  }

  const timer = every(systemClock, TICK_MS, () => {
    const due = Math.min(sends, Math.floor((performance.now() - startMs) / intervalMs) + 1);

    for (; made < due; made += 1) {
      send().catch((error: unknown) => done.reject(error));
    }
  });

  await abortable(done.promise, signal).finally(() => timer.cancel());

  return latenciesMs;
}

export function quantileOf(sorted: Float64Array, share: number): number | null {
  return sorted[Math.ceil(share * sorted.length) - 1] ?? null;
}
