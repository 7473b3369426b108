// A partition's memory of its producers' latest batches, by which a retry is told from a new batch.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import type { ProducerId } from '../base/ids.js';
import { SECOND_MS } from '../base/units.js';
import {
  type ProducerTableSnapshot,
  ProducerTableSnapshotSchema,
} from '../gen/towpath/internal/v1/partition_pb.js';
import { MAX_BATCHES_IN_FLIGHT, type Sequence } from '../record/idempotent-sender.js';
import type { RecordsHeader } from '../storage/entry.js';
import { FORWARDER_ID, UNNUMBERED_EPOCH } from './forward-table.js';

/** Past this, the producer that wrote longest ago is forgotten. */
export const MAX_PRODUCERS = 2048;

/** Allows for a retry's time on the network, and for leaders' clocks that differ. */
const CLOCK_SLACK_MS = 5 * SECOND_MS;

/** Kafka's sequences go on from 0 when they reach this. */
const KAFKA_SEQUENCE_LIMIT = 2 ** 31;

/** A Kafka producer's numbering of a batch. */
export interface KafkaSequence extends Sequence {
  /** Whether the batch follows none that was refused, so that a producer who is not known may go on from it. */
  readonly mayResume: boolean;
}

/** For a batch whose producer does not number it, and so cannot retry it safely. */
export const UNNUMBERED: Sequence = {
  producerId: FORWARDER_ID,
  epoch: UNNUMBERED_EPOCH,
  firstSequence: 0,
  retryAgeMs: undefined,
};

export interface WrittenBatch {
  readonly firstSequence: number;

  /** As it was sent. */
  readonly recordCount: number;
  readonly hasDiverted: boolean;
  readonly index: number;
  readonly baseOffset: number;
  readonly appendTimeMs: number;
  readonly flush: boolean;
}

interface ProducerState {
  readonly epoch: number;

  /** Oldest first, and never empty. */
  readonly batches: WrittenBatch[];
}

export function forgotten(cause: string): TowpathError {
  return new TowpathError(
    'SEQUENCE_FORGOTTEN',
    `It is not known whether this batch was written before: ${cause}. ` +
      'Read the partition to find out, or send it again in a new epoch and accept a duplicate.',
    { outcome: 'unknown' },
  );
}

export class ProducerTable {
  /** The one that wrote longest ago first. */
  private readonly producers = new Map<ProducerId, ProducerState>();

  /** No batch appended after this time has been forgotten with its producer. */
  private forgottenThroughMs = 0;

  static fromSnapshot(snapshot: ProducerTableSnapshot | undefined): ProducerTable {
    const table = new ProducerTable();

    table.forgottenThroughMs = Number(snapshot?.forgottenThroughMs ?? 0);

    for (const { id, epoch, batches } of snapshot?.producers ?? []) {
      table.producers.set(id, {
        epoch,
        batches: batches.map(
          ({ firstSequence, recordCount, index, baseOffset, appendTimeMs, flush, hasDiverted }) => ({
            firstSequence: Number(firstSequence),
            recordCount,
            hasDiverted,
            index: Number(index),
            baseOffset: Number(baseOffset),
            appendTimeMs: Number(appendTimeMs),
            flush,
          }),
        ),
      });
    }

    return table;
  }

  snapshot(): ProducerTableSnapshot {
    return create(ProducerTableSnapshotSchema, {
      forgottenThroughMs: BigInt(this.forgottenThroughMs),
      producers: [...this.producers].map(([id, { epoch, batches }]) => ({
        id,
        epoch,
        batches: batches.map((batch) => ({
          ...batch,
          firstSequence: BigInt(batch.firstSequence),
          index: BigInt(batch.index),
          baseOffset: BigInt(batch.baseOffset),
          appendTimeMs: BigInt(batch.appendTimeMs),
        })),
      })),
    });
  }

  /** Returns the original if this is a retry, and nothing if the batch is the next one. Otherwise it throws. */
  findOriginal(
    sequence: Sequence | KafkaSequence,
    recordCount: number,
    nowMs: number,
  ): WrittenBatch | undefined {
    const { producerId, epoch, firstSequence, retryAgeMs } = sequence;
    const producer = this.producers.get(producerId);
    const isKafka = 'mayResume' in sequence;

    if (producer === undefined && isKafka && sequence.mayResume) {
      return undefined;
    }

    if (producer === undefined && retryAgeMs !== undefined && this.mayHaveForgotten(nowMs - retryAgeMs)) {
      throw forgotten(`more than ${MAX_PRODUCERS} other producers have written since`);
    }

    if (producer !== undefined && epoch < producer.epoch) {
      const cause = `its producer has moved on to epoch ${producer.epoch}`;

      throw isKafka
        ? new TowpathError('PRODUCER_FENCED', `The batch is refused: ${cause}.`)
        : forgotten(cause);
    }

    const batches = producer?.epoch === epoch ? producer.batches : [];
    const last = batches.at(-1);
    const next = last === undefined ? 0 : last.firstSequence + last.recordCount;
    const expected = isKafka ? next % KAFKA_SEQUENCE_LIMIT : next;

    if (firstSequence === expected) {
      return undefined;
    }

    const original = batches.find((batch) => batch.firstSequence === firstSequence);

    if (original === undefined && firstSequence > expected) {
      throw new TowpathError(
        'SEQUENCE_GAP',
        `The batch has sequence ${firstSequence} where ${expected} is next. ` +
          'Send the earlier batches first, or raise the epoch and start from 0.',
      );
    }

    if (original?.recordCount !== recordCount) {
      throw forgotten(`it is none of its producer's last ${MAX_BATCHES_IN_FLIGHT} batches`);
    }

    return original;
  }

  /** `sequenceCount` is 0 unless the entry has diverted records. */
  record(entry: { index: number; flush: boolean; records: RecordsHeader }, sequenceCount = 0): WrittenBatch {
    const { index, flush, records } = entry;
    const {
      producerId,
      producerEpoch,
      firstSequence,
      baseOffset,
      appendTimeMs,
      transaction = 'data',
    } = records;
    const recordCount = sequenceCount || records.recordCount;
    const batch = {
      firstSequence,
      recordCount,
      hasDiverted: sequenceCount > 0,
      index,
      baseOffset,
      appendTimeMs,
      flush,
    };

    if (producerId !== FORWARDER_ID && transaction === 'data' && recordCount > 0) {
      this.remember(producerId, producerEpoch, batch);
    }

    return batch;
  }

  private remember(producerId: ProducerId, epoch: number, batch: WrittenBatch): void {
    const known = this.producers.get(producerId);
    const producer = known?.epoch === epoch ? known : { epoch, batches: [] };

    producer.batches.push(batch);

    if (producer.batches.length > MAX_BATCHES_IN_FLIGHT) {
      producer.batches.shift();
    }

    this.producers.delete(producerId);
    this.producers.set(producerId, producer);

    if (this.producers.size > MAX_PRODUCERS) {
      const [oldestId, oldest] = this.producers.entries().next().value as [ProducerId, ProducerState];

      this.producers.delete(oldestId);
      this.forgottenThroughMs = oldest.batches.at(-1)?.appendTimeMs ?? batch.appendTimeMs;
    }
  }

  private mayHaveForgotten(firstSentMs: number): boolean {
    return this.forgottenThroughMs > 0 && firstSentMs - CLOCK_SLACK_MS <= this.forgottenThroughMs;
  }
}
