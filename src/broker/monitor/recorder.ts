// Takes this node's figures every ten seconds, and keeps them for the charts.
//
// A subject in which nothing happens costs nothing. Only so many are stored at each tick, those that have waited
// longest, and the others go on gathering. So with many busy topics the charts get coarser, and the store no larger.

import { messageOf } from '../../base/error.js';
import { SECOND_MS } from '../../base/units.js';
import { sleep } from '../../base/wait.js';
import type { NodeEnv } from '../../env/env.js';
import type { Figures } from '../../gen/towpath/internal/v1/history_pb.js';
import type { MetadataState } from '../../metadata/state.js';
import {
  addFigures,
  type FigureStore,
  isBlank,
  noFigures,
  spread,
  type Steps,
  type Subject,
} from './figures.js';
import type { Lag, LagSurvey } from './lag-survey.js';
import { COUNTED, type Counts, type Meters } from './meters.js';

export const TICK_MS = 10 * SECOND_MS;
const SUBJECTS_PER_TICK = 100;

export class Recorder {
  /** What has not been stored yet, the oldest first. */
  private readonly pending = new Map<Subject, Figures>();

  /** Each meter as it stood at the last tick. */
  private readonly seen = new WeakMap<Counts, Counts>();

  constructor(
    private readonly env: Pick<NodeEnv, 'clock' | 'logger'>,

    private readonly state: MetadataState,
    private readonly meters: Meters,
    private readonly survey: LagSurvey,
    private readonly store: FigureStore | undefined,
    private readonly isLowOnDisk: () => boolean,
  ) {}

  /** Runs until the signal is aborted. Ticks fall on whole multiples of the wall clock, so that the nodes agree. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.env;

    while (this.store !== undefined) {
      await sleep(clock, TICK_MS - (clock.wallMs() % TICK_MS), signal);

      const endTimeMs = Math.round(clock.wallMs() / TICK_MS) * TICK_MS;

      this.gather(endTimeMs, await this.survey.take(signal));
      await this.flush(SUBJECTS_PER_TICK);

      // A timer that fires a moment early must not make two ticks of one.
      await sleep(clock, SECOND_MS, signal);
    }
  }

  /** Stores all that has gathered. */
  close(): Promise<void> {
    this.gather(Math.ceil(this.env.clock.wallMs() / TICK_MS) * TICK_MS, []);

    return this.flush(Infinity);
  }

  async find(subject: Subject, steps: Steps): Promise<Figures[]> {
    const sums = Array.from({ length: steps.stepCount }, noFigures);
    const pending = this.pending.get(subject);
    const stored = this.store?.find(subject, steps.startTimeMs, this.env.clock.wallMs() + TICK_MS) ?? [];

    if (pending !== undefined) {
      spread(sums, steps, pending);
    }

    for await (const figures of stored) {
      spread(sums, steps, figures);
    }

    return sums;
  }

  private gather(endTimeMs: number, lags: readonly Lag[]): void {
    const { meters, state } = this;
    const note = (subject: Subject, part: Figures): void => {
      const sum = this.pending.get(subject) ?? { ...noFigures(), startTimeMs: BigInt(endTimeMs - TICK_MS) };

      if (!isBlank(part)) {
        addFigures(sum, part);

        // The clock may have gone back.
        sum.endTimeMs = BigInt(Math.max(endTimeMs, Number(sum.startTimeMs) + TICK_MS));
        this.pending.set(subject, sum);
      }
    };

    note('node', this.growthOf(meters.node));
    meters.topics.forEach((counts, id) => note(`topic-${id}`, this.growthOf(counts)));
    meters.subscriptions.forEach((counts, id) => note(`subscription-${id}`, this.growthOf(counts)));
    meters.forgetDeleted();

    for (const { subscription, messages, ageMs } of lags) {
      const part = { ...noFigures(), lagArea: messages * TICK_MS, lagMs: ageMs };
      const topicId = state.topicsByName.get(subscription.topic)?.id ?? 0;

      (['node', `topic-${topicId}`, `subscription-${subscription.id}`] as const).forEach((subject) =>
        note(subject, part),
      );
    }
  }

  private growthOf(counts: Counts): Figures {
    const before = this.seen.get(counts);
    const growth = noFigures();

    COUNTED.forEach((name) => (growth[name] = counts[name] - (before?.[name] ?? 0)));
    this.seen.set(counts, { ...counts });

    return growth;
  }

  /** It never rejects. A chart with a gap is better than a node that stops. */
  private async flush(most: number): Promise<void> {
    const { store, isLowOnDisk } = this;
    const waiting = [...this.pending];
    const due = new Map([...waiting.slice(0, most), ...waiting.filter(([subject]) => subject === 'node')]);

    due.forEach((_, subject) => this.pending.delete(subject));

    if (!isLowOnDisk()) {
      await store
        ?.append(due, this.env.clock.earliestMs())
        .catch((error: unknown) =>
          this.env.logger.debug({ reason: messageOf(error) }, 'Figures were not stored'),
        );
    }
  }
}
