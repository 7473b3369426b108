// A partition leader's decisions about its writers' batches: which become entries, and when to reply.

import { fromBinary } from '@bufbuild/protobuf';
import { type Completion, Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { messageIdPrefix } from '../base/ids.js';
import { isCompacted } from '../base/retention.js';
import type { ClusterTime } from '../env/clock.js';
import { AnnexSchema, type ForwardMark } from '../gen/towpath/internal/v1/partition_pb.js';
import { AppendedBatchSchema, type DivertedRecord } from '../gen/towpath/v1/broker_pb.js';
import type { Sequence } from '../record/idempotent-sender.js';
import { checkKeys } from '../record/keyless.js';
import { partitionCountChanged, type PlacedBatch } from '../record/placed-batch.js';
import { checkRecordSizes, type ScannedBatch } from '../record/scan.js';
import type { Group } from '../replication/group.js';
import type { Holders } from '../replication/write-waiters.js';
import { covers, FORWARDER_ID, partitionCountOf } from './forward-table.js';
import { type Load, proposeLoad } from './load.js';
import { forgotten, type WrittenBatch } from './producer-table.js';
import type { Basis, Proposal, Proposer, ProposerHooks } from './proposer.js';
import type { Receipt } from './receipt.js';
import { commandEntry, type PartitionState } from './state.js';
import type { Directives, Diverter } from './table/diverter.js';
import { loadRows } from './table-import.js';
import type { Participant } from './transactions/participant.js';
import type { Unpacker } from './unpacker.js';
import type { WriteLine } from './write-line.js';

const NO_FIELDS: readonly string[] = [];

export interface AppenderParts {
  readonly group: Group;
  readonly state: PartitionState;
  readonly line: WriteLine;
  readonly proposer: Proposer;
  readonly diverter: Diverter;
  readonly participant: Participant;
  readonly unpacker: Unpacker;
}

/** One batch, as it came and as it is to be stored. */
interface Append {
  readonly batch: PlacedBatch;
  readonly masked: ScannedBatch;
  readonly sequence: Sequence;
  readonly holders: Holders;
  readonly completion: Completion<Receipt>;
}

export class Appender {
  private readonly group: Group;
  private readonly proposer: Proposer;

  constructor(
    private readonly clock: ClusterTime,
    private readonly parts: AppenderParts,
    private readonly hooks: Pick<ProposerHooks, 'topic' | 'checkIsOpen' | 'checkHasStorage' | 'featureLevel'>,
  ) {
    this.group = parts.group;
    this.proposer = parts.proposer;
  }

  /** Takes its place in line before it returns, so a producer's batches are appended in call order. */
  append(batch: PlacedBatch, sequence: Sequence, leaderOnly: boolean, completion: Completion<Receipt>): void {
    const { diverter, participant } = this.parts;
    const directives = batch.hasDirectives && !sequence.transaction ? diverter.begin(batch) : undefined;
    const line = sequence.transaction ? participant.lineOf(sequence.producerId) : this.parts.line;

    line.pass({
      batch,
      fields: () => this.fieldsToMask(batch, sequence),
      propose: (masked) => this.appendMasked(batch, masked, sequence, leaderOnly, completion, directives),
      reject: (error) => {
        directives?.end();
        completion.reject(error);
      },
    });
  }

  /** Appends the batch, unless its first record is already here. Either way, resolves with the last that is. */
  forward(batch: PlacedBatch, marks: Record<'first' | 'last', ForwardMark>): Promise<ForwardMark> {
    const reached = new Deferred<ForwardMark>();

    this.parts.line.pass({
      batch,
      fields: () => this.fieldsToMask(batch, undefined),
      propose: (masked) => this.forwardMasked(batch, masked, marks, reached),
      reject: (error) => reached.reject(error),
    });

    return reached.promise;
  }

  /** The last mark under a count of partitions that the topic has outgrown. It fails until no more can follow. */
  async findMark(like: ForwardMark): Promise<ForwardMark | undefined> {
    const { projection, settings, everyone } = this.proposer.prepare();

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
    const { projection } = this.proposer.prepare();

    proposeLoad(this.group, this.parts.state, projection, {
      ...load,
      featureLevel: this.hooks.featureLevel(),
    });

    if (load.rows.length > 0) {
      await loadRows(this.parts, load);
    }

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

  /** On the leader, resolves once this revision of the settings is in force. */
  settle(revision: number, signal: AbortSignal): Promise<void> {
    return this.group.until(() => {
      this.proposer.syncSettings();

      if ((this.proposer.project()?.settingsRevision ?? 0) < revision) {
        throw this.group.notLeading();
      }

      return (this.parts.state.settings?.revision ?? 0) >= revision;
    }, signal);
  }

  /** Every way into a partition but a restore is masked, and nothing before that touches a disk. */
  private fieldsToMask(batch: PlacedBatch, sequence: Sequence | undefined): readonly string[] {
    if (!this.parts.state.settings?.sensitiveFields.length) {
      return NO_FIELDS;
    }

    const { projection, settings } = this.proposer.prepare();

    // A retry of what is in the log is only answered.
    if (sequence && projection.producers.findOriginal(sequence, batch.recordCount, this.clock.earliestMs())) {
      return NO_FIELDS;
    }

    return settings.sensitiveFields;
  }

  /** Returns a promise only if the batch needs something looked up. */
  private appendMasked(
    batch: PlacedBatch,
    masked: ScannedBatch,
    sequence: Sequence,
    leaderOnly: boolean,
    completion: Completion<Receipt>,
    directives: Directives | undefined,
  ): Promise<void> | void {
    const basis = this.proposer.prepare();
    const append: Append = {
      batch,
      masked,
      sequence,
      holders: leaderOnly ? 'leader' : basis.everyone,
      completion,
    };

    // A retry is looked for before any refusal: what was written once must not be reported as refused.
    const original = basis.projection.producers.findOriginal(
      sequence,
      batch.recordCount,
      this.clock.earliestMs(),
    );

    if (original !== undefined) {
      directives?.end();

      return original.hasDiverted
        ? void this.answerAgain(basis, append, original)
        : this.answer(basis, append, original);
    }

    this.check(basis, append);

    if (batch.hasKeyless && isCompacted(this.hooks.topic().settings)) {
      return this.refuseKeyless(batch);
    }

    if (directives !== undefined) {
      return this.appendDirected(basis, append, directives);
    }

    return sequence.transaction === undefined
      ? this.answer(basis, append, this.proposer.propose(basis, { batch: masked, sequence }))
      : this.appendInTransaction(basis, append);
  }

  /** The refusal names the records, so it takes a look inside. */
  private async refuseKeyless(batch: PlacedBatch): Promise<never> {
    checkKeys(this.hooks.topic().name, await this.parts.unpacker.unpack(batch));

    throw new Error('A batch was scanned as having a record without a key, and has none.');
  }

  private async appendDirected(earlier: Basis, append: Append, directives: Directives): Promise<void> {
    const finish = await this.parts.diverter.decide(earlier, directives, append.masked);
    const basis = this.proposer.prepareAgain(earlier);
    const { diverted, ...proposal } = finish(basis);

    this.answer(
      basis,
      append,
      this.proposer.propose(basis, { ...proposal, sequence: append.sequence }),
      diverted,
    );
    directives.end();
  }

  private appendInTransaction(earlier: Basis, append: Append): Promise<void> | void {
    const { batch, masked, sequence, holders } = append;
    const proposal: Proposal = { batch: masked, sequence };

    if (batch.hasDirectives || holders === 'leader') {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        'A transaction takes acks -1, and no record with an idempotency key or a time to be delivered.',
      );
    }

    return this.parts.participant.propose(earlier, sequence, proposal, (basis, written) =>
      this.answer(basis, append, written),
    );
  }

  private answer(
    { projection }: Basis,
    { holders, completion }: Append,
    { index, baseOffset, appendTimeMs, flush }: WrittenBatch,
    diverted?: readonly DivertedRecord[],
  ): void {
    const idPrefix = messageIdPrefix(this.group.id, projection.nonces.at(baseOffset));

    this.group.onHeld(
      index,
      holders,
      { baseOffset, appendTimeMs, holders, isFlushed: flush, idPrefix, diverted },
      completion,
    );
  }

  /** What became of each record is too much to keep for every producer, so it is read from the batch's entry. */
  private async answerAgain(basis: Basis, append: Append, original: WrittenBatch): Promise<void> {
    const { index } = original;

    try {
      await this.group.whenHeld(index, append.holders);

      const [entry] = await this.group.log.reader.read({ index }, index, 1).catch((error: unknown) => {
        this.group.fail(error);
        throw this.group.notLeading();
      });

      if (entry?.annex === undefined) {
        throw forgotten('the log no longer has it');
      }

      const { diverted } = fromBinary(AppendedBatchSchema, fromBinary(AnnexSchema, entry.annex).diverted);

      this.answer(this.proposer.prepareAgain(basis), append, original, diverted);
    } catch (error) {
      append.completion.reject(TowpathError.from(error).withOutcome('unknown'));
    }
  }

  private forwardMasked(
    batch: PlacedBatch,
    masked: ScannedBatch,
    { first, last }: Record<'first' | 'last', ForwardMark>,
    completion: Completion<ForwardMark>,
  ): void {
    const basis = this.proposer.prepare();
    const { projection, everyone: holders } = basis;
    const known = projection.forwards.latestLike(first);
    const isRepeat = covers(known, first);
    const topic = this.hooks.topic();

    if (projection.forwards.isOutdated(first)) {
      throw new TowpathError(
        'BUSY',
        'The node that forwards has not yet heard of a change. It will try again.',
      );
    }

    if (!isRepeat) {
      const sequence = { producerId: FORWARDER_ID, epoch: 0, firstSequence: 0 };

      this.check(basis, { batch, masked, holders });

      if (batch.hasKeyless && isCompacted(topic.settings)) {
        checkKeys(topic.name, batch.bytes);
      }

      this.proposer.propose(basis, { batch: masked, sequence, mark: last });
    }

    this.group.onHeld(projection.lastIndex, holders, isRepeat ? known : last, completion);
  }

  /** Throws what any batch can be refused for. */
  check(
    { settings }: Basis,
    { batch, masked, holders }: Pick<Append, 'batch' | 'masked' | 'holders'>,
    isImport = false,
  ): void {
    const { partitionCount } = batch;

    // The count is the committed one, so every later leader refuses the batch too, whatever its metadata says.
    if (partitionCount && partitionCount < settings.partitionCount) {
      throw partitionCountChanged(this.hooks.topic().name, partitionCount, settings.partitionCount);
    }

    checkRecordSizes(batch, settings.maxMessageBytes);

    // A mask can be longer than the value that it hides.
    checkRecordSizes(masked, settings.maxMessageBytes);
    this.proposer.checkCanWrite(holders, isImport);
    this.hooks.checkHasStorage();
  }
}
