// What all of a node's client ports share: memory for requests and for responses, and the event loop.

import { systemClock } from '../../base/system.js';
import { Turns } from '../../base/turns.js';
import type { Clock } from '../../env/clock.js';
import { Intake } from './intake.js';
import { Outflow } from './outflow.js';

export class Traffic {
  readonly intake: Intake;
  readonly outflow: Outflow;
  readonly turns = new Turns(systemClock);

  /** The clock times how long a stalled client may keep its room, and a stream's silences. */
  constructor(readonly clock: Clock = systemClock) {
    this.intake = new Intake(clock);
    this.outflow = new Outflow(clock);
  }
}
