// Turns a part of a backup into entries, on a partition's leader. What the log already has is passed over, so a part
// can be sent again after a failover. Records are checked as a client's are, but neither masked nor held to the
// topic's size limit: they have passed both, under the settings of their day.

import { asBuffer } from '../base/bytes.js';
import { TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import { isNonce } from '../base/message-id.js';
import { MAX_TIMESTAMP_MS } from '../base/units.js';
import type { RowChange } from '../env/scratch.js';
import type { ConsumerGroupChange, ProgressChange } from '../gen/towpath/internal/v1/partition_pb.js';
import type { BackupBatch } from '../gen/towpath/v1/backup_pb.js';
import { Encoding, isEncoding } from '../record/encoding.js';
import { checkKafkaHeader, isIntact } from '../record/kafka/scan.js';
import type { ScannedBatch } from '../record/scan.js';
import type { Group } from '../replication/group.js';
import { MAX_GAP_OFFSETS } from '../storage/entry.js';
import { nextAppendTimeMs } from './append-time.js';
import { FORWARDER_ID, UNNUMBERED_EPOCH } from './forward-table.js';
import type { NonceTable } from './nonce-table.js';
import { hasRecords } from './page.js';
import { commandEntry, type PartitionState } from './state.js';
import type { Unpacker } from './unpacker.js';

/** A gap has nothing to scan. */
type LoadedBatch = BackupBatch & {
  readonly scanned: Pick<ScannedBatch, 'bytes' | 'recordCount' | 'hasRestrictions'>;
};

export interface Load {
  readonly batches: readonly LoadedBatch[];
  readonly subscriptions: readonly ProgressChange[];
  readonly consumerGroups: readonly ConsumerGroupChange[];
  readonly rows: readonly RowChange[];

  /** Where the backup's records of this partition end. It throws once the restore has finished. */
  readonly declaredEnd: () => number;
}

/** The log's end, with all that this leader has proposed. */
interface ProposedEnd {
  readonly nonces: NonceTable;
  hasRestrictions: boolean;
  lastIndex: number;
  endOffset: number;
  lastAppendTimeMs: number;
}

export async function scanLoaded(
  unpacker: Unpacker,
  batches: readonly BackupBatch[],
): Promise<LoadedBatch[]> {
  const loaded: LoadedBatch[] = [];

  for (const given of batches) {
    const { encoding, baseOffset, recordCount } = given;
    const bytes = asBuffer(given.batch);

    if (!isEncoding(encoding) || (encoding === Encoding.kafka && !isIntact(bytes))) {
      throw new TowpathError(
        'MALFORMED_BATCH',
        `The batch at offset ${baseOffset} is not of encoding ${encoding}. Send the batches as they were exported.`,
      );
    }

    if (encoding === Encoding.kafka) {
      checkKafkaHeader(bytes);
    }

    const isGap =
      bytes.length === 0 && encoding === Encoding.plain && recordCount > 0 && recordCount <= MAX_GAP_OFFSETS;

    loaded.push({
      ...given,
      scanned: isGap
        ? { bytes, recordCount, hasRestrictions: false }
        : await unpacker.scan({ bytes, encoding }),
    });
  }

  return loaded;
}

/** If it throws, the tip still tells how far it came. */
export function proposeLoad(
  group: Group,
  state: PartitionState,
  tip: ProposedEnd,
  load: Load & { readonly featureLevel: number },
): void {
  const obstacle = group.obstacleTo('majority');

  if (obstacle !== undefined) {
    throw obstacle;
  }

  const { featureLevel } = load;
  let hasGaps = state.hasGaps;

  for (const batch of load.batches) {
    hasGaps ||= !hasRecords(batch);

    if (Number(batch.baseOffset) + batch.recordCount > tip.endOffset) {
      proposeBatch(group, tip, batch, { featureLevel, hasGaps });
    }
  }

  for (const progress of load.subscriptions) {
    if (!state.subscriptions.has(progress.subscriptionId)) {
      tip.lastIndex = group.propose(commandEntry({ case: 'progress', value: { ...progress, resets: true } }));
    }
  }

  for (const value of load.consumerGroups) {
    tip.lastIndex = group.propose(commandEntry({ case: 'consumerGroup', value }));
  }
}

/** Sees to it that the next records get this nonce. */
export function proposeNonce(group: Group, tip: ProposedEnd, nonce: string, flush: boolean): void {
  if (tip.nonces.at(tip.endOffset) !== nonce) {
    const run = { fromOffset: BigInt(tip.endOffset), nonce };

    group.propose(commandEntry({ case: 'nonce', value: run }, flush));
    tip.nonces.record(run);
  }
}

function proposeBatch(
  group: Group,
  tip: ProposedEnd,
  given: LoadedBatch,
  { featureLevel, hasGaps }: { featureLevel: number; hasGaps: boolean },
): void {
  const { bytes, recordCount, hasRestrictions } = given.scanned;
  const { encoding } = given;
  const baseOffset = Number(given.baseOffset);
  const appendTimeMs = Number(given.appendTimeMs);
  const misfit = (fault: string): TowpathError =>
    new TowpathError(
      'INVALID_ARGUMENT',
      `${group.name} cannot take the batch at offset ${baseOffset}: ${fault}. Send the batches as they were exported.`,
    );

  if (baseOffset !== tip.endOffset) {
    throw misfit(`its next offset is ${tip.endOffset}`);
  }

  if (recordCount !== given.recordCount) {
    throw misfit(`the count of its records is ${recordCount}, not ${given.recordCount}`);
  }

  // A gap may hide the record at which the time went back.
  if (
    appendTimeMs !== nextAppendTimeMs(hasGaps ? 0 : tip.lastAppendTimeMs, appendTimeMs, featureLevel) ||
    appendTimeMs > MAX_TIMESTAMP_MS
  ) {
    throw misfit('its append time is out of order or out of range');
  }

  if (given.idNonce !== '' && (!isNonce(given.idNonce) || featureLevel < FeatureLevel.two)) {
    throw misfit('the nonce of its ids is malformed, or needs a higher feature level');
  }

  if ((encoding !== Encoding.plain || bytes.length === 0) && featureLevel < FeatureLevel.two) {
    throw misfit('its encoding needs a higher feature level');
  }

  proposeNonce(group, tip, given.idNonce, true);

  if (hasRestrictions && !tip.hasRestrictions) {
    group.propose(commandEntry({ case: 'hasRestrictions', value: true }));
    tip.hasRestrictions = true;
  }

  const producer = { producerId: FORWARDER_ID, producerEpoch: UNNUMBERED_EPOCH, firstSequence: 0 };
  const records = { ...producer, baseOffset, recordCount, appendTimeMs };

  // The copy keeps the tail cache from holding the whole request.
  tip.lastIndex = group.propose({
    kind: 'records',
    flush: true,
    payload: Buffer.from(bytes),
    encoding,
    records,
  });
  tip.endOffset += recordCount;
  tip.lastAppendTimeMs = appendTimeMs;
}
