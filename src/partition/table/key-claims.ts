// Makes an idempotency key count for the whole topic, whichever partitions its messages go to. A partition knows the keys
// that it has taken, since they are in its records' own entries. The first partition also knows who may take each:
//
//   1. Partition 2 gets a message with key K. It claims K from partition 0, which commits that.
//   2. Partition 2 appends the message, or fails to.
//   3. A repeat goes to partition 5, which claims K. Partition 0 asks partition 2 what it did.
//   4. Partition 2 answers once no claim of K is under way there. If it has not taken K by then, it needs a new claim.
//   5. So partition 5 gets either the first message's result, or the claim.
//
// Partition 0 decides in its line, one claim at a time, and its own messages need none.

import { latin1Of } from '../../base/bytes.js';
import { TowpathError } from '../../base/error.js';
import { partitionOf } from '../../base/ids.js';
import { MINUTE_MS, SECOND_MS } from '../../base/units.js';
import { Condition, withTimeout } from '../../base/wait.js';
import type { ClusterTime } from '../../env/clock.js';
import type { KeyRow } from '../../gen/towpath/internal/v1/table_pb.js';
import type { DivertedRecord } from '../../gen/towpath/v1/broker_pb.js';
import type { Group } from '../../replication/group.js';
import type { Basis, Proposer } from '../proposer.js';
import type { TopicView } from '../topic-view.js';
import type { WriteLine } from '../write-line.js';
import { encodeKeyRow, liveKeyRow } from './rows.js';

/** A claim outlasts the window by this much, and must be used in half of it, so it outlasts its message's window too. */
const CLAIM_SLACK_MS = MINUTE_MS;

/** Two batches can wait for each other's keys. One of them then fails, and is sent again. */
const MAX_WAIT_MS = SECOND_MS;

/** The results of keys that are taken. Each has its key's place among those that were asked about. */
type Taken = readonly DivertedRecord[];

/** Calls to the leaders of the topic's other partitions. Each is one attempt, which ends by itself. */
export interface KeyPeers {
  readonly topic: () => TopicView;
  readonly claimKeys: (keys: readonly Uint8Array[]) => Promise<Taken>;
  readonly findKeys: (partition: number, keys: readonly Uint8Array[]) => Promise<Taken>;
}

export interface Claim {
  /** In the line. By key, the results of those that have been taken, here or elsewhere. */
  findTaken(basis: Basis): Promise<Map<string, DivertedRecord>>;
  checkIsFresh(): void;

  /** Call once the keys are in the log, or never will be. */
  release(): void;
}

export class KeyClaims {
  /** How many batches have claimed each key, or are about to, and are not yet in the log. */
  private readonly underWay = new Map<string, number>();
  private readonly released = new Condition();

  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly line: WriteLine,
    private readonly proposer: Proposer,
    private readonly peers: KeyPeers,
  ) {}

  claim({ projection }: Basis, keys: readonly Uint8Array[]): Claim {
    const startMs = this.clock.monotonicMs();
    const mustAsk = partitionOf(this.group.id) !== 0 && keys.length > 0;
    const texts = keys.map(latin1Of);
    let claimed = mustAsk ? texts : [];

    claimed.forEach((text) => this.count(text, 1));

    const elsewhere = mustAsk ? this.peers.claimKeys(keys) : Promise.resolve([]);

    // It may fail before its turn.
    elsewhere.catch(() => {});

    return {
      findTaken: async (basis) => {
        // A claim holds only in its term, since another leader may have said that the keys were not taken.
        if (basis.projection !== projection) {
          throw this.group.notLeading();
        }

        const taken = [...(await elsewhere), ...(await this.findTaken(basis, keys))];

        return new Map(taken.map((first) => [texts[first.place] as string, first]));
      },

      checkIsFresh: () => {
        if (mustAsk && this.clock.monotonicMs() - startMs > CLAIM_SLACK_MS / 2) {
          throw new TowpathError('BUSY', `${this.group.name} is slow to take writes. Check its disk.`);
        }
      },

      release: () => {
        claimed.forEach((text) => this.count(text, -1));
        claimed = [];
        this.released.notify();
      },
    };
  }

  /** On the first partition. Resolves once the keys that are not taken are this partition's. */
  async grant(partition: number, keys: readonly Uint8Array[]): Promise<Taken> {
    const { proposer } = this;

    const { taken, held } = await this.line.run(async () => {
      const earlier = proposer.prepare();

      await earlier.projection.rows.whenRoom();

      const known = await this.rowsOf(earlier, keys);
      const found = await this.takenAmong(known, keys, partition);
      const places = new Set(found.map(({ place }) => place));
      const basis = proposer.prepareAgain(earlier);
      const expireTimeMs = BigInt(basis.nowMs + this.peers.topic().settings.dedupeWindowMs + CLAIM_SLACK_MS);
      const value = encodeKeyRow({ expireTimeMs, partition });

      // The window may have been longer when the partition last claimed the key, and it may have taken it then.
      const isHeld = (row: KeyRow | undefined): boolean =>
        row?.partition === partition && row.expireTimeMs >= expireTimeMs;
      const rows = keys
        .filter((_, place) => !places.has(place) && !isHeld(known[place]))
        .map((key) => ({ key, value }));

      if (rows.length > 0) {
        proposer.checkCanWrite('majority');

        // A power cut must not take the claim, and leave its message.
        proposer.propose(basis, { rows, flush: true });
      }

      return { taken: found, held: this.group.whenHeld(basis.projection.lastIndex, 'majority') };
    });

    await held;

    return taken;
  }

  /** For the first partition, which asks about keys that this one has claimed. */
  async report(keys: readonly Uint8Array[]): Promise<Taken> {
    const basis = this.proposer.prepare();
    const places = new Set((await this.findTaken(basis, keys)).map(({ place }) => place));
    const undecided = keys.filter((_, place) => !places.has(place)).map(latin1Of);

    await withTimeout(this.clock, MAX_WAIT_MS, [], (signal) =>
      this.released.until(() => !undecided.some((text) => this.underWay.has(text)), signal),
    ).catch(() => {
      throw new TowpathError(
        'BUSY',
        'Another message with the same idempotency key is being written. Try again.',
      );
    });

    const taken = await this.findTaken(basis, keys);

    await this.proposer.confirm(basis);

    return taken;
  }

  private async findTaken(basis: Basis, keys: readonly Uint8Array[]): Promise<Taken> {
    return this.takenAmong(await this.rowsOf(basis, keys), keys, partitionOf(this.group.id));
  }

  private async rowsOf({ projection }: Basis, keys: readonly Uint8Array[]): Promise<(KeyRow | undefined)[]> {
    const values = await projection.rows.get(keys);
    const nowMs = this.clock.earliestMs();

    return values.map((value) => liveKeyRow(value, nowMs));
  }

  /** Those that this partition has taken, and those that any has which it has left them to, other than the claimant. */
  private async takenAmong(
    rows: readonly (KeyRow | undefined)[],
    keys: readonly Uint8Array[],
    claimant: number,
  ): Promise<Taken> {
    const taken: DivertedRecord[] = [];
    const placesByHolder = new Map<number, number[]>();

    for (const [place, row] of rows.entries()) {
      if (row?.first !== undefined) {
        taken.push({ ...row.first, place });
      } else if (row !== undefined && row.partition !== claimant) {
        const places = placesByHolder.get(row.partition) ?? [];

        places.push(place);
        placesByHolder.set(row.partition, places);
      }
    }

    const reports = [...placesByHolder].map(async ([holder, places]) => {
      const found = await this.peers.findKeys(
        holder,
        places.map((place) => keys[place] as Uint8Array),
      );

      return found.map((first) => ({ ...first, place: places[first.place] as number }));
    });

    return [...taken, ...(await Promise.all(reports)).flat()];
  }

  private count(text: string, change: number): void {
    const count = (this.underWay.get(text) ?? 0) + change;

    if (count === 0) {
      this.underWay.delete(text);
    } else {
      this.underWay.set(text, count);
    }
  }
}
