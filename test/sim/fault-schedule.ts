// Chooses which faults strike, where and when.
//
// Each run draws on only some kinds of fault, so that those meet each other far more often than in an even mix.

import type { ClockRecord } from './clock-record.js';
import { DISK_FAULTS, FEATURE_FAULTS } from './disk-faults.js';
import type { FaultScene } from './fault.js';
import { NETWORK_FAULTS } from './network-faults.js';
import { PROCESS_FAULTS } from './process-faults.js';
import type { Trace } from './trace.js';

const COMMON_FAULTS = { ...PROCESS_FAULTS, ...DISK_FAULTS, ...NETWORK_FAULTS };

export const FAULTS = { ...COMMON_FAULTS, ...FEATURE_FAULTS };

export interface ScheduleParts extends Omit<FaultScene, 'node' | 'durationMs' | 'struck'> {
  readonly trace: Trace;
  readonly clocks: ClockRecord;
  readonly hasFeatures: boolean;

  /** Starts some writes, for the fault to catch half done. */
  readonly provoke: () => void;
}

export class FaultSchedule {
  struckCount = 0;

  constructor(private readonly parts: ScheduleParts) {}

  /** Resolves once the time is up, enough faults have struck, and all are lifted. */
  async run(forMs: number, leastFaults: number): Promise<void> {
    const { cluster, random, hasFeatures } = this.parts;
    const endMs = cluster.clock.monotonicMs() + forMs;
    const names = Object.keys(hasFeatures ? FAULTS : COMMON_FAULTS);
    const favourites = random.shuffled(names).slice(0, random.between(3, 12));
    const longestGapMs = random.pick([2000, 4000, 6000]);
    const faults: Promise<void>[] = [];

    while (cluster.clock.monotonicMs() < endMs || this.struckCount < leastFaults) {
      await cluster.sleep(random.below(random.oneIn(4) ? 200 : longestGapMs));
      this.parts.provoke();
      await cluster.sleep(random.below(48) / 8);
      faults.push(this.inflict(random.pick(random.oneIn(5) ? names : favourites)));
      this.parts.clocks.look();
    }

    await Promise.all(faults);
  }

  private async inflict(name: string): Promise<void> {
    const { cluster, random, trace } = this.parts;
    const node = random.pick(cluster.ids);
    const durationMs = random.between(200, random.pick([1000, 4000, 9000]));
    let hasStruck = false;

    const struck = (detail = ''): void => {
      if (!hasStruck) {
        hasStruck = true;
        this.struckCount += 1;
        trace.count(`fault: ${name}`, `[node ${node}, ${durationMs} ms] ${detail}`);
      }
    };

    await FAULTS[name]({ ...this.parts, node, durationMs, struck });

    if (hasStruck) {
      trace.note(`lifted: ${name} [node ${node}]`);
      this.parts.clocks.look();
    }
  }
}
