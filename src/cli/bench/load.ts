// The load generator and its measurements, the same for every system. The loop is closed: a fixed number of sends
// are in flight, and each acknowledgement starts the next.

import { createHistogram, type Histogram } from 'node:perf_hooks';
import { SECOND_MS } from '../../base/units.js';
import { abortable, throwIfAborted } from '../../base/wait.js';
import { type BenchRecord, RecordBuffer, type RecordSource } from './records.js';
import type { Verifier } from './verifier.js';

/** Something that takes records and can give them back. */
export interface Target {
  /** Resolves when all the records are acknowledged. After that their bytes are overwritten. */
  send(records: readonly BenchRecord[]): Promise<unknown>;

  /** Hands the verifier all that is stored, in order within each partition. */
  readBack(verifier: Verifier, signal: AbortSignal): Promise<void>;
}

export interface Load {
  readonly recordsPerSend: number;

  /** How many sends are in flight. */
  readonly window: number;

  /** No send starts after this time, or once the values sent add up to `maxBytes`. The first always does. */
  readonly durationMs: number;
  readonly maxBytes: number;

  /** Nor does one start once this is aborted. */
  readonly until?: AbortSignal;
}

export interface Measurement {
  readonly records: number;

  /** From the first send to the last acknowledgement. */
  readonly elapsedMs: number;
  readonly recordsPerSecond: number;

  /** Millions of bytes of values, counted once however many replicas hold them. */
  readonly megabytesPerSecond: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
  readonly p999Ms: number;
}

const MICROSECONDS_PER_MS = 1000;

export async function runLoad(
  target: Pick<Target, 'send'>,
  source: RecordSource,
  load: Load,
  signal: AbortSignal,
): Promise<Measurement> {
  throwIfAborted(signal);

  const buffers = Array.from(
    { length: load.window },
    () => new RecordBuffer(load.recordsPerSend, source.recordBytes),
  );
  const latencies = createHistogram();
  const countBefore = source.count;
  const countLimit = countBefore + load.maxBytes / source.recordBytes;
  const startMs = performance.now();
  let endMs = startMs + load.durationMs;

  // One reading of the clock ends a send and starts the next, as this loop may run for every message.
  async function keepSending(buffer: RecordBuffer): Promise<void> {
    let sentMs = performance.now();

    while (
      source.count === countBefore ||
      (sentMs < endMs && source.count < countLimit && !load.until?.aborted)
    ) {
      source.fill(buffer);
      await target.send(buffer.records);

      const acknowledgedMs = performance.now();

      latencies.record(1 + Math.floor((acknowledgedMs - sentMs) * MICROSECONDS_PER_MS));
      sentMs = acknowledgedMs;
    }
  }

  try {
    await abortable(Promise.all(buffers.map(keepSending)), signal);
  } finally {
    // After a failure or an abort, this stops the loops that are still going.
    endMs = -Infinity;
  }

  return measurementOf(
    source.count - countBefore,
    source.recordBytes,
    performance.now() - startMs,
    latencies,
  );
}

function measurementOf(
  records: number,
  recordBytes: number,
  elapsedMs: number,
  latencies: Histogram,
): Measurement {
  const recordsPerSecond = (records / elapsedMs) * SECOND_MS;

  return {
    records,
    elapsedMs,
    recordsPerSecond,
    megabytesPerSecond: (recordsPerSecond * recordBytes) / 1e6,
    p50Ms: latencies.percentile(50) / MICROSECONDS_PER_MS,
    p99Ms: latencies.percentile(99) / MICROSECONDS_PER_MS,
    p999Ms: latencies.percentile(99.9) / MICROSECONDS_PER_MS,
  };
}
