// Appends another cluster's records at their own offsets, on a partition's leader. The log's end is all the state that
// there is: what lies before it is passed over, and a range that begins after it is left for later. So any number of
// importers can send any ranges, and each offset is still written once.

import { create } from '@bufbuild/protobuf';
import { asBuffer } from '../base/bytes.js';
import { quote, TowpathError } from '../base/error.js';
import { retentionOf } from '../base/retention.js';
import { formatSize, HOUR_MS, MIB } from '../base/units.js';
import {
  type AppendImportedResponse,
  AppendImportedResponseSchema,
} from '../gen/towpath/internal/v1/peer_pb.js';
import type { ImportBatchesRequest } from '../gen/towpath/v1/import_pb.js';
import { Encoding } from '../record/encoding.js';
import { At, readInt64 } from '../record/kafka/format.js';
import type { ScannedBatch } from '../record/scan.js';
import type { Group } from '../replication/group.js';
import { MAX_GAP_OFFSETS } from '../storage/entry.js';
import type { Appender } from './appender.js';
import { type ImportedRun, runsOf, type SourceBatch, sourceBatchesOf } from './imported-batch.js';
import type { Basis, Proposer } from './proposer.js';
import { commandEntry, type PartitionState } from './state.js';
import type { TopicView } from './topic-view.js';
import type { Unpacker } from './unpacker.js';
import type { Maskers, WriteLine } from './write-line.js';

/** Masking inflates batches, so a call stops once it has stored this much. */
const MAX_CALL_BYTES = 16 * MIB;

/** The append time of a gap that no record is near. */
const EARLIEST_MS = 1;

export interface ImporterParts {
  readonly line: WriteLine;
  readonly proposer: Proposer;
  readonly appender: Appender;
  readonly logBytes: () => number;
}

export interface ImporterHooks {
  readonly topic: () => TopicView;
  readonly unpacker: Unpacker;
  readonly maskers: Maskers;
}

/** What one call has done so far. */
interface Work {
  readonly range: ImportBatchesRequest;
  readonly earlier: Basis;
  readonly earlierLogBytes: number;
  bytes: number;
  recordCount: number;
}

export class Importer {
  constructor(
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly parts: ImporterParts,
    private readonly hooks: ImporterHooks,
  ) {}

  /** Resolves with the log's end, once that is committed. */
  async append(range: ImportBatchesRequest): Promise<AppendImportedResponse> {
    const { line, proposer, logBytes } = this.parts;
    const batches = sourceBatchesOf(range);

    const { earlier, recordCount } = await line.run(async () => {
      const work = {
        range,
        earlier: proposer.prepare(),
        earlierLogBytes: logBytes(),
        bytes: 0,
        recordCount: 0,
      };

      if (range.endOffset > 0) {
        await this.proposeRange(work, batches);
      }

      return work;
    });
    const { endOffset, lastAppendTimeMs, lastIndex } = earlier.projection;

    await (recordCount > 0 ? this.group.whenHeld(lastIndex, earlier.everyone) : proposer.confirm(earlier));

    return create(AppendImportedResponseSchema, {
      reached: { endOffset: BigInt(endOffset), recordCount, lastRecord: this.state.lastImported },
      isUsed: endOffset > 0 || lastAppendTimeMs > 0,
    });
  }

  private async proposeRange(work: Work, batches: readonly SourceBatch[]): Promise<void> {
    const { range, earlier } = work;
    const { projection } = earlier;
    const { proposer } = this.parts;

    proposer.checkCanWrite(earlier.everyone, true);

    if (range.fromOffset > projection.endOffset) {
      return;
    }

    this.proposeStart(work);

    const due = batches.filter(({ endOffset }) => endOffset > projection.endOffset);
    const scanned = await Promise.all(
      due.map(async ({ bytes }) => this.hooks.unpacker.scan({ bytes, encoding: Encoding.kafka })),
    );
    let count = 0;

    for (; count < due.length && work.bytes < MAX_CALL_BYTES; count += 1) {
      const source = due[count] as SourceBatch;

      await this.proposeBatch(work, source, scanned[count] as ScannedBatch).catch((cause: unknown) => {
        const { reason, message } = TowpathError.from(cause);

        throw reason === 'UNINSPECTABLE_VALUE' || reason === 'RECORD_TOO_LARGE'
          ? new TowpathError(
              reason,
              `${this.group.name} cannot take the batch at offset ${source.baseOffset}. ${message}`,
            )
          : cause;
      });
    }

    const basis = proposer.prepareAgain(earlier);
    const last = due[count - 1];

    if (count === due.length) {
      this.proposeGap(basis, Number(range.endOffset));
    }

    if (last !== undefined) {
      const value = { offset: BigInt(last.endOffset - 1), leaderEpoch: last.leaderEpoch };

      projection.lastIndex = this.group.propose(
        commandEntry({ case: 'lastImported', value }, basis.settings.syncFlush),
      );
    }
  }

  private proposeStart({ range: { startOffset, allowExpired }, earlier }: Work): void {
    const { endOffset, lastAppendTimeMs } = earlier.projection;
    const isEmpty = lastAppendTimeMs <= EARLIEST_MS;

    if (startOffset > endOffset && !isEmpty && !allowExpired) {
      throw new TowpathError(
        'RECORDS_EXPIRED',
        `${this.group.name} needs offsets ${endOffset} to ${startOffset - 1n}, which the source has removed. ` +
          'Go on without them with --allow-expired, or delete the topic here and begin again.',
      );
    }

    this.proposeGap(earlier, Number(startOffset));

    if (startOffset > endOffset && isEmpty) {
      this.group.propose(
        commandEntry({ case: 'deleteBefore', value: startOffset }, earlier.settings.syncFlush),
      );
    }
  }

  private async proposeBatch(work: Work, source: SourceBatch, batch: ScannedBatch): Promise<void> {
    const { proposer, appender } = this.parts;
    const { projection, settings, everyone: holders } = work.earlier;
    const { baseOffset, offsetDeltas } = source;
    const fields = settings.sensitiveFields;
    const timestampMs = readInt64(asBuffer(batch.bytes), At.maxTimestamp);
    const masked = fields.length === 0 ? batch : await this.hooks.maskers.mask(fields, batch);
    const isWhole = offsetDeltas.length === 0 && baseOffset >= projection.endOffset && !batch.hasDirectives;
    const runs = isWhole
      ? [{ baseOffset, batch: masked, timestampMs }]
      : runsOf(source, await this.hooks.unpacker.unpack(masked), projection.endOffset);
    const basis = proposer.prepareAgain(work.earlier);

    appender.check(basis, { batch, masked, holders }, true);
    runs.forEach((run) => this.proposeRun(work, basis, run));
  }

  private proposeRun(work: Work, basis: Basis, { baseOffset, batch, timestampMs }: ImportedRun): void {
    const { projection, nowMs } = basis;

    // Append times never go back, and a record without a timestamp is of today.
    const timeMs =
      timestampMs > 0 ? Math.min(Math.max(timestampMs, projection.lastAppendTimeMs), nowMs) : nowMs;

    work.bytes += batch.bytes.length;
    work.recordCount += batch.recordCount;

    if (!work.range.allowExpired) {
      this.checkIsRetained(timeMs, nowMs, work.earlierLogBytes + work.bytes);
    }

    this.proposeGap(basis, baseOffset, timeMs);
    this.parts.proposer.propose({ ...basis, nowMs: timeMs }, { batch });
  }

  /** By default it is as old as what lies before it, so that it takes no later record's date away. */
  private proposeGap(
    basis: Basis,
    endOffset: number,
    timeMs = basis.projection.lastAppendTimeMs || EARLIEST_MS,
  ): void {
    while (basis.projection.endOffset < endOffset) {
      const offsetCount = Math.min(endOffset - basis.projection.endOffset, MAX_GAP_OFFSETS);

      this.parts.proposer.propose({ ...basis, nowMs: timeMs }, { offsetCount });
    }
  }

  /** The history from before the import must fit the size limit whole. What is written later pushes it out, as ever. */
  private checkIsRetained(timeMs: number, nowMs: number, logBytes: number): void {
    const { name, settings, importingSinceMs = 0 } = this.hooks.topic();
    const { retentionMs, retentionBytes } = retentionOf(settings);
    const refusal = (cause: string, remedy: string): TowpathError =>
      new TowpathError(
        'RECORDS_EXPIRED',
        `Records of ${quote(name)} ${cause}, and would expire on arrival. ` +
          `Run the import again, and keep them ${remedy} or give them up with --allow-expired.`,
      );

    if (nowMs - timeMs >= retentionMs) {
      throw refusal(
        'are past its retention',
        `with a --retention above ${Math.floor((nowMs - timeMs) / HOUR_MS) + 1}h`,
      );
    }

    if (logBytes > retentionBytes && timeMs < importingSinceMs) {
      throw refusal(
        `take more than its size limit of ${formatSize(retentionBytes)}`,
        `after "towpath topic alter ${name} --retention-bytes unlimited",`,
      );
    }
  }
}
