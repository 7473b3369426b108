// A scheduled message enters its topic once, and not before its time, unless it is cancelled. The story finds one that
// is at two offsets.

import type { Write } from './feature-history.js';
import type { FeatureStory } from './feature-story.js';

/** A healed cluster has let in what was due this long ago. */
export const LONGEST_DELAY_MS = 30_000;

export function checkNotEarly(story: FeatureStory): void {
  for (const [{ name, deliverAtMs }, { atMs }] of story.firstDeliveries) {
    if (deliverAtMs - atMs > story.circumstances.clockErrorMs) {
      story.report(
        'scheduled-early',
        `${name} was read ${Math.floor(deliverAtMs - atMs)} ms before its time.`,
      );
    }
  }
}

function checkWaiting(story: FeatureStory, write: Write): void {
  const { askedStep, atMs } = story.history.waiting;
  const { name, cancel, deliverAtMs } = write;

  if (cancel === 'acknowledged') {
    story.report('cancelled-entered', `${name} was cancelled, and is still waiting.`);
  } else if (story.firstDeliveries.get(write)?.step < askedStep) {
    story.report('scheduled-twice', `${name} has entered, and is still waiting.`);
  } else if (atMs - deliverAtMs > LONGEST_DELAY_MS + story.circumstances.clockErrorMs) {
    story.report(
      'scheduled-lost',
      `${name} is still waiting, ${Math.floor(atMs - deliverAtMs)} ms after its time.`,
    );
  }
}

export function checkSchedule(story: FeatureStory): void {
  const { writes, waiting, facts } = story.history;
  const missing: Write[] = [];

  for (const write of writes.values()) {
    const { name, result, cancel } = write;

    if (cancel === 'acknowledged' && story.firstDeliveries.has(write)) {
      story.report('cancelled-entered', `${name} was read, though its cancel was acknowledged.`);
    } else if (waiting?.names.has(name)) {
      checkWaiting(story, write);
    } else if (waiting && result?.offset < 0 && !result.duplicate && !cancel && !story.places.has(write)) {
      missing.push(write);
    }
  }

  // Each offset that retention took before anyone had read it may have been one of them.
  if (missing.length > (facts.isTrimmed ? story.unseenOffsetCount : 0)) {
    missing.forEach(({ name }) =>
      story.report('scheduled-lost', `${name} has neither entered nor is it waiting.`),
    );
  }
}
