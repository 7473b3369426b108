// The parts of the importer that need no cluster.

import { join } from 'node:path';
import { test } from 'tap';
import { makeCertificate } from '../../bench/certificate.js';
import { committedIn, rangesOf } from '../../src/cli/kafka/committed.js';
import { ImportedTopics } from '../../src/cli/kafka/imported-topics.js';
import { readProperties } from '../../src/cli/kafka/properties.js';
import { signIn } from '../../src/cli/kafka/sasl.js';
import { carrySettings } from '../../src/cli/kafka/topic-settings.js';
import { folderWith } from '../cli/cli-process.js';
import { batchesIn, recordsIn, sealed, varint } from '../kafka/batches.js';
import { at } from './rig.js';

const [APPEND_TIME, TRANSACTIONAL, MARKER] = [8, 16, 48];
const SASL = ['security.protocol=sasl_plaintext', 'sasl.mechanisms=PLAIN', 'sasl.username=u'];

/** As compaction leaves a batch of so many offsets. */
function thinned(baseOffset: number, offsetCount: number, deltas: number[]): Buffer {
  const records = deltas.map((delta) => {
    const body = Buffer.concat([
      Buffer.of(0),
      ...[delta, delta, -1, 1].map(varint),
      Buffer.from('v'),
      varint(0),
    ]);

    return Buffer.concat([varint(body.length), body]);
  });
  const batch = at(baseOffset, ['v'], { content: Buffer.concat(records), leaderEpoch: 4 });

  batch.writeInt32BE(offsetCount - 1, 23);
  batch.writeInt32BE(deltas.length, 57);

  return sealed(batch);
}

async function ranges(batches, fromOffset: number, endOffset: number) {
  const all = [];

  for await (const range of rangesOf(batches, { fromOffset, endOffset })) {
    all.push(range);
  }

  return all;
}

test('markers and aborted records are left out, and so is a batch that was cut short', async (t) => {
  const by = (producerId, offset, value, attributes = TRANSACTIONAL) =>
    at(offset, [value], { producerId, attributes });
  const log = [
    by(1, 10, 'aborted since before the fetch'),
    by(2, 11, 'committed'),
    by(1, 12, 'abort', MARKER),
    by(2, 13, 'commit', MARKER),
    by(1, 14, 'committed after an abort'),
    by(2, 15, 'aborted after a commit'),
    at(16, ['plain']),
    by(2, 17, 'abort', MARKER),
    at(18, ['cut short']).subarray(0, 40),
  ];
  const abortedTransactions = [
    { producerId: 2, firstOffset: 15 },
    { producerId: 1, firstOffset: 3 },
  ];
  const { batches, nextOffset } = committedIn({ records: Buffer.concat(log), abortedTransactions }, 10, 'it');

  t.strictSame(
    recordsIn(Buffer.concat(batches)).map(({ offset }) => offset),
    [11, 14, 16],
  );
  t.equal(nextOffset, 18);
});

test('a damaged batch, or one of an old format, stops the import', async (t) => {
  const read = (records) => () => committedIn({ records, abortedTransactions: [] }, 0, 'it');

  t.throws(read(at(5, ['value']).fill(0, 66)), { reason: 'DATA_DAMAGED', message: /offset 5/ });
  t.throws(read(at(5, ['value']).fill(1, 16, 17)), /before Kafka 0.11/);
});

test("a thinned batch gets its records' offsets beside it, and a stamped one its broker's time", async (t) => {
  const whole = at(0, ['a', 'b'], { compression: 'gzip' });
  const stamped = at(30, ['c', 'd'], { attributes: APPEND_TIME, maxTimestamp: 5000, compression: 'snappy' });
  const [{ batches }] = await ranges(
    [whole, thinned(10, 10, [2, 3, 7]), thinned(20, 10, []), stamped],
    0,
    32,
  );

  t.equal(batches[0].batch, whole);
  t.strictSame(
    batches.map(({ offsetDeltas }) => offsetDeltas),
    [[], [0, 1, 5], []],
  );
  t.match(batchesIn(batches[1].batch), [
    { leaderEpoch: 4, records: [{ offset: 12, timestamp: 1_700_000_000_002 }] },
  ]);
  t.match(recordsIn(batches[2].batch), [
    { offset: 30, timestamp: 5000 },
    { offset: 31, timestamp: 5000 },
  ]);
});

test('ranges keep within the bounds of a call, and join up', async (t) => {
  const deltas = Array.from({ length: 10_000 }, (_, place) => 2 * place);
  const all = await ranges([thinned(0, 20_000, deltas)], 5, 20_000);
  const offsets = all.flatMap(({ batches }) =>
    batches.flatMap(({ batch, offsetDeltas }) =>
      offsetDeltas.map((delta) => Number(batch.readBigInt64BE()) + delta),
    ),
  );

  t.strictSame(offsets, deltas.slice(3));
  t.strictSame(
    [...all.map(({ fromOffset }) => fromOffset), 20_000],
    [5, ...all.map(({ endOffset }) => endOffset)],
  );
  t.ok(
    all.every(({ batches }) => batches.flatMap(({ offsetDeltas }) => [0, ...offsetDeltas]).length <= 4096),
  );
});

test("a broker's defaults count only where clients see them, and what cannot be carried is named", async (t) => {
  const [TOPIC, DEFAULT] = [1, 5];
  const configs = [
    ['retention.ms', '604800000', DEFAULT],
    ['flush.messages', '9223372036854775807', DEFAULT],
    ['segment.bytes', '1073741824', DEFAULT],
    ['min.insync.replicas', '3', TOPIC],
    ['segment.ms', '1000', TOPIC],
    ['max.message.bytes', '20000000', TOPIC],
    ['message.timestamp.type', 'LogAppendTime', DEFAULT],
    ['vendor.feature', 'on', TOPIC],
  ].map(([name, value, configSource]) => ({ name, value, configSource }));
  const { settings, skipped } = carrySettings(configs, 3);

  t.strictSame(settings, { retentionMs: 604_800_000, syncReplication: true, maxMessageBytes: 8_388_608 });
  t.strictSame(
    skipped.map(({ name }) => name),
    ['max.message.bytes', 'message.timestamp.type', 'vendor.feature'],
  );
});

test('names that cannot be taken are reported before the target is called, and internal topics are not among them', async (t) => {
  const listed = ['orders', 'a..b', '__consumer_offsets', '__own'].map((name) => ({
    name,
    isInternal: name === '__consumer_offsets',
    partitions: [],
  }));
  const topics = new ImportedTopics({
    source: { topics: async () => listed },
    call: () => t.fail('nothing is changed'),
  });

  await t.rejects(topics.pass(), { reason: 'INVALID_NAME', message: /here: "a\.\.b", "__own"\./ });
});

test('properties come from a file as people save it, and the command line counts over it', async (t) => {
  const text =
    '\ufeff# The old cluster\r\n\r\nsecurity.protocol = SASL_SSL\r\nsasl.username=first\r\nsasl.password=a=b #c \r\n';
  const folder = folderWith(t, { utf8: text, utf16: Buffer.from(text, 'utf16le') });

  for (const name of ['utf8', 'utf16']) {
    const { sasl, tls } = await readProperties(join(folder, name), [
      'sasl.mechanism=scram-sha-256',
      'sasl.username=u',
    ]);

    t.strictSame(sasl, { mechanism: 'SCRAM-SHA-256', username: 'u', password: 'a=b #c' });
    t.ok(tls);
  }
});

test('a wrong property is refused with its cause, and no secret is shown', async (t) => {
  const { cert } = makeCertificate('one');
  const folder = folderWith(t, { bare: '\nhunter2\n', cert, key: makeCertificate('other').key });
  const ssl = (...pairs) => [
    'security.protocol=ssl',
    ...pairs.map((pair) => pair.replace('=', `=${folder}/`)),
  ];
  const cases = [
    [[...SASL, 'sasl.pasword=hunter2'], /unknown property "sasl.pasword"/],
    [[...SASL, 'hunter2=='], /-X is not a property/],
    [SASL, /sasl.password/],
    [[...SASL, 'sasl.password=hunter2', 'sasl.mechanism=hunter2'], /one of PLAIN/],
    [['sasl.password=hunter2'], /no effect with security.protocol=plaintext/],
    [[...SASL, 'ssl.key.password=hunter2'], /Set that to ssl or sasl_ssl/],
    [ssl('ssl.ca.location=bare'), /holds no certificate/],
    [ssl('ssl.ca.location=missing'), /Cannot read/],
    [ssl('ssl.key.location=key'), /go together/],
    [ssl('ssl.key.location=key', 'ssl.certificate.location=cert'), /cannot be used/],
    [[], /Line 2 of .* is not a property/, join(folder, 'bare')],
  ];

  for (const [pairs, pattern, file] of cases) {
    const { name, message } = await readProperties(file, pairs).catch((error) => error);

    t.match({ name, message }, { name: 'UsageError', message: pattern });
    t.notMatch(message, /hunter2/);
  }
});

test('a server that cannot prove the password in SCRAM is not believed', async (t) => {
  const credentials = { mechanism: 'SCRAM-SHA-256', username: 'u', password: 'p' };
  const server = (challengeOf) => async (token) => {
    t.ok(token.startsWith('n,,') || challengeOf === sound, 'no proof is given for a bad challenge');

    return token.startsWith('n,,') ? challengeOf(token.split('r=')[1]) : 'v=AAAA';
  };
  const sound = (nonce) => `r=${nonce}x,s=c2FsdA==,i=4096`;

  for (const challengeOf of [sound, () => sound('other'), (nonce) => `r=${nonce}x,s=c2FsdA==,i=1`]) {
    await t.rejects(signIn(credentials, server(challengeOf)), { reason: 'UNAUTHENTICATED' });
  }
});
