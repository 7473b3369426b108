// Turns a partition leader's decisions into entries, and keeps the state as it will be once they are applied.

import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import type { ProducerId } from '../base/ids.js';
import { importUnfinished, notImporting } from '../base/import-errors.js';
import type { ClusterTime } from '../env/clock.js';
import type { RowChange } from '../env/scratch.js';
import {
  AnnexSchema,
  type ForwardMark,
  type WriteSettings,
} from '../gen/towpath/internal/v1/partition_pb.js';
import type { Opening } from '../gen/towpath/internal/v1/transaction_pb.js';
import type { Sequence } from '../record/idempotent-sender.js';
import type { ScannedBatch } from '../record/scan.js';
import type { Group } from '../replication/group.js';
import type { Holders } from '../replication/write-waiters.js';
import { MAX_PAYLOAD_BYTES, type RecordsHeader } from '../storage/entry.js';
import { nextAppendTimeMs } from './append-time.js';
import { ForwardTable } from './forward-table.js';
import { proposeNonce } from './load.js';
import { NonceTable } from './nonce-table.js';
import { ProducerTable, UNNUMBERED, type WrittenBatch } from './producer-table.js';
import { commandEntry, type PartitionState } from './state.js';
import { ProposedRows, scheduledChangeOf } from './table/proposed-rows.js';
import { encodeRows } from './table/rows.js';
import type { Table } from './table/table.js';
import type { TopicView } from './topic-view.js';

const NO_BYTES = new Uint8Array();
const NO_ROWS: readonly RowChange[] = [];

/** What a proposer needs of the layers above it. */
export interface ProposerHooks {
  readonly topic: () => TopicView;
  readonly onAppend: (batch: ScannedBatch) => void;

  /** Throws while the topic's application is past its quota. */
  readonly checkHasStorage: () => void;

  /** Throws while the partition takes only what comes from a backup. */
  readonly checkIsOpen: () => void;
  readonly featureLevel: () => number;
  readonly drawNonce: () => string;
}

/** The state as it will be once all that this leader has proposed is applied. It dies with the term. */
export interface Projection {
  readonly term: number;
  readonly producers: ProducerTable;
  readonly forwards: ForwardTable;
  readonly nonces: NonceTable;
  readonly rows: ProposedRows;
  readonly openTransactions: Map<ProducerId, Opening>;

  /** For producers of which this leader has ended a transaction: the serial number of the last marker that came. */
  readonly endedSerials: Map<ProducerId, bigint>;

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

/** What a decision rests on. */
export interface Basis {
  readonly projection: Projection;
  readonly settings: WriteSettings;
  readonly everyone: Holders;
  readonly nowMs: number;
}

/** One entry of records. Each part may be absent. */
export interface Proposal {
  readonly batch?: ScannedBatch | undefined;

  /** Default: the node's own. */
  readonly sequence?: Pick<Sequence, 'producerId' | 'epoch' | 'firstSequence'>;

  /** Default: those of the batch. */
  readonly offsetCount?: number;

  /** Default: as the settings say. */
  readonly flush?: true;
  readonly mark?: ForwardMark | undefined;
  readonly transaction?: RecordsHeader['transaction'];
  readonly rows?: readonly RowChange[];
  readonly annex?:
    Omit<MessageInitShape<typeof AnnexSchema>, '$typeName' | 'rows' | 'scheduledChange'> | undefined;
}

export class Proposer {
  private projection: Projection | undefined;

  constructor(
    private readonly clock: ClusterTime,
    private readonly group: Group,
    private readonly state: PartitionState,
    private readonly table: Table,
    private readonly hooks: ProposerHooks,
  ) {}

  /** Nothing unless this replica may decide. When it first may, the applied state is all that the log holds. */
  project(): Projection | undefined {
    const { group, state } = this;
    const term = group.decidingTerm;

    if (term === undefined) {
      this.projection = undefined;
    } else if (term !== this.projection?.term) {
      this.projection = {
        term,
        producers: ProducerTable.fromSnapshot(state.producers.snapshot()),
        forwards: new ForwardTable(state.forwards.all),
        nonces: new NonceTable(state.nonces.all),
        rows: new ProposedRows(this.table, state.table, state.table.scheduledCount),
        openTransactions: new Map([...state.transactions.open].map(([id, { opening }]) => [id, opening])),
        endedSerials: new Map(),
        nonce: this.hooks.drawNonce(),
        hasRestrictions: state.hasRestrictions,
        lastIndex: group.appliedIndex,
        endOffset: group.endOffset,
        lastAppendTimeMs: state.lastAppendTimeMs,
        settingsRevision: state.settings?.revision ?? 0,
        leastRevision: this.hooks.topic().revision,
      };
    }

    return this.projection;
  }

  /** On the leader, proposes the topic's settings if the log has only older ones. */
  syncSettings(): void {
    const projection = this.project();
    const { revision, settings, maskedFields, placements, importingSinceMs } = this.hooks.topic();

    if (projection !== undefined && projection.settingsRevision < revision && this.group.takesProposals) {
      const { syncFlush, syncReplication, maxMessageBytes } = settings;
      const value = {
        revision,
        syncFlush,
        syncReplication,
        maxMessageBytes,
        sensitiveFields: [...maskedFields],
        partitionCount: placements.length,
        isImporting: importingSinceMs !== undefined,
      };

      this.group.propose(commandEntry({ case: 'settings', value }));
      projection.settingsRevision = revision;
    }
  }

  /** Throws unless this replica may decide now. */
  prepare(): Basis {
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

  /** After a wait. Throws if the term or the settings are no longer those that the decision began with. */
  prepareAgain(earlier: Basis): Basis {
    const basis = this.prepare();

    if (basis.projection !== earlier.projection || basis.settings !== earlier.settings) {
      throw new TowpathError(
        'BUSY',
        `${this.group.name} has just changed its leader or its settings. Try again.`,
      );
    }

    return basis;
  }

  /** Throws unless new entries can come to be held so. A partition takes either an import's, or everyone else's. */
  checkCanWrite(holders: Holders, isImport = false): void {
    const obstacle = this.group.obstacleTo(holders);

    this.hooks.checkIsOpen();

    if (isImport !== (this.state.settings?.isImporting ?? false)) {
      throw (isImport ? notImporting : importUnfinished)(this.hooks.topic().name);
    }

    if (obstacle !== undefined) {
      throw obstacle;
    }
  }

  /** Resolves once all that was proposed is committed, and no other leader can have committed anything before the call. */
  async confirm({ projection }: Pick<Basis, 'projection'>): Promise<void> {
    await Promise.all([this.group.whenHeld(projection.lastIndex, 'majority'), this.group.catchUp()]);

    if (this.project() !== projection) {
      throw this.group.notLeading();
    }
  }

  /** Makes the nonce of the next records known, and returns it. */
  nextNonce({ projection, settings }: Basis): string {
    // A nonce in the log shows that the level has risen, even if this node has not heard yet.
    if (projection.nonces.at(Infinity) !== '' || this.hooks.featureLevel() >= FeatureLevel.two) {
      proposeNonce(this.group, projection, projection.nonce, settings.syncFlush);
    }

    return projection.nonces.at(projection.endOffset);
  }

  propose(basis: Basis, proposal: Proposal): WrittenBatch {
    const { projection, settings, nowMs: appendTimeMs } = basis;
    const { batch, sequence = UNNUMBERED, mark, transaction, rows = NO_ROWS } = proposal;
    const flush = proposal.flush ?? settings.syncFlush;
    const encodedRows = rows.length === 0 ? NO_BYTES : encodeRows(rows);
    const annex = this.encodeAnnex(proposal, encodedRows);

    if (batch !== undefined) {
      this.nextNonce(basis);
    }

    if (batch?.hasRestrictions && !projection.hasRestrictions) {
      this.group.propose(commandEntry({ case: 'hasRestrictions', value: true }, flush));
      projection.hasRestrictions = true;
    }

    if (mark !== undefined) {
      this.group.propose(commandEntry({ case: 'forwarding', value: mark }, flush));
    }

    const records = {
      baseOffset: projection.endOffset,
      recordCount: proposal.offsetCount ?? batch?.recordCount ?? 0,
      appendTimeMs,
      producerId: sequence.producerId,
      producerEpoch: sequence.epoch,
      firstSequence: sequence.firstSequence,
      transaction,
    };
    const payload = batch?.bytes ?? NO_BYTES;
    const index = this.group.propose({
      kind: 'records',
      flush,
      payload,
      encoding: batch?.encoding,
      records,
      annex,
    });

    if (mark !== undefined) {
      projection.forwards.record(mark);
    }

    if (rows.length > 0) {
      projection.rows.record(index, rows, encodedRows);
    }

    if (batch !== undefined) {
      this.hooks.onAppend(batch);
    }

    projection.lastIndex = index;
    projection.endOffset += records.recordCount;
    projection.lastAppendTimeMs = appendTimeMs;

    return projection.producers.record({ index, flush, records }, proposal.annex?.sequenceCount);
  }

  private encodeAnnex(
    { batch, annex, rows = NO_ROWS }: Proposal,
    encodedRows: Uint8Array,
  ): Uint8Array | undefined {
    if (annex === undefined && rows.length === 0) {
      return undefined;
    }

    const changes = { rows: encodedRows, scheduledChange: scheduledChangeOf(rows) };
    const bytes = toBinary(AnnexSchema, create(AnnexSchema, { ...annex, ...changes }));

    if (bytes.length + (batch?.bytes.length ?? 0) >= MAX_PAYLOAD_BYTES - 4) {
      throw new TowpathError(
        'BATCH_TOO_LARGE',
        'The batch is too large with its keys and times. Send fewer records at a time.',
      );
    }

    return bytes;
  }
}
