// Carries out a batch's directives on its partition's leader. A record whose idempotency key is known is left out, and one
// that is due later goes into the table. What is left, and the table's new rows, are one entry.

import { latin1Of } from '../../base/bytes.js';
import { quote, TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { messageIdPrefix, partitionOf } from '../../base/ids.js';
import { whyNotDeliveryTime } from '../../base/instant.js';
import { DAY_MS } from '../../base/units.js';
import type { ClusterTime } from '../../env/clock.js';
import type { RowChange } from '../../env/scratch.js';
import type { DivertedRecord } from '../../gen/towpath/v1/broker_pb.js';
import { type DirectedRecord, takeDirectives } from '../../record/directives.js';
import { encodeDiverted } from '../../record/diverted-codec.js';
import { MAX_IDEMPOTENCY_KEY_BYTES } from '../../record/format.js';
import { checkBatchSize, joinRecords, scanBatch, type ScannedBatch } from '../../record/scan.js';
import { splitBatch } from '../../record/select.js';
import { compressionOfBatch } from '../../record/unpack.js';
import type { Group } from '../../replication/group.js';
import type { Basis, Proposal, Proposer, ProposerHooks } from '../proposer.js';
import type { Unpacker } from '../unpacker.js';
import type { WriteLine } from '../write-line.js';
import type { Claim, KeyClaims } from './key-claims.js';
import { encodeKeyRow, rowOfKey, rowOfScheduled, scheduledIdOf } from './rows.js';

/** With their results, the answer to a batch stays under 4 MiB. */
const MAX_RECORDS = 40_000;
const MAX_REFUSED_RECORDS = 1000;
const MAX_AHEAD_MS = 366 * DAY_MS;
export const MAX_SCHEDULED_MESSAGES = 100_000_000;

export interface DiverterParts {
  readonly group: Group;
  readonly line: WriteLine;
  readonly proposer: Proposer;
  readonly claims: KeyClaims;
  readonly unpacker: Unpacker;
}

interface Item extends Omit<DirectedRecord, 'idempotencyKey'> {
  /** The row of its idempotency key, if it has one. */
  readonly keyRow: Buffer | undefined;
}

/** A batch's directives, from its arrival until it is in the log or has failed. */
export interface Directives {
  readonly batch: ScannedBatch;
  readonly read: Promise<{ readonly items: readonly Item[]; readonly claim: Claim }>;
  end(): void;
}

/** A record is a repeat of one that has its result, or of an earlier one at this place in the batch. */
type Fate = 'append' | 'schedule' | { readonly repeats: DivertedRecord | number };

export class Diverter {
  constructor(
    private readonly clock: ClusterTime,
    private readonly parts: DiverterParts,
    private readonly hooks: Pick<ProposerHooks, 'topic' | 'featureLevel'>,
  ) {}

  /** The keys are claimed at once, so that the claims of the batches in line overlap. */
  begin(batch: ScannedBatch): Directives {
    const read = this.read(batch);

    // It may fail before its turn.
    read.catch(() => {});

    return { batch, read, end: () => void read.then(({ claim }) => claim.release()).catch(() => {}) };
  }

  /** In the line. The function that it resolves with must be called, and its entry proposed, in one step. */
  async decide(
    earlier: Basis,
    { batch, read }: Directives,
    masked: ScannedBatch,
  ): Promise<(basis: Basis) => Proposal & { diverted: DivertedRecord[] }> {
    const { items, claim } = await read;

    await earlier.projection.rows.whenRoom();

    const fates = this.fatesOf(items, await claim.findTaken(earlier));

    // Masking leaves the directives out.
    const records = masked === batch ? items.map(({ record }) => record) : splitBatch(masked.bytes);
    const appended = records.filter((_, place) => fates[place] === 'append');
    const scheduledCount = fates.filter((fate) => fate === 'schedule').length;

    if (
      scheduledCount > 0 &&
      earlier.projection.rows.scheduledCount + scheduledCount > MAX_SCHEDULED_MESSAGES
    ) {
      throw new TowpathError(
        'LIMIT_REACHED',
        `${this.parts.group.name} has the most scheduled messages that it can, ${MAX_SCHEDULED_MESSAGES}. Cancel some.`,
      );
    }

    const kept = appended.length === 0 ? undefined : await this.batchOf(appended, masked);

    return (basis) => {
      claim.checkIsFresh();

      return { batch: kept, ...this.resultsOf(basis, items, records, fates) };
    };
  }

  private async read(batch: ScannedBatch): Promise<{ items: Item[]; claim: Claim }> {
    const basis = this.parts.proposer.prepare();

    // As in `Proposer.nextNonce`.
    if (this.hooks.featureLevel() < FeatureLevel.two && basis.projection.nonces.at(Infinity) === '') {
      throw new TowpathError(
        'UPGRADE_PENDING',
        'An idempotency key or a time to be delivered needs feature level 2. See "towpath cluster health" for the nodes to upgrade.',
      );
    }

    if (batch.recordCount > MAX_RECORDS) {
      throw new TowpathError(
        'BATCH_TOO_LARGE',
        `A batch with idempotency keys or scheduled messages can have ${MAX_RECORDS} records. Send fewer at a time.`,
      );
    }

    const directed = splitBatch(await this.parts.unpacker.unpack(batch)).map(takeDirectives);

    this.check(directed);

    const items = directed.map(({ record, deliverAtMs, idempotencyKey }) => ({
      record,
      deliverAtMs,
      keyRow: idempotencyKey.length === 0 ? undefined : rowOfKey(idempotencyKey),
    }));

    return {
      items,
      claim: this.parts.claims.claim(
        basis,
        items.flatMap(({ keyRow }) => keyRow ?? []),
      ),
    };
  }

  private check(records: readonly DirectedRecord[]): void {
    const latestMs = this.clock.latestMs() + MAX_AHEAD_MS;
    const faults = records.map(({ idempotencyKey, deliverAtMs }) => {
      if (idempotencyKey.length > MAX_IDEMPOTENCY_KEY_BYTES) {
        return `An idempotency key can have ${MAX_IDEMPOTENCY_KEY_BYTES} bytes, not ${idempotencyKey.length}. Give a hash of it.`;
      }

      const fault = deliverAtMs === 0 ? undefined : whyNotDeliveryTime(deliverAtMs);

      if (fault !== undefined) {
        return `A message's time to be delivered ${fault}.`;
      }

      return deliverAtMs > latestMs
        ? `A message for topic ${quote(this.hooks.topic().name)} can be scheduled at most a year ahead. Give an earlier time, in milliseconds.`
        : undefined;
    });
    const refusedRecords = faults
      .flatMap((fault, place) => (fault ? place : []))
      .slice(0, MAX_REFUSED_RECORDS);

    if (refusedRecords.length > 0) {
      throw new TowpathError('INVALID_ARGUMENT', faults.find(Boolean) ?? '', { refusedRecords });
    }
  }

  private fatesOf(items: readonly Item[], taken: ReadonlyMap<string, DivertedRecord>): Fate[] {
    const nowMs = this.clock.presumedMs();
    const firsts = new Map<string, DivertedRecord | number>(taken);

    return items.map(({ keyRow, deliverAtMs }, place) => {
      const text = keyRow && latin1Of(keyRow);
      const repeats = text === undefined ? undefined : firsts.get(text);

      if (repeats !== undefined) {
        return { repeats };
      }

      if (text !== undefined) {
        firsts.set(text, place);
      }

      return deliverAtMs > nowMs ? 'schedule' : 'append';
    });
  }

  private async batchOf(records: readonly Uint8Array[], like: ScannedBatch): Promise<ScannedBatch> {
    const bytes = joinRecords(records);

    checkBatchSize(bytes.length);

    return { ...scanBatch(bytes), ...(await this.parts.unpacker.pack(bytes, compressionOfBatch(like))) };
  }

  private resultsOf(
    basis: Basis,
    items: readonly Item[],
    records: readonly Uint8Array[],
    fates: readonly Fate[],
  ): Pick<Proposal, 'rows' | 'annex'> & { diverted: DivertedRecord[] } {
    const { group, proposer } = this.parts;
    const { projection, nowMs } = basis;
    const partition = partitionOf(group.id);
    const idPrefix = messageIdPrefix(group.id, proposer.nextNonce(basis));
    const expireTimeMs = BigInt(nowMs + this.hooks.topic().settings.dedupeWindowMs);
    const appendTimeMs = BigInt(nowMs);
    const results: DivertedRecord[] = [];
    const diverted: DivertedRecord[] = [];
    const rows: RowChange[] = [];
    let offset = projection.endOffset;

    for (const [place, { keyRow, deliverAtMs }] of items.entries()) {
      const fate = fates[place] as Fate;

      if (typeof fate === 'object') {
        const first =
          typeof fate.repeats === 'number' ? (results[fate.repeats] as DivertedRecord) : fate.repeats;

        diverted.push({ ...first, place, duplicate: true });
        continue;
      }

      const row =
        fate === 'schedule'
          ? rowOfScheduled(deliverAtMs, group.end.lastIndex, place, projection.nonce)
          : undefined;
      const result: DivertedRecord = {
        $typeName: 'towpath.v1.DivertedRecord',
        place,
        duplicate: false,
        partition,
        appendTimeMs,
        id: row ? scheduledIdOf(partition, row) : idPrefix + offset,
        offset: row ? undefined : BigInt(offset++),
        deliverAtMs: row ? BigInt(deliverAtMs) : undefined,
      };

      results[place] = result;

      if (row !== undefined) {
        diverted.push(result);
        rows.push({ key: row, value: records[place] });
      }

      if (keyRow !== undefined) {
        rows.push({ key: keyRow, value: encodeKeyRow({ expireTimeMs, partition, first: result }) });
      }
    }

    const annex = { sequenceCount: items.length, diverted: encodeDiverted(diverted) };

    return { rows, diverted, annex: diverted.length === 0 ? undefined : annex };
  }
}
