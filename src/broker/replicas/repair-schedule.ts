// When a replica that has failed is opened again.

import { InvariantError } from '../../base/assert.js';
import type { GroupId } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
import type { Clock } from '../../env/clock.js';

/** Long enough to hear whether the others go on without the replica. */
const FIRST_DELAY_MS = 500;

/** A replica that fails again is left for twice as long, up to this. One that then runs this long starts afresh. */
const LONGEST_DELAY_MS = 16 * SECOND_MS;

export class RepairSchedule {
  private readonly turns = new Map<GroupId, { dueMs: number; delayMs: number }>();

  constructor(private readonly clock: Clock) {}

  /** A broken invariant is a fault of ours and not of the disk, so that replica stays stopped for all to see. */
  takeTurn(group: GroupId, cause: unknown): boolean {
    const nowMs = this.clock.monotonicMs();
    const turn = this.turns.get(group);

    if (turn === undefined || nowMs - turn.dueMs > LONGEST_DELAY_MS) {
      this.turns.set(group, { dueMs: nowMs + FIRST_DELAY_MS, delayMs: FIRST_DELAY_MS });

      return false;
    }

    if (cause instanceof InvariantError || nowMs < turn.dueMs) {
      return false;
    }

    turn.delayMs = Math.min(2 * turn.delayMs, LONGEST_DELAY_MS);
    turn.dueMs = nowMs + turn.delayMs;

    return true;
  }

  forget(group: GroupId): void {
    this.turns.delete(group);
  }
}
