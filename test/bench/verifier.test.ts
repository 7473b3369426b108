import { test } from 'tap';
import { RecordBuffer, RecordSource, recordsPerBatch } from '../../src/cli/bench/records.js';
import { Verifier } from '../../src/cli/bench/verifier.js';

function write(recordBytes, recordsPerSend, sends = 1) {
  const source = new RecordSource(recordBytes);
  const buffer = new RecordBuffer(recordsPerSend, recordBytes);
  const values = [];

  for (let send = 0; send < sends; send += 1) {
    source.fill(buffer);
    values.push(...buffer.records.map(({ value }) => Buffer.from(value)));
  }

  return { source, values };
}

/** Returns why the partitions' values were refused, if they were. */
function complaintAbout(source, partitions, isShared = false) {
  const verifier = new Verifier(source, isShared);

  try {
    partitions.forEach((values, partition) => values.forEach((value) => verifier.accept(partition, value)));
    verifier.finish();

    return undefined;
  } catch (error) {
    return error.message;
  }
}

test('records of any size pass as they were written, also where the pattern starts again', async (t) => {
  const complaints = [16, 100, 1024, 300_000, 2_000_000].map((size) => {
    const { source, values } = write(size, recordsPerBatch(size), 7);

    return complaintAbout(source, [values]);
  });

  t.strictSame(complaints.filter(Boolean), []);
});

test('a change to any one byte of a record, or to its length, is found', async (t) => {
  const { source, values } = write(100, 3);
  const [first, second, third] = values;
  const changed = Array.from(second, (byte, position) => Buffer.from(second.with(position, byte ^ 1)));
  const resized = [second.subarray(0, -1), second.subarray(0, 5), Buffer.concat([second, Buffer.of(0)])];
  const passed = [...changed, ...resized, undefined].filter(
    (value) => complaintAbout(source, [[first, value, third]]) === undefined,
  );

  t.strictSame(passed, []);
});

test('order counts within a partition and not between partitions', async (t) => {
  const { source, values } = write(100, 4);

  t.equal(complaintAbout(source, [values.slice(2), values.slice(0, 2)]), undefined);
  t.match(
    complaintAbout(source, [values.slice(0, 2), values.slice(2).toReversed()]),
    /record 2 comes after record 3 in partition 1/,
  );
});

test('a record that is repeated in another partition does not make up for a lost one', async (t) => {
  const { source, values } = write(100, 3);

  t.match(complaintAbout(source, [values.slice(0, 2), [values[1]]]), /record 1 is repeated/);
});

test("another run's records are passed over only on a shared topic, and never counted", async (t) => {
  const { source, values } = write(100, 3);
  const others = write(100, 3).values;

  t.equal(complaintAbout(source, [[...others, undefined, ...values]], true), undefined);
  t.match(complaintAbout(source, [[...others, ...values]]), /a record that this run did not write/);
  t.match(complaintAbout(source, [others], true), /3 of 3 records are lost/);
});
