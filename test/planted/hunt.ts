// Plants one bug in this process, and runs seeds until the checker finds an anomaly. Exits 1 if it never does.
//
// The broker's own assertions often stop a run first. Those seeds are counted, and the hunt goes on.

import { register } from 'node:module';

const [bug, firstSeed, seedCount] = process.argv.slice(2);

register('./loader.js', import.meta.url, { data: bug });
Error.stackTraceLimit = 0;

async function hunt(): Promise<boolean> {
  const { simulate } = await import('../sim/simulation.js');
  let otherFailures = 0;

  for (let seed = Number(firstSeed); seed < Number(firstSeed) + Number(seedCount); seed += 1) {
    const { failures } = await simulate(seed);
    const anomalies = new Set(failures.join('\n').match(/^[a-z-]+(?= \(\d+ in all\))/gm));

    if (anomalies.size > 0) {
      console.log(
        `caught  ${bug}: seed ${seed}, ${[...anomalies].join(', ')}; ${otherFailures} failed otherwise before`,
      );

      return true;
    }

    otherFailures += Number(failures.length > 0);
  }

  console.log(`MISSED  ${bug}: no anomaly in ${seedCount} seeds; ${otherFailures} failed otherwise`);

  return false;
}

process.exitCode = (await hunt()) ? 0 : 1;
