// The fuzz targets. A case is one call of a target with a seeded source of randomness. It throws on a fault, and
// notes what came of its input, so that a run can show what it reached.

import { ok } from 'node:assert/strict';
import { MIB } from '../../src/base/units.js';
import { FakeRandom } from '../sim/fake-random.js';
import { fuzzBatch } from './batches.js';
import { fuzzEntry } from './entries.js';
import { fuzzInflating } from './inflating.js';
import { fuzzKafkaBatch } from './kafka-batches.js';
import { fuzzKafkaCodec } from './kafka-requests.js';
import { fuzzLiveKafka } from './live-kafka.js';
import { fuzzLiveCalls, fuzzLiveRaft } from './live-node.js';
import { fuzzLogFolder } from './log-folders.js';
import { fuzzFraming, fuzzRaftCodec } from './peer-frames.js';

/** Inputs are a few hundred bytes. The largest buffer that one may rightly ask for is a peer frame of 32 MiB. */
const MAX_CASE_BYTES = 64 * MIB;

export const TARGETS = {
  batch: fuzzBatch,
  entry: fuzzEntry,
  framing: fuzzFraming,
  'raft-codec': fuzzRaftCodec,
  'log-folder': fuzzLogFolder,
  'live-calls': fuzzLiveCalls,
  'live-raft': fuzzLiveRaft,
  inflating: fuzzInflating,
  'kafka-batch': fuzzKafkaBatch,
  'kafka-codec': fuzzKafkaCodec,
  'live-kafka': fuzzLiveKafka,
};

/** Adds what the case reached to `outcomes`. An error says how to run the case again. */
export async function runCase(target, seed, number, outcomes) {
  const note = (outcome) => (outcomes[outcome] = (outcomes[outcome] ?? 0) + 1);
  const bytesBefore = process.memoryUsage().arrayBuffers;

  try {
    await TARGETS[target](new FakeRandom(`${seed} ${target} ${number}`), note);
    ok(process.memoryUsage().arrayBuffers - bytesBefore < MAX_CASE_BYTES, 'no allocation is huge');
  } catch (cause) {
    throw new Error(`A case failed: ${commandFor(target, seed, number)}`, { cause });
  }
}

export function commandFor(target, seed, number) {
  return `npm run fuzz -- --target ${target} --seed ${seed} --case ${number}`;
}
