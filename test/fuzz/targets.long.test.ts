// A short run of every fuzz target, with a fixed seed. `npm run fuzz` runs them for longer.

import { test } from 'tap';
import { runCase, TARGETS } from './targets.js';

/** How many cases, and what they must reach for a pass to mean anything. */
const RUNS = {
  batch: [1000, 'accepted', 'refused'],
  entry: [2000, 'whole', 'short', 'damaged', 'forged, whole', 'forged, short', 'forged, damaged'],
  framing: [1000, 'accepted', 'refused'],
  'raft-codec': [1000, 'accepted', 'refused'],
  'log-folder': [200, 'rotted, suspect', 'rotted, sound', 'forged, suspect', 'forged, sound'],
  'live-calls': [4, 'hello refused', 'link closed', 'call answered', 'call refused, NO_LEADER'],
  'live-raft': [3, 'link closed', 'link kept'],
  inflating: [
    400,
    ...['gzip', 'snappy', 'lz4', 'zstd'].flatMap((name) => [`${name} inflated`, `${name} refused`]),
  ],
  'kafka-batch': [1000, 'accepted', 'refused', 'corrupt'],
  'kafka-codec': [1000, 'accepted', 'refused'],
  'live-kafka': [6, 'served', 'refused', 'closed', 'written', 'not written'],
};

for (const target of Object.keys(TARGETS)) {
  test(`${target}: spoiled input is refused in our own terms, or does no harm`, async (t) => {
    const [cases, ...expected] = RUNS[target];
    const outcomes = {};

    for (let number = 0; number < cases; number += 1) {
      await runCase(target, 1, number, outcomes);
    }

    t.strictSame(
      expected.filter((outcome) => !(outcome in outcomes)),
      [],
      JSON.stringify(outcomes),
    );
  });
}
