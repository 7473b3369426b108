// Spoiled requests to the Kafka sessions of a simulated node, with access control or without.
//
// Each gets an answer that can be read, or its connection is closed with one cause. Only a write that is acknowledged is
// stored, the node finds no fault in itself, and another client goes on.

import { deepStrictEqual, equal, match, ok } from 'node:assert/strict';
import { TowpathError } from '../../src/base/error.js';
import { MINUTE_MS } from '../../src/base/units.js';
import { Code } from '../../src/kafka/errors.js';
import { At } from '../../src/record/kafka/format.js';
import { decodeResponse } from '../kafka/connection.js';
import { atCoordinator, Consumer, Kafka } from '../kafka/stories.js';
import { numbers, SimCluster } from '../sim/sim-cluster.js';
import { CHANGED, decodeRequest, spoiledRequest, WRITTEN } from './kafka-requests.js';
import { unlessRefused } from './mutate.js';

const INPUTS_PER_CLUSTER = 60;

/** These wait for as long as their client has asked, which may be for days. */
const MAY_WAIT = ['Fetch', 'JoinGroup', 'SyncGroup'];
const WAIT_MS = 500;

/** Why a request that could be read may end its connection. Any other cause is an exception in its handler. */
const SOUND_CAUSES = /SASL|sign-in|at acks=0/;

const UNANSWERED = Symbol('unanswered');

function answersIn(value) {
  return typeof value === 'object' && value !== null && !Buffer.isBuffer(value)
    ? [value, ...Object.values(value).flatMap(answersIn)]
    : [];
}

/** Resolves with the answer's frame, or with nothing if the connection was closed. */
function exchange(cluster, kafka, frame, limitMs) {
  return new Promise((resolve) => {
    const timer = cluster.clock.after(limitMs, () => resolve(UNANSWERED));

    void kafka
      .exchange(frame)
      .catch(() => undefined)
      .then(resolve)
      .finally(() => timer.cancel());
  });
}

function countsIn({ topics }) {
  return topics.flatMap(({ name, partitions }) =>
    partitions.map(({ index, records }) =>
      name === WRITTEN && index === 0 && records?.length >= At.records
        ? records.readInt32BE(At.recordCount)
        : 0,
    ),
  );
}

function sum(counts) {
  return counts.reduce((total, count) => total + count, 0);
}

/** With no answer to go by, any batch after the first may have been taken for its repeat. */
function totalsOf(counts) {
  const written = counts.filter((count) => count > 0);

  return written.length === 0 ? [0] : written.map((_, place) => sum(written.slice(0, place + 1)));
}

/** Resolves with the numbers of records that it may have stored. */
async function sendOne(cluster, kafka, frame, note) {
  const decoded = unlessRefused(TowpathError, () => decodeRequest(frame));
  const { name, request, version } = decoded ?? {};
  const isSilent = name === 'Produce' && request.acks === 0;
  const mayWait = isSilent || MAY_WAIT.includes(name);
  const answer = await exchange(cluster, kafka, frame, mayWait ? WAIT_MS : MINUTE_MS);

  if (answer === UNANSWERED) {
    ok(mayWait, `${name} is answered`);
    note(isSilent ? 'written at acks=0' : 'waiting');

    return isSilent ? totalsOf(countsIn(request)) : [0];
  }

  if (answer === undefined) {
    note('closed');
    ok(kafka.warnings.length > 0, 'a connection is closed with a cause');
    match(
      kafka.warnings.at(-1),
      decoded
        ? SOUND_CAUSES
        : /^(A field|An array|The arrays|A number|A string|There is no request)|served in versions|SASL/,
    );

    // At acks=0, some of several batches may have been written before another failed.
    return [0, ...(isSilent && countsIn(request).length > 1 ? totalsOf(countsIn(request)) : [])];
  }

  // Of the frames that cannot be read, only an ApiVersions of an unknown version is answered.
  const response = decodeResponse(name ?? 'ApiVersions', answer, version ?? 0);
  const failures = answersIn(response).filter(({ errorCode }) => errorCode);

  note(failures.length > 0 ? 'refused' : 'served');
  ok(decoded || response.errorCode === Code.UNSUPPORTED_VERSION, 'what cannot be read is not served');
  equal(answer.readInt32BE(), frame.readInt32BE(4));
  deepStrictEqual(
    failures.filter(({ errorCode }) => errorCode === Code.UNKNOWN_SERVER_ERROR),
    [],
  );

  if (name !== 'Produce') {
    return [0];
  }

  // Two batches with one producer's same numbers get the same offset, and are written once.
  const counts = countsIn(request);
  const written = response.topics
    .flatMap(({ partitions }) => partitions)
    .flatMap(({ errorCode, baseOffset }, place) => (errorCode ? [] : [[baseOffset, counts[place]]]));

  note(written.length > 0 ? 'written' : 'not written');

  return [sum([...new Map(written.filter(([, count]) => count > 0)).values()])];
}

export function fuzzLiveKafka(random, note) {
  const options = {
    nodes: 1,
    seed: random.below(2 ** 32),
    adminPassword: random.oneIn(2) ? 'mind the lock' : undefined,
  };

  return SimCluster.run(options, async (cluster, client) => {
    for (const name of [WRITTEN, CHANGED, 'witness']) {
      await client.admin.createTopic({ name });
    }

    const witness = await atCoordinator(cluster);
    const member = new Consumer(witness);
    const [{ topicId }] = (await witness.call('Metadata', { topics: [{ name: WRITTEN }] })).topics;
    const mover = await atCoordinator(cluster, 'mover');
    const { producerId } = await mover.call('InitProducerId', {
      transactionalId: 'mover',
      transactionTimeoutMs: MINUTE_MS,
    });
    let endOffset = 0;

    await member.settle();

    for (const value of numbers(INPUTS_PER_CLUSTER)) {
      const kafka = new Kafka(cluster, 1);
      const frame = spoiledRequest(random, { topicId, producerId, ...(random.oneIn(3) ? {} : member.claim) });

      if (cluster.adminToken && !random.oneIn(8)) {
        await kafka.signIn(cluster.adminToken);
      }

      const allowed = await sendOne(cluster, kafka, frame, note).catch((cause) => {
        throw new Error(`The request was ${frame.toString('hex', 0, 400)}`, { cause });
      });

      kafka.close();
      equal((await witness.produce([value], { topic: 'witness' })).error, 'NONE');

      const stored =
        (await witness.ask('ListOffsets', { timestamp: -1 }, { topic: WRITTEN })).offset - endOffset;

      ok(allowed.includes(stored), `${stored} records were stored by ${frame.toString('hex', 0, 400)}`);
      endOffset += stored;
    }

    deepStrictEqual(await cluster.valuesOn(1, 'witness'), numbers(INPUTS_PER_CLUSTER));
    equal((await cluster.valuesOn(1, WRITTEN)).length, endOffset);
    deepStrictEqual(
      cluster.machine(1).logger.lines.filter(({ level }) => level === 'error'),
      [],
    );

    // What the requests have stored, in groups and settings too, can be read back.
    await cluster.stop(1);
    await cluster.start(1);
    await cluster.whenHealthy();
    await (await cluster.connect()).admin.listGroups();
  });
}
