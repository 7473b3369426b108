// A reader from the start of a compacted topic meets at least each key's latest value, and a deleted key stays deleted.
//
// A tombstone may go once it is older than its retention. A reader that takes longer than that may have met the value
// before it, and is not promised the tombstone.

import type { Pass, Write } from './feature-history.js';
import type { FeatureStory, Placed } from './feature-story.js';

function byKey<T>(items: readonly T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();

  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? [];

    group.push(item);
    groups.set(keyOf(item), group);
  }

  return groups;
}

/** Whether it may have been written, and have been compacted away before anyone read it. */
function mayBeUnseen(story: FeatureStory, write: Write): boolean {
  const { transaction, ending } = write;

  return transaction === undefined
    ? !story.places.has(write) && (ending === 'unknown' || ending === 'pending')
    : transaction.commitStep < Infinity &&
        transaction.ending !== 'committed' &&
        transaction.ending !== 'aborted' &&
        !story.firstDeliveries.has(write);
}

export class CompactionCheck {
  /** How often a reader rightly missed a record, and a key's last tombstone. */
  readonly totals = { compactedAway: 0, purgedTombstones: 0 };
  private readonly unseen: Map<string, Write[]>;
  private readonly versions: Map<string, Placed[]>[] = [];

  constructor(private readonly story: FeatureStory) {
    const unseen = [...story.history.writes.values()].filter((write) => mayBeUnseen(story, write));

    this.unseen = byKey(unseen, ({ key }) => key);
  }

  check(pass: Pass): void {
    const { story } = this;
    const owed = story.owedTo(pass);
    const met = new Set(pass.deliveries.map(({ offset }) => offset));
    const versions = (this.versions[pass.partition] ??= byKey(
      story.readableIn(pass.partition),
      ({ write }) => write.key,
    ));

    this.totals.compactedAway += owed.filter(({ offset }) => !met.has(offset)).length;

    for (const [key, latest] of new Map(owed.map((placed) => [placed.write.key, placed]))) {
      const lastMet = versions.get(key).findLast(({ offset }) => met.has(offset));

      if (lastMet === undefined || lastMet.offset < latest.offset) {
        this.judgeMiss(pass, versions.get(key), latest, lastMet);
      }
    }
  }

  private judgeMiss(
    pass: Pass,
    versions: readonly Placed[],
    latest: Placed,
    lastMet: Placed | undefined,
  ): void {
    const { history, circumstances } = this.story;
    const { key, name } = latest.write;
    const later = versions.filter(({ offset }) => offset > latest.offset).map(({ write }) => write);
    const successors = [...later, ...(this.unseen.get(key) ?? [])];
    const retentionMs = history.facts.tombstoneRetentionMs - circumstances.clockErrorMs;
    const endMs = pass.end?.atMs ?? pass.deliveries.at(-1).atMs;
    const mayBePurged = [latest.write, ...successors].some(
      ({ isTombstone, sentMs }) => isTombstone && endMs - sentMs >= retentionMs,
    );

    // A reader that has not come to its end may yet meet a later one.
    if (pass.end === undefined && successors.length > 0) {
      return;
    }

    if (mayBePurged && (lastMet === undefined || endMs - pass.openedMs >= retentionMs)) {
      this.totals.purgedTombstones += 1;

      return;
    }

    const wasDeleted = versions.some(
      ({ write, offset }) => write.isTombstone && offset > lastMet?.offset && offset <= latest.offset,
    );

    this.story.report(
      wasDeleted && !lastMet.write.isTombstone ? 'key-came-back' : 'lost-latest-value',
      `${pass.reader} missed ${name} at ${pass.partition}/${latest.offset}, the latest of key ${key}, ` +
        `and last met ${lastMet ? `${lastMet.write.name} at ${lastMet.offset}` : 'none'}.`,
    );
  }
}
