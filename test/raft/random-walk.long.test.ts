// Groups of each size under seeded random faults. `safety.ts` holds the checks, `random-walk.ts` the faults.
// To search further, set RAFT_SEEDS to the number of seeds for each size.

import { test } from 'tap';
import { RandomWalk } from './random-walk.js';

const SEED_COUNT = Number(process.env.RAFT_SEEDS ?? 100);
const STEP_COUNT = 6000;

for (const voters of [1, 2, 3, 5]) {
  test(`a group of ${voters} is safe under random faults, and makes progress once they end`, async (t) => {
    const totals = {};
    const failures = [];

    for (let seed = 1; seed <= SEED_COUNT; seed += 1) {
      try {
        for (const [event, count] of Object.entries(new RandomWalk(seed, voters).run(STEP_COUNT))) {
          totals[event] = (totals[event] ?? 0) + count;
        }
      } catch (error) {
        failures.push(`Seed ${seed}: ${error.stack}`);
      }
    }

    t.same(failures.slice(0, 3), []);
    t.same(
      Object.keys(totals).filter((event) => totals[event] === 0),
      [],
      `every rare branch was reached: ${JSON.stringify(totals)}`,
    );
  });
}
