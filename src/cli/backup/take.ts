// Takes a backup of a running cluster, in the order by which a restore can repeat a delivery but never skip one:
//
//   1. The catalog, for its subscriptions.
//   2. Every partition's cursors and scheduled messages.
//   3. The catalog again, for its topics. A cursor passes a record only once its dead letter or its forwarded copy is
//      committed, and the topic or the partition for that may be newer than step 1.
//   4. The offsets of the consumer groups.
//   5. The end of every log, and then of all dead letters. So each cursor lies within its log, and each copy is in.
//   6. The idempotency keys, with what became of the scheduled messages since step 2.
//   7. The records up to those ends.
//
// No transaction commits during steps 3 to 5, or else they are repeated. So the backup has all of one or none of it.
// From step 2 on, each call carries the log's mark from the one before, and fails if the log has lost records.

import { create } from '@bufbuild/protobuf';
import { quote, someOf, TowpathError } from '../../base/error.js';
import { randomId } from '../../base/ids.js';
import { GROUPS_TOPIC } from '../../base/topic-name.js';
import type { Env } from '../../env/env.js';
import {
  type BackupPartition,
  BackupPartitionSchema,
  type Manifest,
  ManifestSchema,
} from '../../gen/towpath/internal/v1/backup_pb.js';
import type { ExportBoundsResponse, ExportCatalogResponse } from '../../gen/towpath/v1/backup_pb.js';
import { copyCursors, type CopyParts, copyRecords, type Cursors, type Slot, slotsOf } from './copy.js';
import { FrameWriter } from './frames.js';
import { inParallel, PARTITIONS_AT_ONCE } from './job.js';
import { extentOf, writeManifest } from './manifest.js';

const MAX_ROUNDS = 10;
const QUESTIONS_AT_ONCE = 16;

export interface TakeParts extends CopyParts, Pick<Env, 'clock' | 'random'> {
  readonly warn: (text: string) => void;
}

export function takeBackup(parts: TakeParts): Promise<Manifest> {
  return new Taking(parts).run();
}

function holdsGroups({ topic }: Slot): boolean {
  return topic.name === GROUPS_TOPIC;
}

class Taking {
  /** All four by a slot's key. */
  private readonly cursors = new Map<string, Cursors>();
  private readonly bounds = new Map<string, ExportBoundsResponse>();
  private readonly keys = new Map<string, Cursors>();
  private readonly copied = new Map<string, BackupPartition>();
  private hasMetDeletion = false;

  constructor(private readonly parts: TakeParts) {}

  async run(): Promise<Manifest> {
    const { clock, random, call, folder, meter } = this.parts;
    const createTimeMs = BigInt(clock.wallMs());
    const first = await call('exportCatalog', {});
    const listed = slotsOf(first).filter((slot) => !holdsGroups(slot));

    meter.begin('Reading cursors', listed.length);
    await this.readCursors(listed);

    const bounded = await this.fixBounds(first);

    await this.copyLogs(slotsOf(bounded));

    // A topic that has been deleted is left out. One that is newer than the bounds is empty, as it was then.
    const last = this.hasMetDeletion
      ? await call('exportCatalog', { earlierCatalog: first.catalog })
      : bounded;
    const subscriptionIds = new Set(last.subscriptionIds);

    await this.removeFilesBeside(slotsOf(last));

    const manifest = create(ManifestSchema, {
      backupId: randomId(random),
      clusterId: last.clusterId,
      createTimeMs,
      catalog: await FrameWriter.fill(folder, 'catalog', (writer) => writer.add(last.catalog)),
      topics: last.topics,
      subscriptionCount: subscriptionIds.size,
      partitions: slotsOf(last).map((slot) => this.partitionOf(slot, subscriptionIds)),
    });

    await writeManifest(folder, manifest);
    this.warnOfRetention(slotsOf(last));

    return manifest;
  }

  private readCursors(slots: readonly Slot[]): Promise<void> {
    return this.forEach(slots, QUESTIONS_AT_ONCE, async (slot) => {
      this.cursors.set(slot.key, await copyCursors(this.parts, slot));
      this.parts.meter.advance(1);
    });
  }

  /** Resolves with the catalog whose partitions have their bounds. */
  private async fixBounds(first: ExportCatalogResponse): Promise<ExportCatalogResponse> {
    const { call, folder } = this.parts;
    let latest = first;

    for (let round = 0; round < MAX_ROUNDS; round += 1) {
      const pauses = latest.hasTransactions;
      const tallyOf = async (ends: boolean): Promise<string> =>
        pauses ? (await call('pauseCommits', { ends })).tally : '';
      const before = await tallyOf(false);

      latest = await this.markEnds(first).catch(async (error: unknown) => {
        // The pause also ends by itself.
        await tallyOf(true).catch(() => {});
        throw error;
      });

      if ((await tallyOf(true)) === before && pauses === latest.hasTransactions) {
        return latest;
      }

      for (const { key } of slotsOf(latest).filter(holdsGroups)) {
        await folder.remove(`${key}.cursors`);
      }
    }

    throw new TowpathError(
      'CONFLICT',
      'Transactions keep committing while the backup marks the ends of the logs. ' +
        'Take it when no other backup is beginning and no node is restarting.',
    );
  }

  private async markEnds(first: ExportCatalogResponse): Promise<ExportCatalogResponse> {
    const { call } = this.parts;
    const catalog = await call('exportCatalog', { earlierCatalog: first.catalog });

    await this.readCursors(slotsOf(catalog).filter(holdsGroups));

    for (const holdsDeadLetters of [false, true]) {
      const slots = slotsOf(catalog).filter(({ topic }) => topic.holdsDeadLetters === holdsDeadLetters);

      await this.forEach(slots, QUESTIONS_AT_ONCE, async ({ key, place }) => {
        const earlierMark = this.cursors.get(key)?.mark;

        this.bounds.set(key, await call('exportBounds', { ...place, earlierMark }));
      });
    }

    return catalog;
  }

  private async copyLogs(slots: readonly Slot[]): Promise<void> {
    const { parts } = this;
    const bounded = slots.flatMap((slot) => {
      const bounds = this.bounds.get(slot.key);

      return bounds === undefined ? [] : { ...slot, bounds };
    });
    const withKeys = bounded.filter(({ bounds }) => bounds.hasKeys);

    parts.meter.begin('Reading idempotency keys', withKeys.length);
    await this.forEach(withKeys, QUESTIONS_AT_ONCE, async (slot) => {
      this.keys.set(slot.key, await copyCursors(parts, slot, slot.bounds));
      parts.meter.advance(1);
    });

    parts.meter.begin('Copying records', bounded.length);
    await this.forEach(bounded, PARTITIONS_AT_ONCE, async (slot, hasFailed) => {
      this.copied.set(slot.key, await copyRecords(parts, slot, slot.bounds, hasFailed));
    });
  }

  /** Passes over the topics that have been deleted. */
  private forEach<Item extends Slot>(
    slots: readonly Item[],
    atOnce: number,
    work: (slot: Item, hasFailed: () => boolean) => Promise<void>,
  ): Promise<void> {
    return inParallel(slots, atOnce, (slot, hasFailed) =>
      work(slot, hasFailed).catch((error: unknown) => {
        if (TowpathError.from(error).reason !== 'TOPIC_NOT_FOUND') {
          throw error;
        }

        this.hasMetDeletion = true;
      }),
    );
  }

  private async removeFilesBeside(slots: readonly Slot[]): Promise<void> {
    const kept = new Set(slots.map(({ key }) => key));

    for (const key of new Set([...this.cursors.keys(), ...this.bounds.keys()])) {
      for (const kind of kept.has(key) ? [] : ['cursors', 'keys', 'records']) {
        await this.parts.folder.remove(`${key}.${kind}`);
      }
    }
  }

  /** A restore passes over the cursors of subscriptions that the catalog lacks, so those are not counted. */
  private partitionOf({ key, place }: Slot, inCatalog: ReadonlySet<number>): BackupPartition {
    const copied = this.copied.get(key) ?? create(BackupPartitionSchema, { extent: place });
    const [cursors, keys] = [this.cursors.get(key), this.keys.get(key)];
    const { subscriptionIds = [], groupCount = 0 } = cursors ?? {};
    const cursorCount = subscriptionIds.filter((id) => inCatalog.has(id)).length + groupCount;
    const lastReleased = (keys?.lacksChanges ? keys.mark?.lastReleased : undefined) ?? new Uint8Array();

    return {
      ...copied,
      cursors: cursors?.file,
      keys: keys?.file,
      extent: { ...extentOf(copied), cursorCount, lastReleased },
    };
  }

  private warnOfRetention(slots: readonly Slot[]): void {
    const warnOf = (isOvertaken: (key: string) => unknown, effect: string): void => {
      const names = new Set(
        slots.filter(({ key }) => isOvertaken(key)).map(({ topic }) => quote(topic.name)),
      );

      if (names.size > 0) {
        this.parts.warn(`Retention overtook the backup in ${someOf([...names])}. ${effect}`);
      }
    };

    warnOf((key) => this.copied.get(key)?.lostToRetentionCount, 'It has only the records that were left.');
    warnOf(
      (key) => this.keys.get(key)?.lacksChanges,
      'It may have missed what was scheduled or cancelled there meanwhile.',
    );
  }
}
