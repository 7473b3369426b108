// The transactions that are open in a partition, and those that were aborted, as every replica derives them from the log.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import type { ProducerId } from '../../base/ids.js';
import { countWhile } from '../../base/search.js';
import {
  AbortedTransactionsSchema,
  type Annex,
  type ConsumerGroupChange,
  type PartitionSnapshot,
  StoredOpenTransactionSchema,
} from '../../gen/towpath/internal/v1/partition_pb.js';
import type { Opening } from '../../gen/towpath/internal/v1/transaction_pb.js';
import type { RecordsHeader } from '../../storage/entry.js';
import { weightOfOffset } from '../group-table.js';

interface StagedChange {
  /** Of the entry that brought it. */
  readonly index: number;
  readonly change: ConsumerGroupChange;
}

export interface OpenTransaction {
  readonly opening: Opening;
  readonly firstOffset: number;
  readonly startTimeMs: number;

  /** In a partition of `__groups`: the offsets that it is to commit. */
  readonly staged: readonly StagedChange[];
}

type Stored = Pick<PartitionSnapshot, 'openTransactions' | 'abortedTransactions'>;

function weightOf({ staged }: OpenTransaction): number {
  return staged
    .flatMap(({ change }) => change.offsets)
    .reduce((total, offset) => total + weightOfOffset(offset), 0);
}

export class TransactionTable {
  /** The oldest first. */
  readonly open = new Map<ProducerId, OpenTransaction>();
  abortedCount = 0;

  /** For each transaction of a producer's, in order: its first offset, and its marker's. */
  private readonly aborted = new Map<ProducerId, number[]>();

  constructor(stored?: Stored) {
    for (const { producerId, opening, firstOffset, startTimeMs, staged } of stored?.openTransactions ?? []) {
      this.open.set(producerId, {
        opening: present(opening, 'an open transaction has its name'),
        firstOffset: Number(firstOffset),
        startTimeMs: Number(startTimeMs),
        staged: staged.map(({ index, change }) => ({
          index: Number(index),
          change: present(change, 'a staged change is stored whole'),
        })),
      });
    }

    for (const { producerId, offsets } of stored?.abortedTransactions ?? []) {
      this.aborted.set(producerId, offsets.map(Number));
      this.abortedCount += offsets.length / 2;
    }
  }

  get oldest(): OpenTransaction | undefined {
    return this.open.size === 0 ? undefined : this.open.values().next().value;
  }

  /** About what the offsets that wait for a commit take in memory. */
  get weight(): number {
    return [...this.open.values()].reduce((total, transaction) => total + weightOf(transaction), 0);
  }

  snapshot(): Stored {
    return {
      openTransactions: [...this.open].map(([producerId, { opening, firstOffset, startTimeMs, staged }]) =>
        create(StoredOpenTransactionSchema, {
          producerId,
          opening,
          firstOffset: BigInt(firstOffset),
          startTimeMs: BigInt(startTimeMs),
          staged: staged.map(({ index, change }) => ({ index: BigInt(index), change })),
        }),
      ),
      abortedTransactions: [...this.aborted].map(([producerId, offsets]) =>
        create(AbortedTransactionsSchema, { producerId, offsets: offsets.map(BigInt) }),
      ),
    };
  }

  /** For an entry that is part of a transaction. Returns the changes to groups that it commits. */
  apply(index: number, records: RecordsHeader, annex: Annex | undefined): readonly ConsumerGroupChange[] {
    const { producerId, baseOffset, appendTimeMs, transaction: role } = records;

    if (annex?.opening !== undefined) {
      this.open.set(producerId, {
        opening: annex.opening,
        firstOffset: baseOffset,
        startTimeMs: appendTimeMs,
        staged: [],
      });
    }

    const open = present(this.open.get(producerId), 'a transaction is opened before anything else');

    if (annex?.groupChange !== undefined) {
      this.open.set(producerId, { ...open, staged: [...open.staged, { index, change: annex.groupChange }] });
    }

    if (role !== 'data') {
      this.open.delete(producerId);
    }

    if (role === 'abort' && open.firstOffset < baseOffset) {
      const offsets = this.aborted.get(producerId) ?? [];

      offsets.push(open.firstOffset, baseOffset);
      this.aborted.set(producerId, offsets);
      this.abortedCount += 1;
    }

    const committed = role === 'commit' ? open.staged : [];

    committed.forEach((later) => this.supersede(later));

    return committed.map(({ change }) => change);
  }

  /** For a change that now counts. It takes the place of those that came before it and wait, whenever their markers come. */
  supersede(later: StagedChange): void {
    const { name, offsets, removedPartitions } = later.change;
    const changed = new Set([...offsets.map(({ partition }) => partition), ...removedPartitions]);
    const isEarlier = ({ index, change }: StagedChange): boolean =>
      change.name === name && index < later.index;
    const leftOf = ({ index, change }: StagedChange): StagedChange => ({
      index,
      change: { ...change, offsets: change.offsets.filter(({ partition }) => !changed.has(partition)) },
    });

    for (const [producerId, open] of this.open) {
      if (open.staged.some(isEarlier)) {
        const staged = open.staged.map((waiting) => (isEarlier(waiting) ? leftOf(waiting) : waiting));

        this.open.set(producerId, {
          ...open,
          staged: staged.filter(({ change }) => change.offsets.length > 0),
        });
      }
    }
  }

  /** For an entry of a transaction's records. */
  isAborted({ producerId, baseOffset }: RecordsHeader): boolean {
    const offsets = this.aborted.get(producerId) ?? [];

    return countWhile(offsets.length, (at) => (offsets[at] as number) <= baseOffset) % 2 === 1;
  }

  forgetBefore(startOffset: number): void {
    for (const [producerId, offsets] of this.aborted) {
      const count = Math.floor(countWhile(offsets.length, (at) => (offsets[at] as number) < startOffset) / 2);

      offsets.splice(0, 2 * count);
      this.abortedCount -= count;

      if (offsets.length === 0) {
        this.aborted.delete(producerId);
      }
    }
  }
}
