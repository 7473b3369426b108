// How much one member may hold at once. Room is given out in the order asked, so that no partition starves.
//
// Only one quarantined record is out at a time. If the member crashes again with others beside it, the record then goes
// out with nothing beside it, so that a third crash points at one record.

import { Budget } from '../base/budget.js';
import { MIB } from '../base/units.js';
import { WaitingLine } from '../base/waiting-line.js';
import { Quarantine } from '../gen/towpath/internal/v1/window_pb.js';

/** No more is taken while the member holds this much. */
const MAX_HELD_BYTES = 16 * MIB;

export interface Claim {
  readonly bytes: number;
  readonly quarantine: Quarantine;
}

/** Frees the room again. */
export type Vacate = () => void;

export class Room {
  private readonly budget = new Budget(MAX_HELD_BYTES);
  private readonly used = { deliveries: 0, quarantined: 0, exclusive: 0, pauses: 0 };

  /** The claims that wait for room. A feed has at most one. */
  private readonly waiting = new WaitingLine<Claim, Vacate>(() => this.grant());

  constructor(private readonly maxDeliveries: number) {}

  get isEmpty(): boolean {
    return this.used.deliveries === 0 && this.used.pauses === 0;
  }

  reserve(claim: Claim, signal: AbortSignal): Promise<Vacate> {
    return this.waiting.join(claim, signal);
  }

  /** Takes room without asking, in place of a reservation. */
  occupy({ bytes, quarantine }: Claim): Vacate {
    const count = (sign: number): void => {
      this.used.deliveries += sign;
      this.used.quarantined += sign * Number(quarantine !== Quarantine.UNSPECIFIED);
      this.used.exclusive += sign * Number(quarantine === Quarantine.EXCLUSIVE);
    };

    count(1);
    this.budget.take(bytes);

    return () => {
      count(-1);
      this.budget.release(bytes);
      this.grant();
    };
  }

  /** Gives out nothing until the work has ended. */
  pauseFor(work: Promise<void>): void {
    this.used.pauses += 1;
    void work.finally(() => {
      this.used.pauses -= 1;
      this.grant();
    });
  }

  private grant(): void {
    const { used } = this;

    for (const waiter of this.waiting) {
      const claim = waiter.want;
      const isFull = used.deliveries >= this.maxDeliveries || this.budget.isSpent;
      const needsQuiet = claim.quarantine === Quarantine.EXCLUSIVE && used.deliveries > 0;

      if (isFull || needsQuiet || used.exclusive > 0 || used.pauses > 0) {
        return;
      }

      if (claim.quarantine === Quarantine.UNSPECIFIED || used.quarantined === 0) {
        waiter.grant(this.occupy(claim));
      }
    }
  }
}
