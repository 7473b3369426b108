// Plants one bug in this process, and runs seeds until the checker finds an anomaly. Exits 1 if no seed fails.
//
// The broker's own assertions, or the demand for progress, often end a run before the checker sees it. The hunt goes
// on past a few of those, and then settles for them. Some bugs in the Raft core need a longer chain of elections
// than a whole cluster meets, and some in the journal a crash at one exact step. So the journal's crash points and the
// core's own random walk get a turn at what the simulator missed.

import { register } from 'node:module';
import { featuresFor } from './bugs.js';

const [bug, firstSeed, seedCount] = process.argv.slice(2);

register('./loader.js', import.meta.url, { data: bug });
Error.stackTraceLimit = 0;

const ENOUGH_OTHER_FAILURES = 3;

const WALK_SEEDS = 5000;
const WALK_STEPS = 6000;

async function crashJournal(): Promise<string | undefined> {
  const { crashWhileAppendingAndCutting } = await import('../storage/journal-rig.js');
  const [fault] = await crashWhileAppendingAndCutting();

  return fault && `the journal's crash points, ${fault.split('\n')[0]}`;
}

async function walk(): Promise<string | undefined> {
  const { RandomWalk } = await import('../raft/random-walk.js');

  for (let seed = 1; seed <= WALK_SEEDS; seed += 1) {
    try {
      new RandomWalk(seed, seed % 2 === 0 ? 3 : 5).run(WALK_STEPS);
    } catch (error) {
      return `seed ${seed} of the Raft walk, ${error.message.split('\n')[0]}`;
    }
  }

  return undefined;
}

async function hunt(): Promise<boolean> {
  const { simulate } = await import('../sim/simulation.js');
  const others: string[] = [];
  const endSeed = Number(firstSeed) + Number(seedCount);

  for (let seed = Number(firstSeed); seed < endSeed && others.length < ENOUGH_OTHER_FAILURES; seed += 1) {
    const { failures } = await simulate(seed, { features: featuresFor(bug) });
    const anomalies = new Set(failures.join('\n').match(/^[a-z-]+(?= \(\d+ in all\))/gm));

    if (anomalies.size > 0) {
      console.log(`caught  ${bug}: seed ${seed}, by the checker: ${[...anomalies].join(', ')}`);

      return true;
    }

    if (failures.length > 0) {
      others.push(`seed ${seed}, ${failures[0].split('\n')[0]}`);
    }
  }

  const stop = others[0] ?? (await crashJournal()) ?? (await walk());

  console.log(stop ? `stopped ${bug}: ${stop}` : `MISSED  ${bug}: ${seedCount} seeds passed`);

  return stop !== undefined;
}

process.exitCode = (await hunt()) ? 0 : 1;
