// `POST /v1/topics/NAME/messages`, whose body is the message: a Publish for curl and incoming webhooks.

import type { IncomingMessage } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { quote, TowpathError } from '../../base/error.js';
import { errorFromWire } from '../../base/error-codec.js';
import type { BrokerApi } from '../../broker/rpc/broker-api.js';
import type { RawPublishRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { PublishedRecord } from '../../gen/towpath/v1/broker_pb.js';
import { BatchWriter, MeasuredRecord } from '../../record/encode.js';
import { MAX_RECORD_BYTES } from '../../record/format.js';
import { fieldLength } from '../../record/wire.js';
import type { BodyLimit, HttpCalls } from './calls.js';
import { idempotencyKeyOf } from './idempotency-key.js';
import { traceHeadersOf } from './trace-headers.js';
import { instantOf, partitionOf, queryOf } from './query.js';

const LIMIT: BodyLimit = { maxBytes: MAX_RECORD_BYTES, reason: 'RECORD_TOO_LARGE' };
const PARAMETERS = ['key', 'tag', 'partition', 'acks', 'deliverAt', 'tombstone'];
const ACKS = new Map([
  ['0', 0],
  ['1', 1],
  ['-1', -1],
  ['all', -1],
]);

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', message);
}

function acksOf(text: string | null): number | undefined {
  if (text !== null && !ACKS.has(text)) {
    throw invalid(`${quote(text)} is not an acks level. Write 0, 1, -1 or all.`);
  }

  return text === null ? undefined : ACKS.get(text);
}

function deliverAtOf(text: string | null): number | undefined {
  if (text === null) {
    return undefined;
  }

  const timeMs = instantOf(text);

  if (timeMs === undefined) {
    throw invalid(
      `deliverAt ${quote(text)} is not a time. Write it with its zone, as in 2027-03-01T09:30:00Z, or as milliseconds since 1970.`,
    );
  }

  return timeMs;
}

/** An empty body is an empty value, so having none must be asked for. */
function valueOf(query: URLSearchParams, body: Buffer): Buffer | undefined {
  const tombstone = query.get('tombstone') ?? 'false';

  if (tombstone === 'false') {
    return body;
  }

  if (tombstone !== 'true' && tombstone !== '') {
    throw invalid(`tombstone cannot be ${quote(tombstone)}. Write true or false.`);
  }

  if (body.length > 0 || !query.has('key')) {
    throw invalid('A tombstone has a key and no value. Give the query parameter "key", and send no body.');
  }

  return undefined;
}

function encodeRecord(record: MeasuredRecord): Buffer {
  const writer = new BatchWriter(fieldLength(record.encodedLength));

  writer.add(record);

  return writer.finish().subarray(writer.byteLength - record.encodedLength);
}

function publishRequestOf(request: IncomingMessage, topic: string, body: Buffer): RawPublishRequest {
  const query = queryOf(request, PARAMETERS);
  const contentType = request.headers['content-type'];
  const context = traceHeadersOf(request);
  const record = new MeasuredRecord({
    key: query.get('key'),
    value: valueOf(query, body),
    headers: contentType ? [['content-type', Buffer.from(contentType, 'latin1')], ...context] : context,
    tags: query.getAll('tag'),
    idempotencyKey: idempotencyKeyOf(request),
    deliverAt: deliverAtOf(query.get('deliverAt')),
  });

  return {
    $typeName: 'towpath.internal.v1.RawPublishRequest',
    topic,
    records: [encodeRecord(record)],
    partition: partitionOf(query.get('partition')),
    acks: acksOf(query.get('acks')),
    requestId: '',
  };
}

/** A message that was scheduled has its time in place of an offset. */
function answerOf(
  { id, offset, duplicate, deliverAtMs }: PublishedRecord,
  partition: number | undefined,
): object {
  return {
    id,
    partition,
    offset: offset === undefined ? undefined : Number(offset),
    duplicate,
    deliverAt: deliverAtMs === undefined ? undefined : new Date(Number(deliverAtMs)),
  };
}

export function addMessageRoute(app: FastifyInstance, api: Promise<BrokerApi>, calls: HttpCalls): void {
  app.post<{ Params: { topic: string } }>('/v1/topics/:topic/messages', async ({ raw, params }, reply) => {
    const { results } = await calls.run(raw, LIMIT, async (call, body) =>
      (await api).publish(call, publishRequestOf(raw, params.topic, body)),
    );
    const { partition, result } = results[0] ?? {};

    if (result?.case === 'error') {
      throw errorFromWire(result.value);
    }

    // With acks=0, nothing is known yet.
    return result?.case === 'published' ? answerOf(result.value, partition) : reply.code(202).send({});
  });
}
