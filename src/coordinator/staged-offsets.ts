// The offsets that open transactions are to commit for the groups of one partition of `__groups`, on its leader.
//
// They count from the moment that their member has been checked, and not only once they are in the log:
//
//   1. A member's offsets pass the check, and wait for the word of their transaction's coordinator.
//   2. The group rebalances, and another member asks where to begin.
//   3. The transaction commits. Had the other been told the old offset, it would do that work again.

import type { GroupId, ProducerId } from '../base/ids.js';
import { MIB } from '../base/units.js';
import type { CommittedOffset, ConsumerGroupChange } from '../gen/towpath/internal/v1/partition_pb.js';
import type { TransactionClaim } from '../gen/towpath/internal/v1/transaction_pb.js';
import { weightOfOffset } from '../partition/group-table.js';
import type { Replica } from '../partition/replica.js';

/** They are all in one piece of a checkpoint. */
const MAX_BYTES = 4 * MIB;

export interface Stager {
  readonly producerId: ProducerId;
  readonly transaction: TransactionClaim;
}

export class StagedOffsets {
  /** Those that may be on their way to the log. */
  private readonly unapplied = new Set<ConsumerGroupChange>();

  constructor(private readonly replica: Replica) {}

  /** The partitions whose offsets a transaction may still change for this group. */
  partitionsOf(name: string): Set<GroupId> {
    const changes = this.all.filter((change) => change.name === name);

    return new Set(changes.flatMap(({ offsets }) => offsets.map(({ partition }) => Number(partition))));
  }

  hasRoomFor(offsets: readonly CommittedOffset[]): boolean {
    const all = [...this.all.flatMap((change) => change.offsets), ...offsets];

    return all.reduce((total, offset) => total + weightOfOffset(offset), 0) <= MAX_BYTES;
  }

  /** Resolves once a majority has flushed them. */
  async add({ producerId, transaction }: Stager, change: ConsumerGroupChange): Promise<void> {
    const { group, participant } = this.replica;
    const forget = (): void => void this.unapplied.delete(change);

    this.unapplied.add(change);

    try {
      await participant.stageOffsets(producerId, transaction, change);
    } finally {
      const { lastIndex } = group.log;

      // An entry whose wait has failed may be committed all the same.
      group.until(() => group.appliedIndex >= lastIndex).then(forget, forget);
    }
  }

  private get all(): ConsumerGroupChange[] {
    const open = [...this.replica.transactions.open.values()];

    return [...this.unapplied, ...open.flatMap(({ staged }) => staged.map(({ change }) => change))];
  }
}
