// The transactions of one partition of `__groups`, on its leader and for one term. Every protocol calls it.
//
// It is two-phase commit. A partition is stored before it may take a write, and the decision before any marker is sent.
// Whoever leads next sends the markers again, until every partition has one.
//
// A call fails with PRODUCER_FENCED if another producer has the id, TRANSACTION_ABORTED for an epoch that is over or an id
// that is not known, INVALID_ARGUMENT for a step out of order, BUSY while the last transaction is being finished, and
// NO_LEADER when this node no longer coordinates.

import { quote, TowpathError } from '../../base/error.js';
import type { GroupId } from '../../base/ids.js';
import { retryDelayMs } from '../../base/retry.js';
import { HOUR_MS, SECOND_MS } from '../../base/units.js';
import { Condition, every, sleep, withTimeout } from '../../base/wait.js';
import type { ClusterTime, Timer } from '../../env/clock.js';
import { type Opening, Phase, type StoredTransaction } from '../../gen/towpath/internal/v1/transaction_pb.js';
import type { MetadataState } from '../../metadata/state.js';
import type { Replica } from '../../partition/replica.js';
import type { Requester } from '../coordinator.js';
import * as steps from './steps.js';
import { TransactionStore } from './transaction-store.js';

/** How long a call waits for markers, or for a backup to let commits go on. */
const MAX_WAIT_MS = SECOND_MS;

/** One attempt at ending the transaction in one of its partitions. It ends by itself. */
export type WriteMarker = (partition: GroupId, transaction: StoredTransaction) => Promise<void>;

export interface Asker extends Requester {
  /** For a Kafka client: a number that rises with each connection to this node. */
  readonly connection?: number;
}

export class TransactionCoordinator {
  private readonly store: TransactionStore;

  /** By transactional id. */
  private readonly open = new Map<string, { readonly timeout: Timer; readonly connection: number }>();
  private readonly changed = new Condition();
  private readonly sweeps: Timer;
  private commitCount = 0;
  private hold: Timer | undefined;

  constructor(
    private readonly clock: ClusterTime,
    private readonly state: MetadataState,
    private readonly replica: Replica,
    private readonly term: number,
    private readonly writeMarker: WriteMarker,
  ) {
    this.store = new TransactionStore(clock, replica, term);
    this.sweeps = every(clock, HOUR_MS, () => this.store.forgetIdle());
    this.store.forgetIdle();
    this.store.all.forEach((transaction) => this.follow(transaction, 0));
  }

  get isCurrent(): boolean {
    return this.store.isCurrent;
  }

  /** Those that the requester may use. */
  async list(requester: Requester): Promise<StoredTransaction[]> {
    const all = this.store.all.filter((transaction) => this.allows(requester, transaction));

    await this.store.confirm();

    return all;
  }

  /** Nothing if the id is not known. */
  async describe(requester: Requester, id: string): Promise<StoredTransaction | undefined> {
    const known = this.find(requester, id);

    await this.store.confirm();

    return known;
  }

  /** Resolves with what the producer now is. */
  async init(asker: Asker, id: string, request: steps.Init): Promise<steps.Producer> {
    await this.awaitMarkers(id);

    const next = await this.step(asker, id, (known) => {
      this.checkIsFinished(known);

      const decided = steps.init(id, known, request);

      return decided === known ? known : { ...decided, ownerId: this.ownerOf(decided) || asker.principalId };
    });

    await this.awaitMarkers(id);

    return steps.producerOf(next);
  }

  /** Resolves with the transaction's serial number. */
  async add(
    asker: Asker,
    id: string,
    producer: steps.Producer,
    partitions: readonly GroupId[],
  ): Promise<bigint> {
    await this.awaitMarkers(id);

    const { serial } = await this.step(asker, id, (known = unknownId(id)) => {
      const next = steps.add(known, producer, partitions, this.store.nextSerial);

      this.checkIsFinished(known);

      return next;
    });

    return serial;
  }

  /**
   * Resolves with the serial number of the open transaction, to which the partition must have been added. No quorum is
   * asked about one that is later than `endedSerial`, the last that the partition's leader has ended:
   *
   *   1. This coordinator is deposed, and does not know. The next one aborts the transaction.
   *   2. This one says that it is open, and the partition opens it.
   *   3. The abort's marker had not come, or `endedSerial` would show it. So it comes now, and ends the transaction.
   */
  async verify(
    asker: Asker,
    id: string,
    producer: steps.Producer,
    partition: GroupId,
    endedSerial: bigint | undefined,
  ): Promise<bigint> {
    await this.awaitMarkers(id);

    const { serial } = await this.step(
      asker,
      id,
      (known = unknownId(id)) => steps.verify(known, producer, partition),
      (known) => endedSerial !== undefined && endedSerial < known.serial,
    );

    return serial;
  }

  /** Resolves with what the producer now is, once the outcome is stored. The markers follow. */
  async end(asker: Asker, id: string, request: steps.End): Promise<steps.Producer> {
    await this.awaitMarkers(id);
    await this.waitUntil(() => this.hold === undefined || !request.commits);

    const next = await this.step(asker, id, (known = unknownId(id)) => {
      const decided = steps.end(known, request, this.store.nextSerial);

      if (decided === known) {
        return known;
      }

      this.checkIsFinished(known);

      // Without an epoch for each transaction, only its connection shows that a request is from before this one began.
      if (
        request.nextProducerId === undefined &&
        (asker.connection ?? Infinity) < (this.open.get(id)?.connection ?? 0)
      ) {
        throw new TowpathError(
          'INVALID_ARGUMENT',
          `That request is older than the open transaction of ${quote(id)}.`,
        );
      }

      if (this.hold !== undefined && request.commits) {
        throw new TowpathError(
          'BUSY',
          'A backup is fixing its bounds, and commits wait for that. Try again.',
        );
      }

      return decided;
    });

    return steps.producerOf(next);
  }

  /** Unless a partition is slow, its readers can by then see the outcome of the id's last transaction. */
  awaitMarkers(id: string): Promise<void> {
    return this.waitUntil(() => {
      const known = this.store.get(id);

      return known === undefined || !steps.isDecided(known);
    });
  }

  /** One that has been followed by another has had all its markers, so only a loss can have left it open anywhere. */
  async findOutcome({ transactionalId, serial }: Opening): Promise<Phase> {
    const known = this.store.get(transactionalId);

    await this.store.confirm();

    if (known?.serial !== serial) {
      return Phase.ABORTED;
    }

    return known.phase === Phase.OPEN
      ? Phase.OPEN
      : steps.isCommitted(known)
        ? Phase.COMMITTED
        : Phase.ABORTED;
  }

  /** Lets none commit for this long. Resolves, once those that have are whole, with a text that changes with each commit. */
  async holdCommits(durationMs: number): Promise<string> {
    const tally = `${this.term}.${this.commitCount}`;
    const isWhole = (): boolean => !this.store.all.some(({ phase }) => phase === Phase.COMMITTING);

    this.hold?.cancel();
    this.hold = this.clock.after(durationMs, () => {
      this.hold = undefined;
      this.changed.notify();
    });
    await this.waitUntil(isWhole);

    if (!isWhole()) {
      throw new TowpathError(
        'BUSY',
        'A transaction has committed, and one of its partitions has yet to hear of it.',
      );
    }

    await this.store.confirm();

    return tally;
  }

  close(): void {
    this.sweeps.cancel();
    this.hold?.cancel();
    this.open.forEach(({ timeout }) => timeout.cancel());
    this.changed.notify();
  }

  /** An id belongs to the principal that first used it, for as long as that exists. An admin may use any. */
  private allows({ principalId, isAdmin }: Requester, transaction: StoredTransaction): boolean {
    return isAdmin || [0, principalId].includes(this.ownerOf(transaction));
  }

  private ownerOf({ ownerId }: StoredTransaction): number {
    return this.state.access.principalsById.has(ownerId) ? ownerId : 0;
  }

  private find(requester: Requester, id: string): StoredTransaction | undefined {
    const known = this.store.get(id);

    steps.checkTransactionalId(id);

    if (known !== undefined && !this.allows(requester, known)) {
      throw new TowpathError(
        'PERMISSION_DENIED',
        `The transactional id ${quote(id)} is another's. Choose one of your own.`,
      );
    }

    return known;
  }

  /** An answer that changes nothing, a refusal too, waits until this is sure still to be the coordinator, unless it `needsNoQuorum`. */
  private async step(
    asker: Asker,
    id: string,
    decide: (known: StoredTransaction | undefined) => StoredTransaction,
    needsNoQuorum?: (known: StoredTransaction) => boolean,
  ): Promise<StoredTransaction> {
    const { store } = this;
    const { group } = this.replica;
    const obstacle = this.isCurrent ? group.obstacleTo('majority') : group.notLeading();

    if (obstacle !== undefined) {
      throw obstacle;
    }

    const known = this.find(asker, id);
    let next: StoredTransaction;

    try {
      next = decide(known);
    } catch (error) {
      await store.confirm();
      throw error;
    }

    if (next !== known) {
      this.set(next, asker.connection);
    }

    await (next === known && !needsNoQuorum?.(next) ? store.confirm() : store.whenCommitted());

    return next;
  }

  private set(next: StoredTransaction, connection = 0): void {
    this.store.set(next);
    this.follow(this.store.get(next.id) ?? next, connection);
    this.changed.notify();
  }

  private follow(transaction: StoredTransaction, connection: number): void {
    const { id, phase, timeMs, timeoutMs } = transaction;

    if (phase !== Phase.OPEN) {
      this.open.get(id)?.timeout.cancel();
      this.open.delete(id);
    } else if (!this.open.has(id)) {
      const leftMs = Math.min(Math.max(Number(timeMs) + timeoutMs - this.clock.presumedMs(), 0), timeoutMs);
      const timeout = this.clock.after(leftMs, () =>
        this.set(steps.timeOut(this.store.get(id) ?? transaction)),
      );

      this.open.set(id, { timeout, connection });
    }

    if (steps.isDecided(transaction)) {
      this.commitCount += Number(steps.isCommitted(transaction));

      // It fails only with the term, and the next coordinator takes it up.
      this.finish(transaction).catch(() => {});
    }
  }

  private async finish(transaction: StoredTransaction): Promise<void> {
    await this.store.whenCommitted();
    await Promise.all(transaction.partitions.map((partition) => this.mark(Number(partition), transaction)));
    this.set(steps.finish(transaction));
  }

  private async mark(partition: GroupId, transaction: StoredTransaction): Promise<void> {
    for (let failures = 1; this.isCurrent; failures += 1) {
      try {
        return await this.writeMarker(partition, transaction);
      } catch {
        await sleep(this.clock, retryDelayMs(failures));
      }
    }

    throw this.replica.group.notLeading();
  }

  private checkIsFinished(known: StoredTransaction | undefined): void {
    if (known !== undefined && steps.isDecided(known)) {
      throw new TowpathError(
        'BUSY',
        `The last transaction of ${quote(known.id)} has yet to end in one of its partitions. Check "towpath cluster health".`,
      );
    }
  }

  /** It gives up without a word. */
  private async waitUntil(test: () => boolean): Promise<void> {
    if (!test()) {
      await withTimeout(this.clock, MAX_WAIT_MS, [], (signal) =>
        this.changed.until(() => test() || !this.isCurrent, signal),
      ).catch(() => {});
    }
  }
}

function unknownId(id: string): never {
  throw new TowpathError(
    'TRANSACTION_ABORTED',
    `The transactional id ${quote(id)} is not known, or has long been unused. Begin the transaction again.`,
  );
}
