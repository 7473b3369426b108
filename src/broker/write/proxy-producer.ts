// This node as the idempotent producer of one partition, for clients that number no batches themselves.
//
// Small writes that arrive in one turn and have no order among them share a batch. They then cost one entry, one call
// to the leader and one place in the sender's window, however many clients there are.

import { Budget } from '../../base/budget.js';
import type { Completion } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { isTransient } from '../../base/retry.js';
import { KIB, MIB, SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';
import { type Receipt, shareOf } from '../../partition/receipt.js';
import type { IdempotentSender } from '../../record/idempotent-sender.js';
import { concatBatches, type PlacedBatch } from '../../record/placed-batch.js';

/** A partition that is failing may hold only this much, so that it cannot hold up the others. */
const MAX_STUCK_BYTES = 16 * MIB;

/** The same for every client, so that no batch is given up while a later one still depends on it. */
export const RETRY_TIMEOUT_MS = 30 * SECOND_MS;

/** A shared batch still goes through the journal. */
const MAX_SHARED_BYTES = 32 * KIB;

const FATE_UNKNOWN = new TowpathError(
  'UNAVAILABLE',
  'The partition changed its leader, and it is not known whether this was written. Try again.',
  { outcome: 'unknown' },
);

/** One client's batch. It is told its outcome once, and ignores any later word. */
export interface ProxiedWrite extends Completion<Receipt> {
  readonly batch: PlacedBatch;
  readonly isAnswered: boolean;
}

export class ProxyProducer {
  readonly budget = new Budget(MAX_STUCK_BYTES);

  private gathered: ProxiedWrite[] = [];
  private gatheredBytes = 0;

  /** Those that the sender has, by the batch that it was given. */
  private readonly sent = new Map<PlacedBatch, readonly ProxiedWrite[]>();

  constructor(
    private readonly clock: Pick<Clock, 'defer'>,
    readonly topicId: number,
    private readonly sender: IdempotentSender<PlacedBatch, Receipt>,
  ) {}

  get isFailing(): boolean {
    return this.sender.isFailing;
  }

  /** The write goes behind all before it, and ahead of all after it. */
  addInOrder(write: ProxiedWrite): void {
    this.sendGathered();
    this.send([write]);
  }

  addToShare(write: ProxiedWrite): void {
    const { length } = write.batch.bytes;

    // Alone, a write can still be withdrawn while its partition has no leader.
    if (this.isFailing || length > MAX_SHARED_BYTES) {
      return this.addInOrder(write);
    }

    if (this.gatheredBytes + length > MAX_SHARED_BYTES) {
      this.sendGathered();
    }

    if (this.gathered.length === 0) {
      this.clock.defer(this.sendGathered);
    }

    this.gathered.push(write);
    this.gatheredBytes += length;
  }

  /** Ends a client's wait. Its batch goes on if it may have been written, or if other clients wait for it too. */
  withdraw(write: ProxiedWrite, reason: TowpathError): void {
    this.sendGathered();

    for (const [batch, writes] of this.sent) {
      if (writes.includes(write) && writes.every((other) => other === write || other.isAnswered)) {
        return this.sender.withdraw(batch, reason);
      }
    }

    write.reject(reason.withOutcome('unknown'));
  }

  abort(reason: TowpathError): void {
    this.sendGathered();
    this.sender.abort(reason);
  }

  private readonly sendGathered = (): void => {
    const writes = this.gathered;

    if (writes.length > 0) {
      this.gathered = [];
      this.gatheredBytes = 0;
      this.send(writes);
    }
  };

  private send(writes: readonly ProxiedWrite[]): void {
    const batch = concatBatches(writes.map((write) => write.batch));

    this.sent.set(batch, writes);
    this.sender.send(
      batch,
      { timeoutMs: RETRY_TIMEOUT_MS },
      {
        resolve: (receipt) => {
          let place = 0;

          this.sent.delete(batch);

          for (const write of writes) {
            write.resolve(shareOf(receipt, place, write.batch.recordCount));
            place += write.batch.recordCount;
          }
        },

        reject: (error) => {
          this.sent.delete(batch);
          this.fail(writes, error);
        },
      },
    );
  }

  /** A refusal of a shared batch may concern only one of its writes, and counts the records of them all. */
  private fail(writes: readonly ProxiedWrite[], error: TowpathError): void {
    const isRefusal = error.outcome === 'not-written' && !isTransient(error) && !isGivenUp(error);

    for (const write of writes.filter(({ isAnswered }) => !isAnswered)) {
      if (writes.length === 1 || (!isRefusal && error.refusedRecords.length === 0)) {
        write.reject(error);
      } else if (isRefusal) {
        this.send([write]);
      } else {
        write.reject(FATE_UNKNOWN);
      }
    }
  }
}

function isGivenUp({ reason }: TowpathError): boolean {
  return reason === 'TIMED_OUT' || reason === 'CANCELLED';
}
