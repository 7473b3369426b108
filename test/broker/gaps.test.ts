// What reads, fetches, listings, traces and groups' lag make of offsets that have no record, and of open transactions.

import { create } from '@bufbuild/protobuf';
import { GroupLagSurvey } from '../../src/broker/monitor/group-lag.js';
import { RemoteSource } from '../../src/broker/read/sources.js';
import { ReadProgress } from '../../src/client/reader/read-progress.js';
import { methods } from '../../src/protocol/methods.js';
import { countRecords } from '../../src/record/select.js';
import { numbers, story } from '../subscription/stories.js';
import { abort, begin, call, commit, COMPACTED, keyed } from './gap-stories.js';

const { signal } = new AbortController();
const PLAN = {
  topic: 'orders',
  scope: 'topic',
  tags: [],
  from: 'start',
  partition: 0,
  stopAtEnd: true,
} as const;
const offsetsOf = (batches) =>
  batches.flatMap(({ baseOffset, batch }) => numbers(countRecords(batch), Number(baseOffset)).map(Number));

async function responsesTo(s, request, onResponse = (_response): unknown => undefined) {
  const responses = [];
  const send = async (response) => {
    responses.push(response);
    await onResponse(response);
  };

  await s.cluster
    .machine(1)
    .process.node.api.read({ signal }, create(methods.read.request.schema, request), { send });

  return responses;
}

const fetch = (s, offset, request = {}) =>
  call(s, 'fetch', { topic: 'orders', from: { at: { case: 'offset', value: BigInt(offset) } }, ...request });

story('no read gives a gap as a batch, and each says how far it has come', {}, async (t, s) => {
  await s.send([{ value: 'first', tags: ['t'] }]);
  await abort(
    s,
    numbers(20).map((value) => value.padEnd(2000)),
  );
  await commit(s, ['kept']);
  await abort(s, ['last']);

  for (const [tags, offsets] of [
    [[], [0, 22]],
    [['t'], [0]],
  ]) {
    const responses = await responsesTo(s, { topic: 'orders', stopAtEnd: true, tags });
    const batches = responses.flatMap((response) => response.batches);

    t.same([offsetsOf(batches), batches.length], [offsets, offsets.length]);
    t.match(responses.at(-1).passed, [{ nextOffset: 26n }]);
  }

  const small = await fetch(s, 1, { maxBytes: 1 });

  t.same(
    [offsetsOf(small.batches), small.batches.length],
    [[22], 1],
    'one fetch gets through the aborted records',
  );
  t.match(await fetch(s, 23), { batches: { length: 0 }, nextOffset: 26n, endOffset: 26n });

  const listed = await call(s, 'listMessages', { topic: 'orders', pageSize: 1 });
  const older = await call(s, 'listMessages', { topic: 'orders', pageToken: listed.nextPageToken });

  t.same(
    [...listed.messages, ...older.messages].map(({ offset }) => offset),
    [22n, 0n],
  );
  t.equal(older.nextPageToken, '');

  const waiting = fetch(s, 23, { maxWaitMs: 10_000 });

  await s.cluster.sleep(1000);
  await s.send(['next']);
  t.same(offsetsOf((await waiting).batches), [26], 'a gap does not end a wait');
});

story(
  'a read that stops at the end goes further if compaction has overtaken that end',
  COMPACTED,
  async (t, s) => {
    const progress = new ReadProgress(PLAN);
    const stops = [];

    await s.send(keyed('a1', 'b1'));

    const responses = await responsesTo(s, { topic: 'orders', stopAtEnd: true }, async (response) => {
      progress.noteResponse(response);
      stops.push(progress.nextRequest().cursors[0].endOffset);

      if (stops.length === 1) {
        await s.send(keyed('c1', 'a2'));
        await s.admin.compactTopic('orders');
        await s.send(keyed('d1'));
      }
    });

    t.same(offsetsOf(responses.flatMap(({ batches }) => batches)), [1, 2, 3]);
    t.same([...new Set(stops)], [2n, 4n], 'the SDK would resume with the later end');
  },
);

story(
  "another node's replica tells of its archive, its open transaction and its schedule",
  COMPACTED,
  async (t, s) => {
    await s.send([
      ...keyed('a1', 'a2'),
      { key: 's', value: 'later', deliverAt: new Date(s.cluster.clock.wallMs() + 1e9) },
    ]);
    await s.admin.compactTopic('orders');
    await begin(s, ['b1']);
    await s.send(keyed('c1'));

    const { calls, replicas } = s.cluster.machine(1).process.node.parts;
    const { group, transactions } = replicas.all().find(({ topic }) => topic().name === 'orders');
    const source = new RemoteSource(2, calls);
    const found = await source.seek(group.id, { at: 'end' }, signal);
    const pull = {
      offset: 0,
      endOffset: Infinity,
      skipExpired: false,
      maxBytes: 9999,
      maxRecords: 9,
      maxWaitMs: 0,
    };
    const leftOut = { [String([...transactions.open.keys()][0])]: 2n };
    const stable = await source.pull(group.id, found.run, pull, signal);
    const beyond = await source.pull(group.id, found.run, { ...pull, offset: 2, leftOut }, signal);

    t.match(found, { offset: 2, highWatermark: 4, scheduledCount: 1, openTransaction: { firstOffset: 2n } });
    t.match(stable, { nextOffset: 2, compactedOffset: 2 });
    t.same(offsetsOf(beyond.batches), [3]);
    t.same(await source.countBacklog(group.id, { start: 0, end: 2 }, signal), { count: 1, firstOffset: 1 });
  },
);

story('a trace says why a message is not read', {}, async (t, s) => {
  const trace = (id) => s.admin.traceMessage('orders', { id });
  const { id: old } = await s.client.producer().send('orders', { key: 'a', value: 'old' });
  const { id: latest } = await s.client.producer().send('orders', { key: 'a', value: 'new' });
  const transaction = await begin(s, ['a aborted']);

  t.match(await trace(transaction.ids[0]), { absence: 'uncommitted' });
  await transaction.abort();
  t.match(await trace(transaction.ids[0]), { absence: 'aborted' });
  t.equal(
    (await trace(transaction.ids[0].replace(/^\w{12}/, '0'.repeat(12)))).absence,
    null,
    'an id that never was',
  );

  const deliverAt = new Date(s.cluster.clock.wallMs() + 1e9);
  const scheduled = await s.client.producer().send('orders', { key: 's', value: 'later', deliverAt });

  await t.rejects(trace(scheduled.id), { message: /scheduled message.*by its key/ });
  await s.admin.alterTopic({ name: 'orders', ...COMPACTED });
  await s.admin.compactTopic('orders');
  t.equal((await trace(old)).absence, 'compacted');
  t.equal((await trace(latest)).absence, null);
  t.same(
    (await s.admin.traceMessage('orders', { key: 'a' })).messages.map(({ id }) => id),
    [latest],
  );
});

story("a group's lag counts records, and is as old as the first of them", COMPACTED, async (t, s) => {
  const lagAt = async (to) => (await s.admin.seekGroup('job', { topic: 'orders', to })).lag;

  await s.send(keyed('a1', 'b1', 'a2', 'a3', 'c1'));
  await s.admin.compactTopic('orders');
  await commit(s, ['d1', 'e1']);
  await abort(s, ['f1']);

  for (const [offset, lag] of [
    [0, 5],
    [2, 4],
    [4, 3],
    [6, 1],
    [7, 0],
  ]) {
    t.equal(await lagAt(offset), lag, `from offset ${offset}`);
  }

  await s.cluster.sleep(20_000);
  await s.send(keyed('g1'));
  await begin(s, ['h1']);

  const surveys = s.cluster.ids.map((id, place) => {
    const { groups, reads } = s.cluster.machine(id).process.node.core;

    return new GroupLagSurvey(s.cluster.clock, s.cluster.states[place], groups, reads).take(signal);
  });
  const [lag] = (await Promise.all(surveys)).flat();

  t.equal(lag.messages, 1);
  t.ok(lag.ageMs < 10_000, 'the markers before it are older');
});
