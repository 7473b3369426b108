// Feeds committed entries to a group's state machine, and checkpoints the state where a segment begins.

import { assert } from '../base/assert.js';
import { MIB } from '../base/units.js';
import type { Clock } from '../env/clock.js';
import type { Configuration } from '../raft/configuration.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import { endOffsetOf, type Entry } from '../storage/entry.js';
import type { Log } from '../storage/log.js';
import type { ContinueWith } from './disk-effects.js';
import { inTurns } from './pieces.js';
import { encodeGroupState, entryKit, groupStateOf } from './stored-forms.js';

const READ_BYTES = MIB;
const MAX_UNSTORED_CHECKPOINTS = 2;

/** State that every replica derives alike from the same entries. */
export interface StateMachine {
  /** Gets the entries of the kinds `records` and `command`. */
  apply(entry: Entry): void;

  /** The state as it is at the call, whatever is applied before the pieces are taken. */
  snapshotInPieces(): Iterable<Uint8Array>;

  /** Yields each piece that it has read, and takes effect after the last. No bytes stand for the state before any entry. */
  restoreInPieces(snapshot: Uint8Array): Iterable<Uint8Array>;
}

export interface ApplierParts {
  readonly log: Log;
  readonly machine: StateMachine;

  /** The machine has been restored from it. */
  readonly checkpoint: Checkpoint;
}

export class Applier {
  appliedIndex = 0;

  /** The offset after the last applied record. */
  endOffset = 0;

  private appliedTerm = 0;
  private configuration: Configuration = { voters: [], learners: [], epoch: 0 };
  private checkpointedIndex = 0;
  private isReading = false;
  private readonly log: Log;
  private readonly machine: StateMachine;

  /** Each holds on to an old state, so applying waits while there are too many. */
  private unstoredCheckpoints = 0;

  constructor(
    private readonly clock: Clock,
    { log, machine, checkpoint }: ApplierParts,
    private readonly continueWith: ContinueWith,
  ) {
    this.log = log;
    this.machine = machine;
    this.moveTo(checkpoint);
  }

  async restore(checkpoint: Checkpoint): Promise<void> {
    await inTurns(this.clock, this.restoreInPieces(checkpoint));
  }

  /**
   * Applies what is in memory now, and starts reading the rest. The entries up to `limit` must be committed and
   * also written here, because only then is it settled which of them begin a segment.
   */
  advanceTo(limit: number): void {
    while (
      this.appliedIndex < limit &&
      !this.isReading &&
      this.unstoredCheckpoints < MAX_UNSTORED_CHECKPOINTS
    ) {
      const start = { index: this.appliedIndex + 1 };
      const cached = this.log.reader.readCached(start, limit, READ_BYTES);

      if (cached === undefined) {
        this.isReading = true;
        this.continueWith(this.log.reader.read(start, limit, READ_BYTES), (entries) => {
          this.isReading = false;

          // A snapshot may have been installed during the read.
          if (entries[0]?.index === this.appliedIndex + 1) {
            this.applyAll(entries);
          }
        });
      } else {
        this.applyAll(cached);
      }
    }

    this.checkpointIfDue();
  }

  private *restoreInPieces(checkpoint: Checkpoint): Iterable<Uint8Array> {
    yield* this.machine.restoreInPieces(groupStateOf(checkpoint).machine);
    this.moveTo(checkpoint);
  }

  private moveTo(checkpoint: Checkpoint): void {
    assert(checkpoint.index >= this.appliedIndex, 'the applied state never goes back');
    this.configuration = groupStateOf(checkpoint).configuration;
    this.appliedIndex = checkpoint.index;
    this.appliedTerm = checkpoint.term;
    this.endOffset = checkpoint.endOffset;
    this.checkpointedIndex = checkpoint.index;
  }

  private applyAll(entries: readonly Entry[]): void {
    for (const entry of entries) {
      assert(entry.index === this.appliedIndex + 1, 'entries are applied in order');
      this.checkpointIfDue();

      if (this.unstoredCheckpoints >= MAX_UNSTORED_CHECKPOINTS) {
        return;
      }

      if (entry.kind === 'records' || entry.kind === 'command') {
        this.machine.apply(entry);
      }

      this.configuration = entryKit.configurationOf(entry) ?? this.configuration;
      this.endOffset = endOffsetOf(entry) ?? this.endOffset;
      this.appliedIndex = entry.index;
      this.appliedTerm = entry.term;
    }
  }

  private checkpointIfDue(): void {
    const { appliedIndex: index, appliedTerm: term, endOffset, configuration } = this;

    if (index > this.checkpointedIndex && this.log.needsCheckpointAt(index)) {
      const stored = inTurns(this.clock, this.machine.snapshotInPieces()).then((machine) =>
        this.log.storeCheckpoint({
          index,
          term,
          endOffset,
          data: encodeGroupState({ configuration, machine }),
        }),
      );

      this.checkpointedIndex = index;
      this.unstoredCheckpoints += 1;
      this.continueWith(stored, () => (this.unstoredCheckpoints -= 1));
    }
  }
}
