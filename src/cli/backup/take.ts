// Takes a backup of a running cluster, in the order by which a restore can repeat a delivery but never skip one:
//
//   1. The catalog, for its subscriptions.
//   2. Every partition's cursors.
//   3. The catalog again, for its topics. A cursor passes a record only once its dead letter or its forwarded copy is
//      committed, and the topic or the partition for that may be newer than step 1.
//   4. The end of every log, and then of all dead letters. So each cursor lies within its log, and each copy is in.
//   5. The records up to those ends.
//
// From step 2 on, each call carries the log's mark from the one before, and fails if the log has lost records.
// If a topic is deleted meanwhile, it goes back to step 3 and keeps what it has of the others.

import { create, toBinary } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { quote, someOf, TowpathError } from '../../base/error.js';
import { randomId } from '../../base/ids.js';
import type { Env } from '../../env/env.js';
import {
  type BackupFile,
  type BackupPartition,
  BackupPartitionSchema,
  type Manifest,
  ManifestSchema,
  RecordPageSchema,
} from '../../gen/towpath/internal/v1/backup_pb.js';
import type {
  ExportBoundsResponse,
  ExportCatalogResponse,
  ExportedTopic,
  LogMark,
} from '../../gen/towpath/v1/backup_pb.js';
import { MAX_IMPORT_BATCHES } from '../../protocol/request-bounds.js';
import type { Folder } from './folder.js';
import { FrameWriter } from './frames.js';
import { type Call, inParallel, type Meter, PARTITIONS_AT_ONCE } from './job.js';
import { extentOf, writeManifest } from './manifest.js';

const MAX_ROUNDS = 10;
const QUESTIONS_AT_ONCE = 16;

export interface TakeParts extends Pick<Env, 'clock' | 'random'> {
  readonly call: Call;
  readonly folder: Folder;
  readonly meter: Meter;
  readonly warn: (text: string) => void;
}

interface Slot {
  /** Its files are named after this. */
  readonly key: string;
  readonly topic: ExportedTopic;
  readonly place: { readonly topicId: number; readonly partition: number };
}

interface Cursors {
  readonly file: BackupFile | undefined;
  readonly subscriptionIds: readonly number[];
  readonly groupCount: number;
  readonly mark: LogMark | undefined;
}

function slotsOf({ topics }: ExportCatalogResponse): Slot[] {
  return topics.flatMap((topic) =>
    Array.from({ length: topic.partitionCount }, (_, partition) => ({
      key: `${topic.id}-${partition}`,
      topic,
      place: { topicId: topic.id, partition },
    })),
  );
}

export function takeBackup(parts: TakeParts): Promise<Manifest> {
  return new Taking(parts).run();
}

class Taking {
  /** All three by a slot's key. */
  private readonly cursors = new Map<string, Cursors>();
  private readonly bounds = new Map<string, ExportBoundsResponse>();
  private readonly copied = new Map<string, BackupPartition>();

  constructor(private readonly parts: TakeParts) {}

  async run(): Promise<Manifest> {
    const { clock, random, call, folder, meter } = this.parts;
    const createTimeMs = BigInt(clock.wallMs());
    const first = await call('exportCatalog', {});

    meter.begin('Reading cursors', slotsOf(first).length);
    await this.forEach(slotsOf(first), QUESTIONS_AT_ONCE, (slot) => this.copyCursors(slot));

    const last = await this.copyLogs(first);
    const kept = new Set(slotsOf(last).map(({ key }) => key));

    for (const key of new Set([...this.cursors.keys(), ...this.copied.keys()])) {
      if (!kept.has(key)) {
        await folder.remove(`${key}.cursors`);
        await folder.remove(`${key}.records`);
      }
    }

    const subscriptionIds = new Set(last.subscriptionIds);
    const manifest = create(ManifestSchema, {
      backupId: randomId(random),
      clusterId: last.clusterId,
      createTimeMs,
      catalog: await FrameWriter.fill(folder, 'catalog', (writer) => writer.add(last.catalog)),
      topics: last.topics,
      subscriptionCount: subscriptionIds.size,
      partitions: [...kept].map((key) => this.withCursors(key, subscriptionIds)),
    });

    await writeManifest(folder, manifest);
    this.warnOfRetention(slotsOf(last));

    return manifest;
  }

  /** A restore passes over the cursors of subscriptions that the catalog lacks, so those are not counted. */
  private withCursors(key: string, inCatalog: ReadonlySet<number>): BackupPartition {
    const copied = present(this.copied.get(key), 'every partition of the last catalog has been copied');
    const cursors = this.cursors.get(key);
    const { subscriptionIds = [], groupCount = 0 } = cursors ?? {};
    const cursorCount = subscriptionIds.filter((id) => inCatalog.has(id)).length + groupCount;

    return { ...copied, cursors: cursors?.file, extent: { ...extentOf(copied), cursorCount } };
  }

  private warnOfRetention(slots: readonly Slot[]): void {
    const overtaken = slots.filter(({ key }) => this.copied.get(key)?.lostToRetentionCount);
    const names = new Set(overtaken.map(({ topic }) => quote(topic.name)));

    if (names.size > 0) {
      this.parts.warn(
        `Retention overtook the backup in ${someOf([...names])}. It has only the records that were left.`,
      );
    }
  }

  /** Resolves with a catalog of which every partition has been copied. */
  private async copyLogs(first: ExportCatalogResponse): Promise<ExportCatalogResponse> {
    const { call, meter } = this.parts;

    for (let round = 0; round < MAX_ROUNDS; round += 1) {
      const latest = await call('exportCatalog', { earlierCatalog: first.catalog });
      const due = slotsOf(latest).filter(({ key }) => !this.copied.has(key));

      for (const holdsDeadLetters of [false, true]) {
        const slots = due.filter(({ topic }) => topic.holdsDeadLetters === holdsDeadLetters);

        await this.forEach(slots, QUESTIONS_AT_ONCE, async ({ key, place }) => {
          const earlierMark = this.cursors.get(key)?.mark;

          this.bounds.set(key, await call('exportBounds', { ...place, earlierMark }));
        });
      }

      const ended = due.filter(({ key }) => this.bounds.has(key));

      meter.begin('Copying records', ended.length);
      await this.forEach(ended, PARTITIONS_AT_ONCE, (slot, hasFailed) => this.copyRecords(slot, hasFailed));

      if (due.every(({ key }) => this.copied.has(key))) {
        return latest;
      }
    }

    throw new TowpathError('CONFLICT', 'Topics keep being deleted under the backup. Take it when fewer are.');
  }

  /** Passes over the topics that have been deleted. */
  private forEach(
    slots: readonly Slot[],
    atOnce: number,
    work: (slot: Slot, hasFailed: () => boolean) => Promise<void>,
  ): Promise<void> {
    return inParallel(slots, atOnce, (slot, hasFailed) =>
      work(slot, hasFailed).catch((error: unknown) => {
        if (TowpathError.from(error).reason !== 'TOPIC_NOT_FOUND') {
          throw error;
        }
      }),
    );
  }

  private async copyCursors({ key, place }: Slot): Promise<void> {
    const { call, folder, meter } = this.parts;
    const subscriptionIds: number[] = [];
    let groupCount = 0;
    let mark: LogMark | undefined;

    const file = await FrameWriter.fill(folder, `${key}.cursors`, async (writer) => {
      let pageToken = '';

      do {
        const page = await call('exportCursors', { ...place, pageToken, earlierMark: mark });

        if (page.cursors.length > 0) {
          await writer.add(page.cursors);
        }

        subscriptionIds.push(...page.subscriptionIds);
        groupCount += page.groupCount;
        mark = page.mark;
        pageToken = page.nextPageToken;
      } while (pageToken !== '');
    });

    this.cursors.set(key, { file, subscriptionIds, groupCount, mark });
    meter.advance(1);
  }

  private async copyRecords({ key, place }: Slot, hasFailed: () => boolean): Promise<void> {
    const { call, folder, meter } = this.parts;
    const { startOffset, mark } = present(this.bounds.get(key), 'a partition is copied within its bounds');
    const { endOffset } = present(mark, 'bounds have their mark');
    const extent = { ...place, startOffset, endOffset, firstAppendTimeMs: 0n };
    let shareDone = 0;

    const records = await FrameWriter.fill(folder, `${key}.records`, async (writer) => {
      for (let offset = startOffset; offset < endOffset && !hasFailed();) {
        const { batches } = await call('exportRecords', { ...place, offset, mark, asStored: true });
        const [first, last] = [batches[0], batches.at(-1)];
        const pageStart = first?.baseOffset ?? endOffset;

        // A log has no gaps. All that lies before one is older than what retention took, and gone from the cluster too.
        if (pageStart > offset) {
          await writer.discard();
        }

        if (offset === startOffset || pageStart > offset) {
          extent.startOffset = pageStart;
          extent.firstAppendTimeMs = first?.appendTimeMs ?? 0n;
        }

        for (let from = 0; from < batches.length; from += MAX_IMPORT_BATCHES) {
          const page = create(RecordPageSchema, { batches: batches.slice(from, from + MAX_IMPORT_BATCHES) });

          await writer.add(toBinary(RecordPageSchema, page));
        }

        offset = last === undefined ? endOffset : last.baseOffset + BigInt(last.recordCount);

        const share =
          Number(offset - extent.startOffset) / Math.max(Number(endOffset - extent.startOffset), 1);

        meter.advance(share - shareDone);
        shareDone = share;
      }
    });

    const lostToRetentionCount = extent.startOffset - startOffset;

    meter.advance(1 - shareDone);
    this.copied.set(key, create(BackupPartitionSchema, { extent, records, lostToRetentionCount }));
  }
}
