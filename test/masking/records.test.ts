// Whole records and batches: headers, what is written anew, and what is refused.

import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { MAX_DEPTH, MAX_LAYERS } from '../../src/masking/refusals.js';
import { RecordBatchSchema } from '../../src/gen/towpath/v1/record_pb.js';
import { scanBatch } from '../../src/record/scan.js';
import { decodeWithLibrary, field, foreignBatch, holds } from '../record/wire-samples.js';
import { mask, masker, maskRecords } from './samples.js';

const raw = String.raw;

function errorOf(records) {
  try {
    maskRecords(records);
  } catch (error) {
    return error;
  }

  return undefined;
}

function checkRefusals(t, cause, values) {
  for (const value of values) {
    const error = errorOf([{ value }]);

    t.match(
      error,
      { reason: 'UNINSPECTABLE_VALUE', message: cause },
      JSON.stringify(String(value).slice(0, 60)),
    );
    t.notMatch(error?.message, /4111|card/);
  }
}

function wrapped(json, times) {
  return Array.from({ length: times }).reduce((body) => JSON.stringify({ body }), json);
}

test('a listed header is masked whole, other headers are masked within, and keys and tags stay', async (t) => {
  const traceId = Buffer.from([0, 0xff, 7, 0x80]);
  const headers = [
    ['CARD', traceId],
    ['card', ''],
    ['x-card', '1'],
    ['referer', '/pay?card=4111&a=1'],
    ['trace', traceId],
  ];
  const [record] = maskRecords([{ key: 'card=1', tags: ['card=2'], headers }]);

  t.strictSame([record.key.toString(), record.tags], ['card=1', ['card=2']]);
  t.strictSame(
    record.headers,
    ['***', '***', '1', '/pay?card=***&a=1', traceId].map((value, at) => [
      headers[at][0],
      Buffer.from(value),
    ]),
  );
});

test('a header that cannot be inspected is refused if it holds a listed name', async (t) => {
  const utf16 = Buffer.from('card=4111', 'utf16le');

  for (const value of ['\0card=4111', utf16, Buffer.from(utf16).swap16()]) {
    t.match(errorOf([{ headers: { first: '', second: value } }])?.message, /the value of its header 1 /);
  }
});

test('absent and empty values pass, and stay apart', async (t) => {
  const [absent, empty] = maskRecords([{}, { key: '', value: '' }]);

  t.strictSame(
    [absent.key, absent.value, empty.key.length, empty.value.length],
    [undefined, undefined, 0, 0],
  );
});

test('nothing rides along in unknown fields or in earlier repeats of a field', async (t) => {
  const secret = 'card=4111';
  const record = Buffer.concat([
    ...[field(1, secret), field(1, 'key'), field(2, secret), field(2, 'value'), field(99, secret)],
    field(3, Buffer.concat([field(1, 'name'), field(2, secret), field(2, 'value'), field(4, secret)])),
    field(7, Buffer.concat([field(1, secret), field(1, 'id'), field(3, secret)])),
  ]);
  const { bytes } = masker.mask(scanBatch(Buffer.concat([field(2, secret), field(1, record)])));

  t.notOk(Buffer.from(bytes).includes('4111'));
});

test('every known field of a batch from any encoder is kept', async (t) => {
  holds(t, [foreignBatch], (foreign) => {
    const batch = fromBinary(RecordBatchSchema, foreign);

    for (const record of batch.records) {
      record.value &&= Buffer.from(Buffer.from(record.value).toString('hex'));
    }

    const sent = scanBatch(toBinary(RecordBatchSchema, batch));
    const stored = masker.mask(sent);

    deepStrictEqual(decodeWithLibrary(stored.bytes), decodeWithLibrary(sent.bytes));
    equal(stored.recordCount, sent.recordCount);
    equal(
      stored.hasRestrictions,
      batch.records.some(({ onlyFor }) => onlyFor !== 0),
    );
    ok(stored.largestRecordBytes <= sent.largestRecordBytes);
  });
});

test("a refusal lists every record at fault, and gives the first one's cause and fix", async (t) => {
  const error = errorOf(['fine', gzipSync(''), 'card=1', '\0'].map((value) => ({ value })));

  t.strictSame(error.refusedRecords, [1, 3]);
  t.match(error.message, /cannot be inspected .* is binary.* Send it as uncompressed UTF-8 /);
});

test('what is not UTF-8 text is refused', async (t) => {
  const utf16 = ['{"card":4111}', '\ufeff{"card":4111}', 'пароль=4111'].map((text) =>
    Buffer.from(text, 'utf16le'),
  );

  checkRefusals(t, /is binary/, [
    gzipSync('card=4111'),
    '\n\x04card\x12\x044111',
    Buffer.from('é=1', 'latin1'),
  ]);
  checkRefusals(t, /is UTF-16/, [...utf16, ...utf16.map((bytes) => Buffer.from(bytes).swap16())]);
});

test('a broken document is masked as plain text', async (t) => {
  const broken = [
    '{"card":"4111',
    '{"card" "4111"}',
    '{"a":1,"card":4111,}',
    '{"card":4111 1111}',
    raw`[{"\u0063ard":4111]`,
    raw`{"a":"{\"\\u0063ard\":4111}`,
    raw`{"a":"{\"card\":\"4111"}`,
    '{"a":1}\n{"card":4111',
    'INFO {"card":"4111...',
    '<card>4111',
    '<a><card>4111</a>',
    '<a card="4111',
    '<a><b></a><card>4111</card>',
    '<a><p:card><![CDATA[4111</p:card></a>',
    '<?xml version="1.0"?><a>&#99;ard=4111',
    'INFO 4111</card>',
    '<!DOCTYPE a [<!ATTLIST a card CDATA "4111">]><a/>',
  ];

  for (const value of broken) {
    t.match(mask(value), /^(?!.*4111).*\*\*\*/s, value);
  }
});

test('a broken document without a listed name passes unchanged', async (t) => {
  for (const value of [
    '{"a":',
    raw`{"discard":"\u00e9`,
    '<a><cardholder></a>',
    '<!DOCTYPE html><p>&#39;<br>',
  ]) {
    t.equal(mask(value), value);
  }
});

test('declarations that could hide a field are refused', async (t) => {
  checkRefusals(t, /declares XML entities/, [
    '<!DOCTYPE a [<!ENTITY x "&#60;ca"><!ENTITY y "rd=4111">]><a>&x;&y;</a>',
    '<!DOCTYPE a [<!ENTITY x "4111">]><a><card>&x;</card></a>',
  ]);
});

test('nesting is followed up to its limits, and refused past them', async (t) => {
  const json = (depth, value) => `${'['.repeat(depth - 1)}{"card":${value}}${']'.repeat(depth - 1)}`;
  const xml = (depth, value) => `${'<a>'.repeat(depth - 1)}<card>${value}</card>${'</a>'.repeat(depth - 1)}`;
  const nameless = `${'['.repeat(100_000)}"discard"${']'.repeat(100_000)}`;

  t.equal(mask(json(MAX_DEPTH, 4111)), json(MAX_DEPTH, '"***"'));
  t.equal(mask(xml(MAX_DEPTH, 4111)), xml(MAX_DEPTH, '***'));
  t.equal(mask(wrapped('{"card":4111}', MAX_LAYERS)), wrapped('{"card":"***"}', MAX_LAYERS));
  t.ok(mask(nameless) === nameless, 'with no listed name there is nothing to hide');

  checkRefusals(t, /levels deep/, [json(MAX_DEPTH + 1, 4111), xml(MAX_DEPTH + 1, 4111), json(100_000, 4111)]);
  checkRefusals(t, /text nested within text/, [wrapped('{"card":4111}', MAX_LAYERS + 1)]);
});

test('a short text is masked by itself, and is never refused', async (t) => {
  t.equal(masker.maskText('declined: card=4111'), 'declined: card=***');
  t.equal(masker.maskText('declined\0'), 'declined\0');

  for (const text of ['\0card=4111', '{"card":"4111', '<card>4111', wrapped('{"card":4111}', 12)]) {
    t.notMatch(masker.maskText(text), /4111/);
  }
});
