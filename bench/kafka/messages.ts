// The requests that the benchmark makes, written and read by the broker's own declarations of them. Each is in a
// version that both Towpath and Kafka 4 serve, and that has no tagged fields.

import type { Api } from '../../src/kafka/api.js';
import { Reader, Writer } from '../../src/kafka/codec/bytes.js';
import { int16, int32, nullableString } from '../../src/kafka/codec/types.js';
import { Code } from '../../src/kafka/errors.js';
import { ADD_PARTITIONS_TO_TXN } from '../../src/kafka/requests/add-partitions-to-txn.js';
import { CREATE_TOPICS } from '../../src/kafka/requests/create-topics.js';
import { END_TXN } from '../../src/kafka/requests/end-txn.js';
import { FETCH } from '../../src/kafka/requests/fetch.js';
import { FIND_COORDINATOR } from '../../src/kafka/requests/find-coordinator.js';
import { INIT_PRODUCER_ID } from '../../src/kafka/requests/init-producer-id.js';
import { METADATA } from '../../src/kafka/requests/metadata.js';
import { PRODUCE } from '../../src/kafka/requests/produce.js';
import { RESPONSE_BODY_POSITION, SIZE_BYTES } from './frame.js';

/** How long a server may take over a request. */
export const TIMEOUT_MS = 60_000;

export interface Result {
  readonly errorCode: number;
  readonly errorMessage?: string | null;
}

/** The answer to a request that names one partition. */
interface OnePartition<Fields = object> {
  readonly topics: readonly [{ readonly partitions: readonly [Result & Fields] }];
}

interface Placement extends Result {
  readonly index: number;
  readonly leaderId: number;
  readonly replicaNodes: readonly number[];
  readonly isrNodes: readonly number[];
}

interface Metadata {
  readonly brokers: readonly { readonly nodeId: number; readonly host: string; readonly port: number }[];
  readonly topics: readonly [Result & { readonly partitions: readonly Placement[] }];
}

export class Message<Response> {
  constructor(
    private readonly api: Api,
    private readonly version: number,
  ) {}

  /** The connection fills in the correlation id. */
  encode(request: object): Buffer {
    const writer = new Writer();

    writer.version = this.version;
    writer.reserve(SIZE_BYTES);
    int16.write(writer, this.api.key);
    int16.write(writer, this.version);
    int32.write(writer, 0);
    nullableString.write(writer, null);
    this.api.request.write(writer, request as never);

    const frame = writer.finish();

    frame.writeInt32BE(frame.length - SIZE_BYTES);

    return frame;
  }

  decode(frame: Buffer): Response {
    const reader = new Reader(frame, Infinity);

    reader.version = this.version;
    reader.take(RESPONSE_BODY_POSITION);

    return this.api.response.read(reader) as Response;
  }
}

export const produce = new Message<OnePartition>(PRODUCE, 3);
export const fetch = new Message<OnePartition<{ highWatermark: number; records: Buffer | null }>>(FETCH, 11);
export const metadata = new Message<Metadata>(METADATA, 8);
export const createTopics = new Message<{ readonly topics: readonly [Result] }>(CREATE_TOPICS, 4);
export const findCoordinator = new Message<Result & { host: string; port: number }>(FIND_COORDINATOR, 2);
export const initProducerId = new Message<Result & { producerId: number; producerEpoch: number }>(
  INIT_PRODUCER_ID,
  1,
);
export const addPartitionsToTxn = new Message<{
  readonly topics: readonly [{ readonly partitions: readonly Result[] }];
}>(ADD_PARTITIONS_TO_TXN, 2);
export const endTxn = new Message<Result>(END_TXN, 2);

/** At acks=-1. It ends with the partition's index, the length of the records, and the records. */
export function encodeProduce(topic: string, records: Buffer): Buffer {
  return produce.encode({
    acks: -1,
    timeoutMs: TIMEOUT_MS,
    topics: [{ name: topic, partitions: [{ index: 0, records }] }],
  });
}

export function expectSuccess({ errorCode, errorMessage }: Result, request: string): void {
  if (errorCode !== Code.NONE) {
    const [name = 'error'] = Object.entries(Code).find(([, code]) => code === errorCode) ?? [];

    throw new Error(`${request} was answered with ${name} (${errorCode}). ${errorMessage ?? ''}`.trim());
  }
}
