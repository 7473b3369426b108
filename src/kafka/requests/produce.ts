// Produce: one batch for each of several partitions, which is checked and then stored as it came.
//
// The connection's next request begins as soon as these batches have their places in line, so writes overlap and keep
// their order. At acks=0 there is no answer, and a failure closes the connection, which makes the client look again.
// Versions 0 to 2 carry formats from before 2017 and are refused, but librdkafka compresses only if they are listed.
// From version 12, as KIP-890 has it, a transaction's first batch for a partition adds that partition.

import { type Completion, Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import type { Acks } from '../../broker/write/write-path.js';
import { claimOf } from '../../broker/write/wire.js';
import { type KafkaSequence, UNNUMBERED } from '../../partition/producer-table.js';
import type { Receipt } from '../../partition/receipt.js';
import type { Replica } from '../../partition/replica.js';
import { Encoding } from '../../record/encoding.js';
import type { Sequence } from '../../record/idempotent-sender.js';
import { At, Attribute, MAGIC, malformed } from '../../record/kafka/format.js';
import { checkKafkaHeader, isIntact } from '../../record/kafka/scan.js';
import type { ScannedBatch } from '../../record/scan.js';
import { type Context, defineApi, type Parts } from '../api.js';
import * as t from '../codec/types.js';
import { Code, type CodesByReason, Failure } from '../errors.js';
import { findTopics, type FoundTopic, ledReplica, withTopics } from '../topics.js';
import { codesOfWrite } from '../transactions.js';

type Used = Pick<Parts, 'metadata' | 'replicas' | 'writes' | 'tracer' | 'closed'>;

const ADDS_PARTITIONS_SINCE = 12;

const REQUEST = t.struct({
  transactionalId: t.since(3, t.nullableString),
  acks: t.int16,
  timeoutMs: t.int32,
  topics: t.rows({ name: t.string, partitions: t.rows({ index: t.int32, records: t.nullableBytes }) }),
});

const RESPONSE = t.struct({
  topics: t.rows({
    name: t.string,
    partitions: t.rows({
      index: t.int32,
      errorCode: t.int16,
      baseOffset: t.int64OrNone,
      logAppendTimeMs: t.since(2, t.int64OrNone),
      logStartOffset: t.since(5, t.int64OrNone),
      recordErrors: t.since(8, t.rows({ batchIndex: t.int32, batchIndexErrorMessage: t.nullableString })),
      errorMessage: t.since(8, t.nullableString),
    }),
  }),
  throttleTimeMs: t.since(1, t.int32),
});

export const PRODUCE = defineApi({
  name: 'Produce',
  key: 0,
  versions: [0, 12],
  flexibleSince: 9,
  request: REQUEST,
  response: RESPONSE,
  rate: 'publishRate',

  serve(parts, request, context) {
    const found = findTopics(parts.metadata, context, request.topics, 'publish');

    return found instanceof Promise
      ? found.then((topics) => new Production(parts, request, context, topics).run())
      : new Production(parts, request, context, found).run();
  },
});

/** Faults of the client's own, which it cannot mend by trying again, and may not show. */
const LOGGED_CODES: readonly number[] = [
  Code.CORRUPT_MESSAGE,
  Code.INVALID_RECORD,
  Code.MESSAGE_TOO_LARGE,
  Code.POLICY_VIOLATION,
];

/** All that a producer can give wrongly is in its records, such as a directive's header. */
const RECORD_CODES: CodesByReason = { INVALID_ARGUMENT: 'INVALID_RECORD' };

/** One partition's batch, and its part of the answer. */
class Slot implements Completion<Receipt> {
  errorCode: number = Code.NONE;
  errorMessage: string | null = null;
  baseOffset = -1;
  logStartOffset = -1;
  recordCount = 0;
  replica: Replica | undefined;

  /** Replaced once a transaction's batch is on its way, when a refusal may be its coordinator's. */
  codes = RECORD_CODES;

  constructor(
    private readonly production: Production,

    /** The topic's name and the partition. */
    readonly key: string,
    readonly topic: FoundTopic,
    readonly index: number,
    public records: Buffer | null,
  ) {}

  resolve(receipt: Receipt): void {
    // A client counts its records' offsets from this one, which would be wrong if some took none.
    this.baseOffset = receipt.diverted?.length ? -1 : receipt.baseOffset;
    this.logStartOffset = this.replica?.reader.leastOffset ?? -1;
    this.production.noteEnd(this, receipt);
  }

  reject(cause: TowpathError | Failure): void {
    ({ errorCode: this.errorCode, errorMessage: this.errorMessage } = Failure.of(cause, this.codes));
    this.production.noteEnd(this, undefined);
  }
}

class Production {
  private readonly topics: { readonly name: string; readonly partitions: Slot[] }[];
  private readonly answer = new Deferred<t.WrittenOf<typeof RESPONSE> | undefined>();
  private readonly acks: number;
  private readonly transactionalId: string | null;
  private readonly throttleTimeMs: number;
  private unended = 1;

  constructor(
    private readonly parts: Used,
    { acks, transactionalId, topics }: t.ReadOf<typeof REQUEST>,
    private readonly context: Context,
    found: readonly FoundTopic[],
  ) {
    this.acks = acks;
    this.transactionalId = transactionalId;
    this.throttleTimeMs = context.charge(
      topics
        .flatMap(({ partitions }) => partitions)
        .reduce((total, { records }) => total + (records?.length ?? 0), 0),
      acks === 0 ? parts.closed : undefined,
    );
    this.topics = withTopics(topics, found).map(([{ name, partitions }, topic]) => ({
      name,
      partitions: partitions.map(
        ({ index, records }) => new Slot(this, `${name}/${index}`, topic, index, records),
      ),
    }));
  }

  run(): Promise<t.WrittenOf<typeof RESPONSE> | undefined> {
    void this.startAll();

    return this.answer.promise;
  }

  /** For its own slots. */
  noteEnd(
    { key, topic, replica, recordCount, errorCode, errorMessage }: Slot,
    receipt: Receipt | undefined,
  ): void {
    const { client, caller } = this.context;

    if (receipt !== undefined && replica !== undefined) {
      client.refusedBatches.noteWritten(key);

      if (!(topic instanceof Failure) && topic.settings.logging) {
        this.parts.tracer.notePublish(caller, replica.group.id, receipt, recordCount);
      }
    } else if (this.acks === 0) {
      client.end(`A write at acks=0 has failed with error ${errorCode}. ${errorMessage ?? ''}`.trim());
    } else if (LOGGED_CODES.includes(errorCode)) {
      client.warn(errorMessage ?? '');
    }

    this.countEnd();
  }

  private countEnd(): void {
    if (--this.unended === 0) {
      this.answer.resolve(
        this.acks === 0 ? undefined : { topics: this.topics, throttleTimeMs: this.throttleTimeMs },
      );
    }
  }

  /** It waits only for a batch that is compressed or looked into, or while the node has no room. */
  private async startAll(): Promise<void> {
    const { writes, closed } = this.parts;

    for (const slot of this.topics.flatMap(({ partitions }) => partitions)) {
      this.unended += 1;

      try {
        if (writes.mustWait) {
          await writes.whenReady(closed);
        }

        const starting = this.start(slot);

        if (starting !== undefined) {
          await starting;
        }
      } catch (error) {
        this.context.caller.noteFailure(error);
        slot.reject(TowpathError.from(error));
      }
    }

    this.context.readOn();
    this.countEnd();
  }

  private start(slot: Slot): Promise<void> | void {
    const { records, topic, index } = slot;

    slot.records = null;

    if (records === null || (topic instanceof Failure && topic.errorCode === Code.INVALID_TOPIC_EXCEPTION)) {
      return slot.reject(topic instanceof Failure ? topic : malformed('it is null'));
    }

    const refusal = this.whyNotRead(records);

    if (refusal !== undefined) {
      return slot.reject(refusal);
    }

    // This comes first, so that the connection remembers a batch whose partition the node has not heard of yet.
    const sequence = this.sequenceOf(slot, records);
    const replica = ledReplica(this.parts, topic, index);

    if (replica instanceof Failure) {
      return slot.reject(replica);
    }

    checkKafkaHeader(records);

    const { unpacker } = this.parts.replicas;
    const { permit } = this.context.caller;
    const scanned = unpacker.scan({ bytes: records, encoding: Encoding.kafka });
    const { name } = replica.topic();
    const append = (batch: ScannedBatch): void => {
      if (sequence.transaction !== undefined) {
        checkIsUndirected(batch);
        slot.codes = codesOfWrite(sequence.transaction.addsPartition);
      }

      slot.replica = replica;
      slot.recordCount = batch.recordCount;
      this.parts.writes.appendHere(replica, batch, sequence, this.acks as Acks, slot);
    };

    const { publish, publishTags } = permit.rightsOn(name);

    // The grant may have gone while an earlier batch waited.
    if (publish && publishTags.length === 0) {
      return scanned instanceof Promise ? scanned.then(append) : append(scanned);
    }

    return Promise.resolve(scanned).then(async (batch) => {
      permit.checkBatch(name, await unpacker.unpack(batch));
      append(batch);
    });
  }

  private whyNotRead(records: Buffer): Failure | undefined {
    if (this.acks !== -1 && this.acks !== 0 && this.acks !== 1) {
      return new Failure('INVALID_REQUIRED_ACKS');
    }

    if (this.context.version < 3 || (records[At.magic] ?? MAGIC) < MAGIC) {
      return new Failure(
        'UNSUPPORTED_FOR_MESSAGE_FORMAT',
        'Only the record batches of Kafka 0.11 and later are taken.',
      );
    }

    if (!isIntact(records)) {
      return new Failure(
        'CORRUPT_MESSAGE',
        'The records are not one batch whose length and CRC are as it says.',
      );
    }

    return this.acks !== -1 && isTransactional(records)
      ? new Failure('INVALID_REQUIRED_ACKS', 'A transaction takes acks=all.')
      : undefined;
  }

  private sequenceOf({ key }: Slot, batch: Buffer): Sequence | KafkaSequence {
    const producerId = batch.readBigInt64BE(At.producerId);
    const epoch = batch.readInt16BE(At.producerEpoch);
    const firstSequence = batch.readInt32BE(At.baseSequence);
    const transaction = isTransactional(batch) ? this.transactionOf(epoch) : undefined;

    if (producerId < 0n && transaction === undefined) {
      return UNNUMBERED;
    }

    if (producerId <= 0n || epoch < 0 || firstSequence < 0) {
      throw malformed('its producer id is none that was given out, or its epoch or its sequence is negative');
    }

    const sequence = {
      producerId,
      epoch,
      firstSequence,
      retryAgeMs: undefined,
      transaction,
      mayResume: false,
    };

    sequence.mayResume = this.context.client.refusedBatches.noteStarted(key, sequence);

    return sequence;
  }

  private transactionOf(epoch: number): Sequence['transaction'] {
    const { context, transactionalId } = this;

    if (transactionalId === null) {
      throw malformed('it is transactional, and its request has no transactional id');
    }

    return claimOf(context.caller, { transactionalId, epoch }, context.version >= ADDS_PARTITIONS_SINCE);
  }
}

function isTransactional(batch: Buffer): boolean {
  return (batch.readInt16BE(At.attributes) & Attribute.transactional) !== 0;
}

function checkIsUndirected({ hasDirectives }: ScannedBatch): void {
  if (hasDirectives) {
    throw malformed('a record of a transaction cannot have an idempotency key, or a time to be delivered');
  }
}
