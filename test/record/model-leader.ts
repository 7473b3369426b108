// A small model of how a partition's leader deduplicates one producer's batches.

import { TowpathError } from '../../src/base/error.js';
import { MAX_BATCHES_IN_FLIGHT } from '../../src/record/idempotent-sender.js';

export class ModelLeader {
  /** The ids of the batches that were written. A receipt is a position here. */
  written = [];
  records = [];

  epoch = 0;
  nextSequence = 0;
  remembered = [];
  duplicateCount = 0;

  /** A batch marked `isRefused` stands for one that is too large. One with `records` is refused for the negative. */
  append(batch, { epoch, firstSequence }) {
    const refusedRecords = (batch.records ?? []).flatMap((record, place) => (record < 0 ? [place] : []));

    if (refusedRecords.length > 0) {
      throw new TowpathError('UNINSPECTABLE_VALUE', 'Some are binary.', { refusedRecords });
    }

    const original = this.remembered.find(
      (item) => item.epoch === epoch && item.firstSequence === firstSequence,
    );
    const expectedSequence = epoch > this.epoch ? 0 : this.nextSequence;

    if (original?.recordCount === batch.recordCount) {
      this.duplicateCount += 1;

      return original.position;
    }

    if (epoch < this.epoch || firstSequence < expectedSequence) {
      throw new TowpathError('SEQUENCE_FORGOTTEN', 'Too old to tell.', { outcome: 'unknown' });
    }

    if (firstSequence > expectedSequence) {
      throw new TowpathError('SEQUENCE_GAP', 'An earlier batch is missing.');
    }

    if (batch.isRefused) {
      throw new TowpathError('RECORD_TOO_LARGE', 'Too large.');
    }

    const position = this.written.push(batch.id) - 1;

    this.records.push(...(batch.records ?? []));
    this.epoch = epoch;
    this.nextSequence = firstSequence + batch.recordCount;
    this.remembered = [
      ...this.remembered,
      { epoch, firstSequence, recordCount: batch.recordCount, position },
    ].slice(-MAX_BATCHES_IN_FLIGHT);

    return position;
  }
}
