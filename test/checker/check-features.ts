// Judges a feature history. After a loss that the guarantees allow, only what needs no lost entry is still promised: no
// message is early, and none is read unless its transaction has committed.

import { Anomalies } from './anomalies.js';
import { CompactionCheck } from './check-compaction.js';
import { checkDedupe } from './check-dedupe.js';
import { checkNotEarly, checkSchedule } from './check-schedule.js';
import { checkCommits, checkIsolation, reportMissingPart } from './check-transactions.js';
import type { FeatureHistory, Pass } from './feature-history.js';
import { type Circumstances, FeatureStory } from './feature-story.js';

/** For a topic that is not compacted. */
function checkNothingMissed(story: FeatureStory, pass: Pass): void {
  const met = new Set(pass.deliveries.map(({ offset }) => offset));

  for (const { write, partition, offset } of story.owedTo(pass).filter((owed) => !met.has(owed.offset))) {
    if (write.transaction !== undefined) {
      reportMissingPart(story, pass, write);
    } else {
      story.report(
        story.firstDeliveries.has(write) ? 'reader-skipped' : 'lost-write',
        `${pass.reader} missed ${write.name} at ${partition}/${offset}.`,
      );
    }
  }
}

function totalsOf({ history, firstDeliveries }: FeatureStory): Record<string, number> {
  const { transactions, passes } = history;
  const writes = [...history.writes.values()];
  const countOf = <T>(items: readonly T[], test: (item: T) => unknown): number => items.filter(test).length;

  return {
    wholePasses: countOf(passes, ({ end }) => end),
    committedTransactions: countOf(transactions, ({ ending }) => ending === 'committed'),
    abortedTransactions: countOf(transactions, ({ ending }) => ending === 'aborted'),
    transactionsInDoubt: countOf(transactions, ({ ending }) => ending === 'unknown'),
    repeats: countOf(writes, ({ result }) => result?.duplicate),
    scheduledAndRead: countOf(writes, (write) => write.result?.offset < 0 && firstDeliveries.has(write)),
    cancelled: countOf(writes, ({ cancel }) => cancel === 'acknowledged'),
  };
}

export function checkFeatures(history: FeatureHistory, circumstances: Circumstances) {
  const anomalies = new Anomalies();
  const story = new FeatureStory(history, circumstances, anomalies);
  const compaction =
    history.facts.tombstoneRetentionMs === undefined ? undefined : new CompactionCheck(story);
  const isWhole =
    !circumstances.hasLoss && !(circumstances.hasCoordinatorLoss && history.transactions.length > 0);

  checkNotEarly(story);
  checkIsolation(story);

  if (isWhole) {
    history.passes.forEach((pass) => (compaction ? compaction.check(pass) : checkNothingMissed(story, pass)));
    checkCommits(story);
    checkDedupe(story);
    checkSchedule(story);
  }

  const totals = isWhole ? { ...totalsOf(story), ...compaction?.totals } : {};

  return { anomalies: anomalies.described, counts: anomalies.counts, totals, isWhole };
}
