// Stops a piece of work at each of its disk operations in turn, and ends its process in each of several ways.

import { FakeRandom } from '../sim/fake-random.js';

const POWER_LOSS_SEEDS = 4;

/** Each takes the fake disk, and a number that makes its draws differ from one crash point to the next. */
const CRASHES = [
  { name: 'a kill', crash: (device) => device.kill() },
  { name: 'a power cut', crash: (device) => device.powerLoss() },
  ...Array.from({ length: POWER_LOSS_SEEDS }, (_, seed) => ({
    name: `a power cut with seed ${seed}`,
    crash: (device, point) => device.powerLoss(new FakeRandom(`${seed} ${point}`)),
  })),
];

/** Runs the work up to its nth disk operation. Returns whether it finished before that. */
export async function runUpTo({ clock, device }, nth, work) {
  let isFinished = false;

  device.stopAt(nth);

  const finished = work().finally(() => (isFinished = true));

  await clock.until(() => isFinished || device.isStopped);

  if (isFinished) {
    await finished;
  }

  return isFinished;
}

/**
 * `trial(nth, crash)` returns whether the work finished, and throws if what the crash left is wrong. The last
 * trial of each kind crashes after the work has finished.
 */
export async function atEveryCrashPoint(trial) {
  const faults = [];

  for (const { name, crash } of CRASHES) {
    for (let nth = 1, isFinished = false; !isFinished; nth += 1) {
      isFinished = await trial(nth, (device) => crash(device, nth)).catch((error) =>
        faults.push(`${name} at operation ${nth}: ${error.message}`),
      );
    }
  }

  return faults;
}
