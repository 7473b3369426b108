// Judges each read of a partition whose log is known: no gap, no step back, and nothing missed that was promised.

import type { Anomalies } from './anomalies.js';
import type { History, ReadSession } from './history.js';
import { isPromised, type PartitionStory } from './partition-story.js';

/** For each session, the offset after the last that was promised before it opened. */
function promisedEnds(story: PartitionStory): Map<ReadSession, number> {
  const ends = new Map<ReadSession, number>();
  const promises = story.acknowledged
    .filter((send) => isPromised(send) && story.excuseFor(send) === undefined)
    .toSorted((first, second) => first.endedStep - second.endedStep)
    .values();
  let next = promises.next().value;
  let endOffset = 0;

  for (const session of story.sessions) {
    while (next !== undefined && next.endedStep < session.openedStep) {
      endOffset = Math.max(endOffset, next.offset + 1);
      next = promises.next().value;
    }

    ends.set(session, endOffset);
  }

  return ends;
}

class ReaderCheck {
  private readonly name: string;

  constructor(
    private readonly story: PartitionStory,
    private readonly session: ReadSession,
    private readonly anomalies: Anomalies,
  ) {
    this.name = `${story.name}: reader ${session.reader}`;
  }

  checkBeginning(promisedEnd: number): void {
    const { from, offsets, timesMs, isStale } = this.session;
    const first = offsets[0];

    if (first === undefined) {
      return;
    }

    const hasSkipped =
      from === 'start'
        ? !this.story.couldStartAt(first, timesMs[0] as number)
        : typeof from === 'number' && first > from;
    const isEarly =
      from === 'end' ? !isStale && first < promisedEnd : typeof from === 'number' && first < from;

    if (hasSkipped || isEarly) {
      this.anomalies.add(
        hasSkipped ? 'reader-skipped' : 'reader-went-back',
        `${this.name} asked for ${from} and began at ${first}.`,
      );
    }
  }

  checkSteps(): void {
    const { offsets } = this.session;

    for (let position = 1; position < offsets.length; position += 1) {
      const previous = offsets[position - 1] as number;
      const offset = offsets[position] as number;

      if (offset !== previous + 1) {
        this.anomalies.add(
          offset > previous ? 'reader-skipped' : 'reader-went-back',
          `${this.name} went from ${previous} to ${offset}.`,
        );
      }
    }
  }

  /** A reader that got a record which was then lost must be stopped, or it misses the one that took its place. */
  checkReusedOffsets(history: History): void {
    const { story, session } = this;
    let reused: number | undefined;

    for (const [position, offset] of session.offsets.entries()) {
      const send = history.sends.get(session.values[position] as string);
      const isExcused = send && story.excuseFor(send, offset);

      if (isExcused && (story.log.get(offset) ?? send) !== send) {
        reused ??= offset;
      } else if (!isExcused && reused !== undefined) {
        this.anomalies.add('reader-skipped', `${this.name} read on past ${reused}, which had been reused.`);

        return;
      }
    }
  }

  checkFreshness(promisedEnd: number): void {
    const { from, offsets, isStale, reachedEndMs } = this.session;
    const last = offsets.at(-1);

    if (isStale || reachedEndMs === undefined) {
      return;
    }

    const hasMissed =
      last !== undefined
        ? last + 1 < promisedEnd
        : from === 'start'
          ? !this.story.couldStartAt(promisedEnd, reachedEndMs)
          : typeof from === 'number' && from < promisedEnd;

    if (hasMissed) {
      this.anomalies.add(
        'fresh-read-missed-write',
        `${this.name} ended after ${last ?? 'nothing'}, but ${promisedEnd - 1} was acknowledged before it began.`,
      );
    }
  }
}

export function checkReaders(history: History, story: PartitionStory, anomalies: Anomalies): void {
  for (const [session, promisedEnd] of promisedEnds(story)) {
    const check = new ReaderCheck(story, session, anomalies);

    check.checkBeginning(promisedEnd);
    check.checkSteps();
    check.checkFreshness(promisedEnd);

    if (story.excuses.length > 0) {
      check.checkReusedOffsets(history);
    }
  }
}
