// A partition leader's decisions: which batches become entries, with which offsets and times, and when to reply.

import { type Completion, Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import { messageIdPrefix } from '../base/ids.js';
import type { ClusterTime } from '../env/clock.js';
import type { ForwardMark, WriteSettings } from '../gen/towpath/internal/v1/partition_pb.js';
import type { Sequence } from '../record/idempotent-sender.js';
import { partitionCountChanged, type PlacedBatch } from '../record/placed-batch.js';
import { checkRecordSizes, type ScannedBatch } from '../record/scan.js';
import type { Group } from '../replication/group.js';
import type { Holders } from '../replication/write-waiters.js';
import { nextAppendTimeMs } from './append-time.js';
import { covers, FORWARDER_ID, ForwardTable, partitionCountOf } from './forward-table.js';
import { type Load, proposeLoad, proposeNonce } from './load.js';
import { type Maskers, MaskingLine } from './masking-line.js';
import { NonceTable } from './nonce-table.js';
import { ProducerTable, type WrittenBatch } from './producer-table.js';
import type { Receipt } from './receipt.js';
import { commandEntry, type PartitionState } from './state.js';
import type { TopicView } from './topic-view.js';

const NO_FIELDS: readonly string[] = [];

/** What an appender needs of the layers above it. */
export interface AppenderHooks {
  readonly maskers: Maskers;
  readonly onAppend: (batch: ScannedBatch) => void;

  /** Throws while the partition takes only what comes from a backup. */
  readonly checkIsOpen: () => void;
  readonly featureLevel: () => number;
  readonly drawNonce: () => string;
}

/** The state as it will be once all that this leader has proposed is applied. It dies with the term. */
interface Projection {
  readonly term: number;
  readonly producers: ProducerTable;
  readonly forwards: ForwardTable;
  readonly nonces: NonceTable;

  /** For the ids of this leader's records. */
  readonly nonce: string;
  hasRestrictions: boolean;

  /** Of the latest records. */
  lastIndex: number;
  endOffset: number;
  lastAppendTimeMs: number;
  settingsRevision: number;

  /** The topic's when the term began. A log that was cut by an accepted loss has gone back to older settings. */
  readonly leastRevision: number;
}

export class Appender {
  private projection: Projection | undefined;
  private readonly line: MaskingLine;

  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly topic: () => TopicView,
    private readonly hooks: AppenderHooks,
  ) {
    this.line = new MaskingLine(hooks.maskers);
  }

  /** Takes its place in line before it returns, so batches are appended in call order. */
  append(batch: PlacedBatch, sequence: Sequence, leaderOnly: boolean, completion: Completion<Receipt>): void {
    this.line.pass({
      batch,
      fields: () => this.fieldsToMask(batch, sequence),
      propose: (masked) => this.appendMasked(batch, masked, sequence, leaderOnly, completion),
      reject: (error) => completion.reject(error),
    });
  }

  /** Appends the batch, unless its first record is already here. Either way, resolves with the last that is. */
  forward(batch: PlacedBatch, marks: Record<'first' | 'last', ForwardMark>): Promise<ForwardMark> {
    const reached = new Deferred<ForwardMark>();

    this.line.pass({
      batch,
      fields: () => this.fieldsToMask(batch, undefined),
      propose: (masked) => this.forwardMasked(batch, masked, marks, reached),
      reject: (error) => reached.reject(error),
    });

    return reached.promise;
  }

  /** Every way into a partition but a restore is masked, and nothing before that touches a disk. */
  private fieldsToMask(batch: PlacedBatch, sequence: Sequence | undefined): readonly string[] {
    if (!this.state.settings?.sensitiveFields.length) {
      return NO_FIELDS;
    }

    const { projection, settings } = this.prepare();

    // A retry of what is in the log is only answered.
    if (sequence && projection.producers.findOriginal(sequence, batch.recordCount, this.clock.earliestMs())) {
      return NO_FIELDS;
    }

    return settings.sensitiveFields;
  }

  private appendMasked(
    batch: PlacedBatch,
    masked: ScannedBatch,
    sequence: Sequence,
    leaderOnly: boolean,
    completion: Completion<Receipt>,
  ): void {
    const { projection, settings, everyone, nowMs } = this.prepare();
    const holders: Holders = leaderOnly ? 'leader' : everyone;

    // A retry is looked for before any refusal: what was written once must not be reported as refused.
    const { index, baseOffset, appendTimeMs, flush } =
      projection.producers.findOriginal(sequence, batch.recordCount, this.clock.earliestMs()) ??
      this.propose(projection, settings, { batch, masked, sequence, holders, appendTimeMs: nowMs });

    const idPrefix = messageIdPrefix(this.group.id, projection.nonces.at(baseOffset));

    this.group.onHeld(
      index,
      holders,
      { baseOffset, appendTimeMs, holders, isFlushed: flush, idPrefix },
      completion,
    );
  }

  private forwardMasked(
    batch: PlacedBatch,
    masked: ScannedBatch,
    { first, last }: Record<'first' | 'last', ForwardMark>,
    completion: Completion<ForwardMark>,
  ): void {
    const { projection, settings, everyone: holders, nowMs: appendTimeMs } = this.prepare();
    const known = projection.forwards.latestLike(first);
    const isRepeat = covers(known, first);

    if (projection.forwards.isOutdated(first)) {
      throw new TowpathError(
        'BUSY',
        'The node that forwards has not yet heard of a change. It will try again.',
      );
    }

    if (!isRepeat) {
      const sequence = { producerId: FORWARDER_ID, epoch: 0, firstSequence: 0, retryAgeMs: undefined };

      this.propose(projection, settings, { batch, masked, sequence, holders, appendTimeMs, mark: last });
    }

    this.group.onHeld(projection.lastIndex, holders, isRepeat ? known : last, completion);
  }

  /** The last mark under a count of partitions that the topic has outgrown. It fails until no more can follow. */
  async findMark(like: ForwardMark): Promise<ForwardMark | undefined> {
    const { projection, settings, everyone } = this.prepare();

    if (settings.partitionCount <= partitionCountOf(like)) {
      throw new TowpathError(
        'BUSY',
        `${this.group.name} has not yet heard that its topic has more partitions.`,
      );
    }

    await this.group.whenHeld(projection.lastIndex, everyone);

    return projection.forwards.latestLike(like);
  }

  /** Appends what the log lacks of a part of a backup. Resolves with the log's end, once that is committed. */
  async load(load: Load): Promise<number> {
    const { projection } = this.prepare();

    proposeLoad(this.group, this.state, projection, { ...load, featureLevel: this.hooks.featureLevel() });

    const { lastIndex, endOffset } = projection;

    await this.group.whenHeld(lastIndex, 'majority');

    return endOffset;
  }

  /** Deletes the records below a committed offset. Resolves once that is committed. */
  async deleteBefore(offset: number): Promise<void> {
    this.hooks.checkIsOpen();
    await this.group.whenHeld(
      this.group.propose(commandEntry({ case: 'deleteBefore', value: BigInt(offset) })),
      'majority',
    );
  }

  /** On the leader, proposes the topic's settings if the log has only older ones. */
  syncSettings(): void {
    const projection = this.project();
    const { revision, settings, maskedFields, placements } = this.topic();

    if (projection !== undefined && projection.settingsRevision < revision && this.group.takesProposals) {
      const { syncFlush, syncReplication, maxMessageBytes } = settings;
      const value = {
        revision,
        syncFlush,
        syncReplication,
        maxMessageBytes,
        sensitiveFields: [...maskedFields],
        partitionCount: placements.length,
      };

      this.group.propose(commandEntry({ case: 'settings', value }));
      projection.settingsRevision = revision;
    }
  }

  /** On the leader, resolves once this revision of the settings is in force. */
  settle(revision: number, signal: AbortSignal): Promise<void> {
    return this.group.until(() => {
      this.syncSettings();

      if ((this.project()?.settingsRevision ?? 0) < revision) {
        throw this.group.notLeading();
      }

      return (this.state.settings?.revision ?? 0) >= revision;
    }, signal);
  }

  private prepare(): { projection: Projection; settings: WriteSettings; everyone: Holders; nowMs: number } {
    const projection = this.project();
    const { settings } = this.state;

    if (projection === undefined || settings === undefined || settings.revision < projection.leastRevision) {
      this.syncSettings();

      throw this.group.notLeading();
    }

    if (!this.clock.isSet) {
      throw new TowpathError(
        'UNAVAILABLE',
        `${this.group.name} has a leader that is still asking its peers for the time.`,
      );
    }

    return {
      projection,
      settings,
      everyone: settings.syncReplication ? 'all' : 'majority',
      nowMs: nextAppendTimeMs(projection.lastAppendTimeMs, this.clock.latestMs(), this.hooks.featureLevel()),
    };
  }

  private propose(
    projection: Projection,
    settings: WriteSettings,
    write: {
      batch: PlacedBatch;
      masked: ScannedBatch;
      sequence: Sequence;
      holders: Holders;
      appendTimeMs: number;
      mark?: ForwardMark;
    },
  ): Omit<WrittenBatch, 'firstSequence' | 'recordCount'> {
    const { masked: batch, sequence, appendTimeMs, mark } = write;
    const obstacle = this.group.obstacleTo(write.holders);

    const { partitionCount } = write.batch;

    // The count is the committed one, so every later leader refuses the batch too, whatever its metadata says.
    if (partitionCount && partitionCount < settings.partitionCount) {
      throw partitionCountChanged(this.topic().name, partitionCount, settings.partitionCount);
    }

    this.hooks.checkIsOpen();
    checkRecordSizes(write.batch, settings.maxMessageBytes);

    // A mask can be longer than the value that it hides.
    checkRecordSizes(batch, settings.maxMessageBytes);

    if (obstacle !== undefined) {
      throw obstacle;
    }

    const flush = settings.syncFlush;

    // A nonce in the log shows that the level has risen, even if this node has not heard yet.
    if (projection.nonces.at(Infinity) !== '' || this.hooks.featureLevel() >= FeatureLevel.two) {
      proposeNonce(this.group, projection, projection.nonce, flush);
    }

    if (batch.hasRestrictions && !projection.hasRestrictions) {
      this.group.propose(commandEntry({ case: 'hasRestrictions', value: true }, flush));
      projection.hasRestrictions = true;
    }

    if (mark !== undefined) {
      this.group.propose(commandEntry({ case: 'forwarding', value: mark }, flush));
    }

    const records = {
      baseOffset: projection.endOffset,
      recordCount: batch.recordCount,
      appendTimeMs,
      producerId: sequence.producerId,
      producerEpoch: sequence.epoch,
      firstSequence: sequence.firstSequence,
    };
    const { bytes: payload, encoding } = batch;
    const index = this.group.propose({ kind: 'records', flush, payload, encoding, records });

    if (mark === undefined) {
      projection.producers.record({ index, flush, records });
    } else {
      projection.forwards.record(mark);
    }

    this.hooks.onAppend(batch);
    projection.lastIndex = index;
    projection.endOffset += batch.recordCount;
    projection.lastAppendTimeMs = appendTimeMs;

    return { index, flush, baseOffset: records.baseOffset, appendTimeMs };
  }

  /** Nothing unless this replica may decide. When it first may, the applied state is all that the log holds. */
  private project(): Projection | undefined {
    const term = this.group.decidingTerm;

    if (term === undefined) {
      this.projection = undefined;
    } else if (term !== this.projection?.term) {
      this.projection = {
        term,
        producers: ProducerTable.fromSnapshot(this.state.producers.snapshot()),
        forwards: new ForwardTable(this.state.forwards.all),
        nonces: new NonceTable(this.state.nonces.all),
        nonce: this.hooks.drawNonce(),
        hasRestrictions: this.state.hasRestrictions,
        lastIndex: this.group.appliedIndex,
        endOffset: this.group.endOffset,
        lastAppendTimeMs: this.state.lastAppendTimeMs,
        settingsRevision: this.state.settings?.revision ?? 0,
        leastRevision: this.topic().revision,
      };
    }

    return this.projection;
  }
}
