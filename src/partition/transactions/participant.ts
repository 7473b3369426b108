// A partition leader's part in transactions. It opens one only on its coordinator's word, so that a write which comes late
// cannot open one that nobody will end:
//
//   1. A batch is held up on the network. Its producer gives up, and the transaction is aborted.
//   2. The marker finds nothing open here, and writes nothing.
//   3. The batch arrives. The coordinator knows of no such transaction, and the batch is refused.
//
// A marker names its transaction's serial number, so one that is repeated late cannot end the next. And a leader asks
// after any transaction that stays open, in case a loss has taken its marker, or the coordinator's memory of it.

import { create } from '@bufbuild/protobuf';
import { assert, present } from '../../base/assert.js';
import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import type { ProducerId } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
import type { ClusterTime } from '../../env/clock.js';
import type { ConsumerGroupChange } from '../../gen/towpath/internal/v1/partition_pb.js';
import {
  type Opening,
  OpeningSchema,
  Phase,
  type TransactionClaim,
} from '../../gen/towpath/internal/v1/transaction_pb.js';
import type { Sequence } from '../../record/idempotent-sender.js';
import type { Group } from '../../replication/group.js';
import type { WrittenBatch } from '../producer-table.js';
import type { Basis, Proposal, Proposer } from '../proposer.js';
import type { PartitionState } from '../state.js';
import { type Maskers, WriteLine } from '../write-line.js';

const MAX_OPEN = 10_000;

/** Of producers whose last ended transaction is known. One that is forgotten only costs its coordinator a round of its quorum. */
const MAX_REMEMBERED = 10_000;

/** Each is in every checkpoint until retention or compaction has passed it. */
const MAX_ABORTED = 250_000;
const ASK_INTERVAL_MS = 5 * SECOND_MS;

/** Calls to a transaction's coordinator. Each is one attempt, which ends by itself. */
export interface Coordinators {
  /** Resolves with the transaction's serial number, if this partition is a part of it. */
  readonly joinTransaction: (
    producerId: ProducerId,
    claim: TransactionClaim,
    endedSerial: bigint | undefined,
  ) => Promise<bigint>;
  readonly findOutcome: (opening: Opening) => Promise<Phase>;

  /** False in a partition of `__groups`, where nobody reads offsets. */
  readonly markersTakeOffsets: boolean;
}

export class Participant {
  /** Those in which something waits. */
  private readonly lines = new Map<ProducerId, WriteLine>();

  /** The producers whose coordinators are being asked, each with the latest of its markers that has come meanwhile. */
  private readonly joining = new Map<ProducerId, { markedSerial: bigint }>();

  /** Those that were open at the last look. */
  private seen = new Set<Opening>();
  private lookedMs = -Infinity;

  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly parts: { readonly maskers: Maskers; readonly proposer: Proposer },
    private readonly coordinators: Coordinators,
  ) {}

  /** A producer's transactions have a line of their own, so that no other writer waits for its coordinator. */
  lineOf(producerId: ProducerId): WriteLine {
    const line: WriteLine =
      this.lines.get(producerId) ??
      new WriteLine(this.parts.maskers, (isEmpty) =>
        isEmpty ? this.lines.delete(producerId) : this.lines.set(producerId, line),
      );

    return line;
  }

  /** In the producer's line. Returns a promise only if the entry is its transaction's first here. */
  propose(
    basis: Basis,
    { producerId, transaction }: Pick<Sequence, 'producerId' | 'transaction'>,
    proposal: Proposal,
    onProposed: (basis: Basis, written: WrittenBatch) => void,
  ): Promise<void> | void {
    const claim = present(transaction, 'a part of a transaction names it');
    const open = basis.projection.openTransactions.get(producerId);

    // Otherwise a power cut could take one partition's share of a transaction that has committed.
    const propose = (latest: Basis, annex: Proposal['annex']): WrittenBatch =>
      this.parts.proposer.propose(latest, { ...proposal, annex, transaction: 'data', flush: true });

    if (open?.epoch === claim.epoch && open.transactionalId === claim.transactionalId) {
      return onProposed(basis, propose(basis, proposal.annex));
    }

    return this.join(basis, producerId, claim, (latest, opening) => {
      const written = propose(latest, { ...proposal.annex, opening });

      latest.projection.openTransactions.set(producerId, opening);
      onProposed(latest, written);
    });
  }

  /** Resolves once a majority has flushed the offsets. They count when the transaction commits. */
  async stageOffsets(
    producerId: ProducerId,
    transaction: TransactionClaim,
    groupChange: ConsumerGroupChange,
  ): Promise<void> {
    const { proposer } = this.parts;
    const sequence = { producerId, epoch: transaction.epoch, firstSequence: 0, transaction };
    const held = new Deferred();

    await this.lineOf(producerId).run(async () => {
      proposer.checkCanWrite('majority');

      return this.propose(
        proposer.prepare(),
        sequence,
        { sequence, annex: { groupChange } },
        (_, { index }) => this.group.onHeld(index, 'majority', undefined, held),
      );
    });
    await held.promise;
  }

  /** Resolves once the transaction is sure not to be open here. A full disk does not stop it, since readers are waiting. */
  async writeMarker(producerId: ProducerId, serial: bigint, commits: boolean): Promise<void> {
    const { proposer } = this.parts;
    const basis = proposer.prepare();
    const { openTransactions } = basis.projection;
    const open = openTransactions.get(producerId);

    this.noteMarker(basis, producerId, serial);

    if (open?.serial !== serial) {
      return proposer.confirm(basis);
    }

    const { index } = proposer.propose(basis, {
      sequence: { producerId, epoch: open.epoch, firstSequence: 0 },
      offsetCount: Number(this.coordinators.markersTakeOffsets),
      transaction: commits ? 'commit' : 'abort',
      flush: true,
    });

    openTransactions.delete(producerId);

    return this.group.whenHeld(index, 'majority');
  }

  /** On the leader, asks after the transactions that have been open since the last look. */
  sweep(): void {
    const { open } = this.state.transactions;
    const nowMs = this.clock.monotonicMs();

    if (open.size === 0 || this.group.decidingTerm === undefined || nowMs - this.lookedMs < ASK_INTERVAL_MS) {
      return;
    }

    for (const [producerId, { opening }] of open) {
      if (this.seen.has(opening)) {
        // The next look asks again.
        this.resolve(producerId, opening).catch(() => {});
      }
    }

    this.seen = new Set([...open.values()].map(({ opening }) => opening));
    this.lookedMs = nowMs;
  }

  private noteMarker({ projection }: Basis, producerId: ProducerId, serial: bigint): void {
    const { openTransactions, endedSerials } = projection;
    const joining = this.joining.get(producerId);

    if (joining !== undefined && joining.markedSerial < serial) {
      joining.markedSerial = serial;
    }

    if (endedSerials.size >= MAX_REMEMBERED) {
      endedSerials.clear();
    }

    // A marker that ends nothing may be a late copy, and an earlier leader may have had the next.
    if (
      openTransactions.get(producerId)?.serial === serial ||
      (endedSerials.get(producerId) ?? serial) < serial
    ) {
      endedSerials.set(producerId, serial);
    }
  }

  private async resolve(producerId: ProducerId, opening: Opening): Promise<void> {
    const phase = await this.coordinators.findOutcome(opening);

    if (phase !== Phase.OPEN) {
      await this.writeMarker(producerId, opening.serial, phase === Phase.COMMITTED);
    }
  }

  private async join(
    earlier: Basis,
    producerId: ProducerId,
    claim: TransactionClaim,
    open: (basis: Basis, opening: Opening) => void,
  ): Promise<void> {
    const { name } = this.group;
    const { openTransactions, endedSerials } = earlier.projection;
    const joining = { markedSerial: -1n };
    const openCount = openTransactions.size + this.joining.size;

    if (openCount >= MAX_OPEN || this.state.transactions.abortedCount >= MAX_ABORTED) {
      throw new TowpathError(
        'LIMIT_REACHED',
        `${name} has ${MAX_OPEN} open transactions, or ${MAX_ABORTED} aborted ones. End some, or shorten its retention.`,
      );
    }

    assert(!this.joining.has(producerId), 'a producer joins in its line, once at a time');
    this.joining.set(producerId, joining);

    try {
      const serial = await this.coordinators.joinTransaction(producerId, claim, endedSerials.get(producerId));
      const { transactionalId, epoch } = claim;

      if (joining.markedSerial >= serial) {
        throw new TowpathError(
          'TRANSACTION_ABORTED',
          'The transaction has ended before this write came. Begin another.',
        );
      }

      if (openTransactions.has(producerId)) {
        throw new TowpathError('BUSY', `${name} has yet to end the producer's last transaction. Try again.`);
      }

      open(
        this.parts.proposer.prepareAgain(earlier),
        create(OpeningSchema, { transactionalId, serial, epoch }),
      );
    } finally {
      this.joining.delete(producerId);
    }
  }
}
