// Readers meet all of a transaction that has committed, and nothing of any other.

import type { Pass, Write } from './feature-history.js';
import type { FeatureStory } from './feature-story.js';

export function checkIsolation(story: FeatureStory): void {
  for (const [{ name, transaction }, { step }] of story.firstDeliveries) {
    if (transaction?.ending === 'aborted') {
      story.report('aborted-read', `${name} was read, though ${transaction.name} was aborted.`);
    } else if (step < transaction?.commitStep) {
      story.report('aborted-read', `${name} was read while ${transaction.name} was still open.`);
    }
  }
}

/** For a write of a committed transaction that the pass should have met. */
export function reportMissingPart(story: FeatureStory, { reader }: Pass, { name, transaction }: Write): void {
  const isPartlyRead = transaction.writes.some((write) => story.firstDeliveries.has(write));

  story.report(
    isPartlyRead ? 'torn-transaction' : 'lost-transaction',
    `${reader} missed ${name} of ${transaction.name}, ${isPartlyRead ? 'of which a part was read' : 'which was committed'}.`,
  );
}

/** Call for a topic that has lost nothing. A commit vouches for every write in it. */
export function checkCommits(story: FeatureStory): void {
  for (const { name, writes, ending } of story.history.transactions) {
    const missing = writes.find((write) => !story.places.has(write));

    if (
      missing &&
      (ending === 'committed' ||
        (ending !== 'aborted' && writes.some((write) => story.firstDeliveries.has(write))))
    ) {
      story.report('torn-transaction', `${name} has committed without ${missing.name}.`);
    }
  }
}
