// Going backwards through a partition of billions of offsets, of which few have a record.

import { create, toBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { Limiter } from '../../src/base/scheduling.js';
import { Cursor } from '../../src/broker/read/cursor.js';
import { BackwardReader } from '../../src/broker/rpc/backward-reader.js';
import { findByKey } from '../../src/broker/trace/message-search.js';
import { RecordSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { joinRecords } from '../../src/record/scan.js';
import { FakeClock } from '../sim/fake-clock.js';

const { signal } = new AbortController();
const TOPIC = { id: 1, name: 'prices', placements: [{ replicas: [1] }] };
const END = 3e9;
const DENSE_END = 2e6;
const LONE = [1e9, 1e9 + 7];
const recordOf = (key) => toBinary(RecordSchema, create(RecordSchema, { key: Buffer.from(key) }));
const ONE = joinRecords([recordOf('k')]);

/** Every offset before `DENSE_END` has a record, and after it only those in `LONE`. */
function sparseReads() {
  const pull = async (_group, _run, { offset, endOffset, maxRecords, maxBytes }) => {
    const lone = LONE.find((other) => other >= offset) ?? END;
    const runEnd = offset < DENSE_END ? DENSE_END : lone === offset ? offset + 1 : offset;
    const count = Math.min(
      Math.min(runEnd, endOffset) - offset,
      maxRecords,
      Math.ceil(maxBytes / ONE.length),
    );
    const batch = Buffer.alloc(count * ONE.length, ONE);

    return {
      batches: [{ baseOffset: offset, batch, idPrefix: '1-0-', appendTimeMs: 1, partition: 0, term: 1 }],
      nextOffset: count > 0 ? offset + count : Math.min(lone, endOffset),
      endOffset: END,
    };
  };
  const reads = {
    opened: 0,
    seek: async (_target, { offset = 0 }) => ({ offset, endOffset: END, source: { pull } }),
    async open(target, start) {
      reads.opened += 1;

      return new Cursor(target, start, await reads.seek(target, start), undefined, signal);
    },
  };

  return reads;
}

test('a listing crosses long gaps in few reads, and misses no record beyond them', async (t) => {
  const reads = sparseReads();
  const plan = { matches: () => false, firstRecords: 2, maxBytes: 65_536 };
  const reader = new BackwardReader(reads, { group: 65_536 }, plan, 0, END);
  const offsets = [];

  while (offsets.length < 4) {
    await reader.fill(signal);
    offsets.push(reader.next.offset);
    reader.take();
  }

  t.same(offsets, [LONE[1], LONE[0], DENSE_END - 1, DENSE_END - 2]);
  t.ok(reads.opened < 300, `${reads.opened} reads`);
});

test('a search by key finds the newest records beyond long gaps, though millions lie before them', async (t) => {
  const reads = sparseReads();
  const { messages } = await findByKey(
    new FakeClock(),
    reads,
    new Limiter(1),
    TOPIC,
    { key: Buffer.from('k') },
    signal,
  );

  t.same(
    messages.slice(-4).map(({ offset }) => offset),
    [DENSE_END - 2, DENSE_END - 1, ...LONE],
  );
  t.equal(new Set(messages.map(({ offset }) => offset)).size, 100);
  t.ok(reads.opened < 200, `${reads.opened} reads`);
});
