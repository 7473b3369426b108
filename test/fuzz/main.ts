// `npm run fuzz`: shares the time among the targets, and exits 1 if any case fails, hangs or runs out of memory.

import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { Command, Option } from 'commander';
import { durationArgument, integerArgument } from '../../src/cli/terminal/arguments.js';
import { commandFor, TARGETS } from './targets.js';

const HANG_MS = 20_000;
const MAX_HEAP_MIB = 512;

async function runTarget(target, seed, durationMs, onlyCase) {
  const current = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(new URL('worker.js', import.meta.url), {
    workerData: { target, seed, durationMs, onlyCase, current },
    resourceLimits: { maxOldGenerationSizeMb: MAX_HEAP_MIB },
  });
  let lastSeen;

  const watchdog = setInterval(() => {
    if (Atomics.load(current, 0) === lastSeen) {
      worker.emit('error', new Error(`One case has run for over ${HANG_MS} ms.`));
    }

    lastSeen = Atomics.load(current, 0);
  }, HANG_MS);

  try {
    const [{ cases, outcomes }] = await once(worker, 'message');

    console.log(`${target}: ${cases} cases passed ${JSON.stringify(outcomes)}`);
  } catch (error) {
    console.error(error.cause ?? error);
    console.log(`${target}: FAILED. To repeat it: ${commandFor(target, seed, Atomics.load(current, 0))}`);
    process.exitCode = 1;
  } finally {
    clearInterval(watchdog);
    await worker.terminate();
  }
}

const options = new Command('npm run fuzz --')
  .option('--duration <duration>', 'for all the targets together', durationArgument, 60_000)
  .option('--seed <seed>', 'repeats a run', String(randomInt(2 ** 32)))
  .addOption(new Option('--target <name>', 'only this target').choices(Object.keys(TARGETS)))
  .option('--case <number>', 'only this case', integerArgument(0))
  .parse()
  .opts();
const targets = options.target ? [options.target] : Object.keys(TARGETS);

console.log(`Seed ${options.seed}`);

for (const target of targets) {
  await runTarget(target, options.seed, options.duration / targets.length, options.case);
}
