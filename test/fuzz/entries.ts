// Entry frames, as they lie on disk and travel to followers.

import { deepStrictEqual, ok } from 'node:assert/strict';
import { COMPRESSIONS } from '../../src/record/compression.js';
import { Encoding, encodingOf } from '../../src/record/encoding.js';
import { createEntry, decodeEntry, ENTRY_HEADER_BYTES, MAX_PAYLOAD_BYTES } from '../../src/storage/entry.js';
import { EntryMaker } from '../storage/log-rig.js';
import { mutate, resealEntry } from './mutate.js';

export function bytesOf({ header, payload }) {
  return Buffer.concat([header, payload]);
}

function meaningOf({ index, term, kind, flush, encoding, records, payload }) {
  return { index, term, kind, flush, encoding, records, payload };
}

function encodingsOf(kind) {
  return kind === 'records' ? [Encoding.kafka, ...COMPRESSIONS.map(encodingOf)] : [Encoding.plain];
}

export function fuzzEntry(random, note) {
  const maker = new EntryMaker({
    index: random.below(2 ** 40),
    term: random.below(9),
    endOffset: random.below(999),
  });
  const kind = random.pick(['records', 'records', 'command', 'term-start', 'configuration']);
  const made = maker.next({ kind, payloadBytes: random.below(60) });
  const original = bytesOf(
    createEntry(made.index, made.term, { ...made, encoding: random.pick(encodingsOf(kind)) }),
  );
  const isForged = random.oneIn(2);
  const spoiled = isForged ? resealEntry(mutate(random, original)) : mutate(random, original);
  const before = random.bytes(random.below(9));
  const decoded = decodeEntry(Buffer.concat([before, spoiled]), before.length);

  note(isForged ? `forged, ${decoded.status}` : decoded.status);

  if (decoded.status === 'short') {
    ok(decoded.neededBytes > spoiled.length, 'it asks for more than it had');
    ok(decoded.neededBytes <= ENTRY_HEADER_BYTES + MAX_PAYLOAD_BYTES, 'it asks for a bounded amount');
  } else if (decoded.status === 'whole') {
    const { entry } = decoded;
    const { baseOffset = 0, recordCount = 0, firstSequence = 0 } = entry.records ?? {};
    const numbers = [entry.index, entry.term, baseOffset + recordCount, firstSequence];
    const again = decodeEntry(bytesOf(createEntry(entry.index, entry.term, entry)), 0);

    ok(isForged || bytesOf(entry).equals(original), 'a changed entry is never whole');
    ok(numbers.every(Number.isSafeInteger), 'its numbers are exact');
    ok(encodingsOf(entry.kind).includes(entry.encoding), 'its encoding is one that a reader knows');
    deepStrictEqual(meaningOf(again.entry), meaningOf(entry));
  }
}
