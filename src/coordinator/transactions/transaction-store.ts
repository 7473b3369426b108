// A coordinator's transactional ids, as they will be once all that it has decided is committed.

import { TowpathError } from '../../base/error.js';
import { DAY_MS } from '../../base/units.js';
import type { ClusterTime } from '../../env/clock.js';
import { Phase, type StoredTransaction } from '../../gen/towpath/internal/v1/transaction_pb.js';
import type { Replica } from '../../partition/replica.js';
import { commandEntry } from '../../partition/state.js';
import { isDecided, MAX_TIMEOUT_MS } from './steps.js';

const MAX_IDS = 10_000;
const MAX_IDLE_MS = 7 * DAY_MS;

export class TransactionStore {
  /** The one that was changed longest ago comes first. */
  private readonly latest: Map<string, StoredTransaction>;

  /** The changes of this turn, which may be many for one id, go to the log together. */
  private readonly changed = new Set<string>();
  private isProposing = false;
  private committed = Promise.resolve();

  constructor(
    private readonly clock: ClusterTime,
    private readonly replica: Replica,
    private readonly term: number,
  ) {
    const stored = [...replica.coordinated.values()].sort((one, other) => Number(one.timeMs - other.timeMs));

    this.latest = new Map(stored.map((transaction) => [transaction.id, transaction]));
  }

  get isCurrent(): boolean {
    return this.replica.group.decidingTerm === this.term;
  }

  get all(): StoredTransaction[] {
    return [...this.latest.values()];
  }

  /** It is above that of every transaction whose end has been committed, even under an id that was forgotten since. */
  get nextSerial(): bigint {
    return BigInt(this.replica.group.end.lastIndex + 1);
  }

  get(id: string): StoredTransaction | undefined {
    return this.latest.get(id);
  }

  /** An open transaction keeps the time at which it began. */
  set(next: StoredTransaction): void {
    const { id } = next;
    const known = this.latest.get(id);
    const staysOpen = known?.phase === Phase.OPEN && next.phase === Phase.OPEN;

    if (known === undefined) {
      this.makeRoom();
    }

    this.latest.delete(id);
    this.latest.set(id, staysOpen ? next : { ...next, timeMs: BigInt(this.clock.presumedMs()) });
    this.noteChange(id);
  }

  /** Resolves once every change so far is committed. */
  whenCommitted(): Promise<void> {
    return this.committed;
  }

  /** The same, and no other coordinator can have decided anything before the call. */
  async confirm(): Promise<void> {
    const { group } = this.replica;
    const [freshness] = await Promise.all([group.catchUp(), this.committed]);

    if (freshness === 'stale' || !this.isCurrent) {
      throw group.notLeading();
    }
  }

  forgetIdle(): void {
    while (this.forgetOldest(MAX_IDLE_MS)) {
      // Each round forgets one.
    }
  }

  private makeRoom(): void {
    if (this.latest.size >= MAX_IDS && !this.forgetOldest(MAX_TIMEOUT_MS)) {
      throw new TowpathError(
        'LIMIT_REACHED',
        `A coordinator has ${MAX_IDS} transactional ids that were used in the last 15 minutes. Use each for many transactions.`,
      );
    }
  }

  private forgetOldest(idleMs: number): boolean {
    for (const transaction of this.latest.values()) {
      if (this.clock.earliestMs() - Number(transaction.timeMs) < idleMs) {
        break;
      }

      if (transaction.phase !== Phase.OPEN && !isDecided(transaction)) {
        this.noteChange(transaction.id);

        return this.latest.delete(transaction.id);
      }
    }

    return false;
  }

  private noteChange(id: string): void {
    this.changed.add(id);

    if (!this.isProposing) {
      this.isProposing = true;
      this.committed = this.commitChanges().catch((error: unknown) => {
        throw TowpathError.from(error).withOutcome('unknown');
      });
      this.committed.catch(() => {});
    }
  }

  /** A slow disk does not make it give up, since what was decided stands for as long as the term does. */
  private async commitChanges(): Promise<void> {
    const { group } = this.replica;
    let index = 0;

    await new Promise<void>((resolve) => this.clock.defer(resolve));

    for (const id of this.changed) {
      while (!this.isCurrent || !group.takesProposals) {
        await this.until(() => group.takesProposals);
      }

      const value = this.latest.get(id);

      this.changed.delete(id);
      index = group.propose(
        commandEntry(value ? { case: 'transaction', value } : { case: 'forgetTransactionalId', value: id }),
      );
    }

    this.isProposing = false;
    await this.until(() => group.appliedIndex >= index);
  }

  private until(test: () => boolean): Promise<void> {
    const { group } = this.replica;

    return group.until(() => {
      if (!this.isCurrent) {
        throw group.notLeading();
      }

      return test();
    });
  }
}
