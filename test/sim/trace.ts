// What happened in one simulated run: a digest of every event, how often each kind occurred, and what went wrong.

import { createHash } from 'node:crypto';
import { messageOf, TowpathError } from '../../src/base/error.js';
import type { Clock } from '../../src/env/clock.js';

/** The errors that the fault schedule makes disks give. */
const INJECTED_CODES = ['EIO', 'ENOSPC'];

export class Trace {
  readonly counts: Record<string, number> = {};
  readonly failures: string[] = [];
  private readonly hash = createHash('sha256');

  constructor(
    private readonly clock: Clock,
    private readonly print?: (line: string) => void,
  ) {}

  get digest(): string {
    return this.hash.copy().digest('hex').slice(0, 16);
  }

  note(event: string): void {
    const nowMs = this.clock.monotonicMs();

    this.hash.update(`${nowMs} ${event}\n`);
    this.print?.(`${nowMs.toFixed(2).padStart(10)} ${event}`);
  }

  /** Notes an event that the run's report counts by its kind. */
  count(kind: string, detail = ''): void {
    this.add(kind, 1);
    this.note(`${kind} ${detail}`);
  }

  add(kind: string, times: number): void {
    this.counts[kind] = (this.counts[kind] ?? 0) + times;
  }

  fail(failure: string): void {
    this.failures.push(failure);

    // A stack is left out, so that the digest is the same with and without one.
    this.note(`FAILURE ${failure.split('\n')[0]}`);
  }

  /** For an error that a client met. */
  countError(where: string, thrown: unknown): TowpathError {
    const error = TowpathError.from(thrown);

    this.count(`error: ${where} ${error.reason}`, error.message);

    if (error.reason === 'INTERNAL') {
      this.fail(`${where} met an internal error: ${describe(error.cause ?? error)}`);
    }

    return error;
  }

  /** For an error inside a node, which must come from a fault of the schedule and not from the code. */
  judgeCause(where: string, error): void {
    let cause = error;

    while (cause?.cause instanceof Error && cause.reason !== 'CANCELLED') {
      cause = cause.cause;
    }

    if (cause instanceof TowpathError ? cause.reason === 'INTERNAL' : !INJECTED_CODES.includes(cause?.code)) {
      this.fail(`${where}: ${describe(cause)}`);
    }
  }
}

export function describe(error: unknown): string {
  return (error instanceof Error && error.stack) || messageOf(error);
}
