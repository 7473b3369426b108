// The nonces in a partition's message ids. An offset is used again after a restore or a loss, but never by the leader
// that first used it. So each leader draws a nonce for its term, and no two messages share an id, on any cluster.

import { create } from '@bufbuild/protobuf';
import { countWhile } from '../base/search.js';
import { type NonceRun, NonceRunSchema } from '../gen/towpath/internal/v1/partition_pb.js';

/** A retried batch is answered with its first id even if retention has taken it meanwhile. */
const RUNS_KEPT_PAST_RETENTION = 64;

export class NonceTable {
  /** In order of offset. */
  private readonly runs: { readonly fromOffset: number; readonly nonce: string }[] = [];

  constructor(runs: readonly NonceRun[] = []) {
    runs.forEach((run) => this.record(run));
  }

  get all(): NonceRun[] {
    return this.runs.map(({ fromOffset, nonce }) =>
      create(NonceRunSchema, { fromOffset: BigInt(fromOffset), nonce }),
    );
  }

  /** Empty for a record from before feature level 2. */
  at(offset: number): string {
    return this.runs[this.countThrough(offset) - 1]?.nonce ?? '';
  }

  /** Replaces a run that never got a record. */
  record({ fromOffset, nonce }: Pick<NonceRun, 'fromOffset' | 'nonce'>): void {
    this.runs.length = this.countThrough(Number(fromOffset) - 1);
    this.runs.push({ fromOffset: Number(fromOffset), nonce });
  }

  forgetBefore(startOffset: number): void {
    this.runs.splice(0, Math.max(this.countThrough(startOffset) - RUNS_KEPT_PAST_RETENTION, 0));
  }

  private countThrough(offset: number): number {
    return countWhile(this.runs.length, (position) => (this.runs[position]?.fromOffset ?? 0) <= offset);
  }
}
