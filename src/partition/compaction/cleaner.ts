// One compaction of one replica. It reads the archive and the oldest segments twice, as any reader would, and writes a new
// archive with each key's latest record. The log is not touched, so a crash at any step leaves only a file to remove.

import { readAhead } from '../../base/scheduling.js';
import { MIB } from '../../base/units.js';
import type { NodeEnv } from '../../env/env.js';
import { hasValue, keyOf, nextRecord } from '../../record/scan.js';
import { splitBatch } from '../../record/select.js';
import { WireReader } from '../../record/wire.js';
import type { Group } from '../../replication/group.js';
import { type Attachment, attachmentName } from '../../storage/attachment.js';
import { randomAttachmentId } from '../attachment-id.js';
import type { Page } from '../page.js';
import type { PartitionReader } from '../reader.js';
import type { Unpacker } from '../unpacker.js';
import { ArchiveBuilder } from './archive.js';
import { Spill } from './spill.js';
import { Survivors } from './survivors.js';

const PAGE_BYTES = MIB / 2;

export interface CleaningPlan {
  /** What lies before this is dropped, as retention would. */
  readonly startOffset: number;

  /** Where a segment begins. No transaction is open before it. */
  readonly endOffset: number;

  /** The tombstones before this offset have had their time. */
  readonly purgedOffset: number;
}

export interface CleanerParts {
  readonly env: Pick<NodeEnv, 'disk' | 'random'>;
  readonly group: Group;
  readonly reader: PartitionReader;
  readonly unpacker: Unpacker;

  /** Awaited between pieces of work. It rejects once the replica has stopped. */
  readonly pause: () => Promise<void>;
  readonly signal: AbortSignal;
}

export async function clean(parts: CleanerParts, plan: CleaningPlan): Promise<Attachment> {
  const { env, group, unpacker, pause } = parts;
  const id = randomAttachmentId(env.random);
  const spill = new Spill(env.disk, `${group.log.path}/${attachmentName({ kind: 'spill', id })}`);
  const survivors = new Survivors(spill, pause);

  try {
    const baseOffset = await noteKeys(parts, plan, survivors, spill);

    await survivors.judge();

    return await group.log.writeAttachment({ kind: 'archive', id, baseOffset }, (writer) =>
      copySurvivors(
        parts,
        { ...plan, startOffset: baseOffset },
        survivors,
        new ArchiveBuilder(writer, unpacker, baseOffset),
      ),
    );
  } finally {
    await spill.close();
  }
}

async function* pagesOf(
  { reader, signal }: CleanerParts,
  { startOffset, endOffset }: CleaningPlan,
): AsyncGenerator<Page, void> {
  for (let offset = startOffset; offset < endOffset;) {
    const page = await reader.pull(
      { offset, endOffset, maxBytes: PAGE_BYTES, maxRecords: Infinity, maxWaitMs: 0, skipExpired: true },
      signal,
    );

    offset = page.nextOffset;
    yield page;
  }
}

/** Resolves with the offset from which it has seen every record. More may expire meanwhile, tombstones among them. */
async function noteKeys(
  parts: CleanerParts,
  plan: CleaningPlan,
  survivors: Survivors,
  spill: Spill,
): Promise<number> {
  let { startOffset } = plan;
  let offset = startOffset;

  for await (const { batches, nextOffset } of readAhead(pagesOf(parts, plan))) {
    const firstOffset = batches[0]?.baseOffset ?? nextOffset;

    startOffset = firstOffset > offset ? firstOffset : startOffset;
    offset = nextOffset;

    for (const { batch, baseOffset } of batches) {
      splitBatch(batch).forEach((record, place) => {
        const key = keyOf(record);

        if (key !== undefined) {
          survivors.note(key, baseOffset + place);
        } else {
          // It is from before the topic was compacted.
          survivors.keep(baseOffset + place);
        }
      });
    }

    await spill.write();
    await parts.pause();
  }

  return Math.min(startOffset, plan.endOffset);
}

async function copySurvivors(
  parts: CleanerParts,
  plan: CleaningPlan,
  survivors: Survivors,
  archive: ArchiveBuilder,
): Promise<void> {
  for await (const { batches } of readAhead(pagesOf(parts, plan))) {
    for (const batch of batches) {
      const reader = new WireReader(batch.batch);
      let offset = batch.baseOffset;

      archive.noteTime(batch.appendTimeMs);

      for (let end = nextRecord(reader); end !== undefined; end = nextRecord(reader)) {
        if (survivors.isUnloaded(offset)) {
          await survivors.load(offset);
        }

        if (survivors.has(offset)) {
          const record = batch.batch.subarray(reader.position, end);
          const isTombstone = !hasValue(record) && keyOf(record) !== undefined;

          if (!isTombstone || offset >= plan.purgedOffset) {
            archive.add(batch, record, offset, isTombstone);
          }
        }

        reader.position = end;
        offset += 1;
      }
    }

    await archive.flush();
    await parts.pause();
  }

  // A longer retention for tombstones brings none back.
  const { purgedOffset = 0 } = (await parts.reader.archive.load()) ?? {};

  await archive.finish(plan.endOffset, Math.max(plan.purgedOffset, purgedOffset));
}
