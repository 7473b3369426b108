// Runs one target's cases on a thread of its own, so that a case which never returns can be named and ended.

import { parentPort, workerData } from 'node:worker_threads';
import { runCase } from './targets.js';

const { target, seed, durationMs, onlyCase, current } = workerData;
const endMs = Date.now() + durationMs;
const outcomes = {};
let cases = 0;

do {
  Atomics.store(current, 0, onlyCase ?? cases);
  await runCase(target, seed, onlyCase ?? cases, outcomes);
  cases += 1;
} while (onlyCase === undefined && Date.now() < endMs);

parentPort.postMessage({ cases, outcomes });
