// A partition's snapshot is taken and read in pieces, while the partition goes on.

import { fromBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { KIB } from '../../src/base/units.js';
import { PartitionSnapshotSchema } from '../../src/gen/towpath/internal/v1/partition_pb.js';
import { commandEntry, PartitionState } from '../../src/partition/state.js';
import { inTurns } from '../../src/replication/pieces.js';
import { FakeClock, START_WALL_MS } from '../sim/fake-clock.js';

const FAILURES = 9900;

function advance(state, value) {
  state.apply(commandEntry({ case: 'progress', value }));
}

function failingState() {
  const state = new PartitionState();
  const retries = Array.from({ length: FAILURES }, (_, position) => ({
    offset: BigInt(10 + position),
    attempts: position % 5,
    dueTimeMs: BigInt(START_WALL_MS + position),
    delayMs: position,
    error: position < 100 ? `失敗 ${position} 💥` : '',
    isExclusive: position % 7 === 0,
  }));

  for (const subscriptionId of [1, 2, 300]) {
    advance(state, { subscriptionId, retries, settled: [0n, 4n, 2n, 1n], epoch: 9n, missed: 3n });
  }

  return state;
}

const contentsOf = (state) =>
  JSON.stringify(
    [...state.subscriptions].map(([, one]) => [one.settled.ranges(), one.marks, [...one.retries]]),
  );

function restored(pieces) {
  const state = new PartitionState();

  return { state, read: [...state.restoreInPieces(Buffer.concat(pieces))] };
}

test('no piece is large, and together they are the state as it was when the snapshot began', async (t) => {
  const state = failingState();
  const expected = contentsOf(state);
  const pending = state.snapshotInPieces();

  advance(state, { subscriptionId: 300, settled: [0n, 5000n] });
  advance(state, { subscriptionId: 2, resets: true });

  const pieces = [...pending];
  const copy = restored(pieces);

  t.ok(contentsOf(copy.state) === expected);
  t.equal(state.subscriptions.get(300).cursor, 5000);
  t.ok([...pieces, ...copy.read].every(({ length }) => length < 64 * KIB));
});

test('the pieces are one message of the format, which the library reads', async (t) => {
  const { subscriptions } = fromBinary(
    PartitionSnapshotSchema,
    Buffer.concat([...failingState().snapshotInPieces()]),
  );
  const state = new PartitionState();

  subscriptions.forEach((change) => advance(state, change));
  t.ok(contentsOf(state) === contentsOf(failingState()));
});

test('other work gets turns while a large snapshot is taken, and a small one waits for none', async (t) => {
  const clock = new FakeClock();
  let turns = 0;
  const counting = {
    defer(callback) {
      turns += 1;
      clock.defer(callback);
    },
  };

  await inTurns(counting, new PartitionState().snapshotInPieces());
  t.equal(turns, 0);
  await clock.run(inTurns(counting, failingState().snapshotInPieces()));
  t.ok(turns >= (3 * FAILURES) / 2000, `${turns} turns`);
});
