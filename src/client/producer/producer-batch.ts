// One batch of one partition, from its first record until each record has its result. The records come from callers
// who know nothing of each other, so when the broker refuses some, the batch goes on without them.

import type { Completion } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import type { AppendedBatch, CompressedBatch } from '../../gen/towpath/v1/broker_pb.js';
import { BatchWriter, type MeasuredRecord } from '../../record/encode.js';
import { joinRecords } from '../../record/scan.js';
import { splitBatch } from '../../record/select.js';
import { Recipients, type RecordListener, type Serial } from './recipients.js';
import type { Compress } from './route.js';
import { type Receipt, receiptOf, resultAt, SendResult } from './send-result.js';

export type BatchResult = Receipt | TowpathError;

export interface BatchOwner {
  readonly partition: number;
  onBatchEnded(batch: ProducerBatch, result: BatchResult): void;
}

const NO_BYTES = new Uint8Array(0);

export class ProducerBatch implements Completion<AppendedBatch> {
  readonly writer: BatchWriter;

  /** Empty until the batch is sealed. */
  bytes: Uint8Array = NO_BYTES;

  recipients = new Recipients();
  hasDirectives = false;

  private compressed: CompressedBatch | undefined;

  /** With acks 0, once the first records have their results: what any later one gets at once. */
  private earlyReceipt: Receipt | undefined;

  constructor(
    private readonly owner: BatchOwner,
    expectedBytes: number,

    /** The count of partitions that it states, or 0 for none. */
    readonly partitionCount: number,
  ) {
    this.writer = new BatchWriter(expectedBytes);
  }

  get recordCount(): number {
    return this.recipients.count;
  }

  add(record: MeasuredRecord, serial: Serial, listener: RecordListener | undefined): void {
    this.writer.add(record);
    this.hasDirectives ||= record.encodedFields !== undefined;

    if (this.earlyReceipt === undefined) {
      this.recipients.add(serial, listener);
    } else {
      this.recipients.add(serial, undefined);
      listener?.onResult(serial, new SendResult(this.earlyReceipt, 0));
    }
  }

  seal(): void {
    this.bytes = this.writer.finish();
  }

  /** Nothing if that saves nothing. It is done once for all attempts. */
  compressedBy(compress: Compress): CompressedBatch | undefined {
    this.compressed ??= compress(this.bytes);

    return this.compressed.content.length < this.bytes.length ? this.compressed : undefined;
  }

  /** For acks 0, where the callers do not hear what becomes of the batch. */
  reportEarly(): void {
    if (this.earlyReceipt === undefined) {
      this.earlyReceipt = receiptOf(this.owner.partition, undefined);
      this.report(this.earlyReceipt);
    }
  }

  report(result: BatchResult): void {
    this.recipients.report(
      result instanceof TowpathError ? () => result : (place) => resultAt(result, place),
    );
  }

  /** Fails the records that the refusal names, and keeps the others. Its message is about the first of them. */
  dropRefused({ reason, message, code, outcome, refusedRecords }: TowpathError): void {
    const refused = new Set(refusedRecords);
    const recipients = this.recipients.all();
    const isKept = (_: unknown, place: number): boolean => !refused.has(place);
    const details = { code, outcome, refusedRecords: [0] };
    const ofFirst = new TowpathError(reason, message, details);
    const ofLater = new TowpathError(
      reason,
      `This record was refused like an earlier one, of which the broker said: ${message}`,
      details,
    );

    for (const place of refused) {
      const recipient = recipients[place];

      recipient?.listener?.onResult(recipient.serial, place === refusedRecords[0] ? ofFirst : ofLater);
    }

    this.bytes = joinRecords(splitBatch(this.bytes).filter(isKept));
    this.compressed = undefined;
    this.recipients = new Recipients();
    recipients.filter(isKept).forEach(({ serial, listener }) => this.recipients.add(serial, listener));
  }

  resolve(appended: AppendedBatch): void {
    this.owner.onBatchEnded(this, receiptOf(this.owner.partition, appended));
  }

  reject(error: TowpathError): void {
    this.owner.onBatchEnded(this, error);
  }
}
