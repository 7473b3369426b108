// Plants one bug in this process, and runs seeds until the checker finds an anomaly. Exits 1 if no seed fails.
//
// The broker's own assertions, or the demand for progress, often end a run before the checker sees it. The hunt goes
// on past a few of those, and then settles for them.

import { register } from 'node:module';

const [bug, firstSeed, seedCount] = process.argv.slice(2);

register('./loader.js', import.meta.url, { data: bug });
Error.stackTraceLimit = 0;

const ENOUGH_OTHER_FAILURES = 3;

async function hunt(): Promise<boolean> {
  const { simulate } = await import('../sim/simulation.js');
  const others: string[] = [];
  const endSeed = Number(firstSeed) + Number(seedCount);

  for (let seed = Number(firstSeed); seed < endSeed && others.length < ENOUGH_OTHER_FAILURES; seed += 1) {
    const { failures } = await simulate(seed);
    const anomalies = new Set(failures.join('\n').match(/^[a-z-]+(?= \(\d+ in all\))/gm));

    if (anomalies.size > 0) {
      console.log(`caught  ${bug}: seed ${seed}, by the checker: ${[...anomalies].join(', ')}`);

      return true;
    }

    if (failures.length > 0) {
      others.push(`seed ${seed}, ${failures[0].split('\n')[0]}`);
    }
  }

  console.log(
    others.length > 0 ? `stopped ${bug}: ${others[0]}` : `MISSED  ${bug}: ${seedCount} seeds passed`,
  );

  return others.length > 0;
}

process.exitCode = (await hunt()) ? 0 : 1;
