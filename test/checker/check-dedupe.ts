// Within the window, one message of each idempotency key is written, and every repeat gets that one's result.

import type { Write } from './feature-history.js';
import type { FeatureStory } from './feature-story.js';

/** By when the broker had surely taken it. Infinite if it may not have. */
function takenByMs(story: FeatureStory, write: Write): number {
  const isTaken = write.result !== undefined && !write.result.duplicate;

  return Math.min(isTaken ? write.endedMs : Infinity, story.firstDeliveries.get(write)?.atMs ?? Infinity);
}

function checkWindow(story: FeatureStory, writes: readonly Write[]): void {
  const windowMs = story.history.facts.dedupeWindowMs - story.circumstances.clockErrorMs;

  for (const [position, first] of writes.entries()) {
    for (const second of writes.slice(position + 1)) {
      const spanMs = Math.max(takenByMs(story, first), takenByMs(story, second)) - first.sentMs;

      if (spanMs < windowMs) {
        story.report(
          'duplicate-in-window',
          `${first.name} and ${second.name} were both written within ${Math.ceil(spanMs)} ms, with the key ${first.idempotencyKey}.`,
        );
      }
    }
  }
}

/** Whether the repeat's result can be this write's. It may be its own, from an attempt whose answer was lost. */
function mayBeFirst(story: FeatureStory, write: Write, repeat: Write): boolean {
  const { id, partition, offset } = repeat.result;

  if (write.result !== undefined && !write.result.duplicate) {
    return write.result.id === id && write.result.partition === partition && write.result.offset === offset;
  }

  if (write.ending === 'not-written' || write.sentMs > repeat.endedMs) {
    return false;
  }

  const there = story.writeAt(partition, offset);
  const mayBeRemoved =
    story.history.facts.isTrimmed || story.history.facts.tombstoneRetentionMs !== undefined;
  const isScheduled = offset < 0 && write.deliverAtMs !== undefined;

  return (
    there === write ||
    isScheduled ||
    (write.result === undefined && offset >= 0 && mayBeRemoved && !there && !story.places.has(write))
  );
}

function checkRepeat(story: FeatureStory, repeat: Write, writes: readonly Write[]): void {
  const { id, partition, offset } = repeat.result;
  const place = story.places.get(repeat);

  if (place !== undefined && offset >= 0 && (place.partition !== partition || place.offset !== offset)) {
    story.report(
      'duplicate-in-window',
      `${repeat.name} was called a duplicate, and was written at ${place.partition}/${place.offset}.`,
    );
  } else if (!writes.some((write) => mayBeFirst(story, write, repeat))) {
    story.report(
      'wrong-repeat-result',
      `${repeat.name} was called a duplicate of ${id} at ${partition}/${offset}, which is no message with its key.`,
    );
  }
}

export function checkDedupe(story: FeatureStory): void {
  const byKey = new Map<string, Write[]>();

  for (const write of story.history.writes.values()) {
    const key = write.idempotencyKey ?? `only ${write.name}`;

    byKey.set(key, [...(byKey.get(key) ?? []), write]);
  }

  for (const writes of byKey.values()) {
    checkWindow(story, writes);
    writes.filter(({ result }) => result?.duplicate).forEach((repeat) => checkRepeat(story, repeat, writes));
  }
}
