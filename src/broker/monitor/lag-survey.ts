// How far behind each subscription is, in the partitions that this node speaks for. It goes by the progress in their
// logs, so it opens no window, and covers a subscription that nobody has asked for since a failover.

import { retentionOf } from '../../base/retention.js';
import { partitionOf, topicIdOf } from '../../base/ids.js';
import { RangeSet } from '../../base/range-set.js';
import { isInScope, parentOf } from '../../base/topic-name.js';
import type { Clock } from '../../env/clock.js';
import type { MetadataState } from '../../metadata/state.js';
import { LETTERS_PARTITION, type SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import type { Replica } from '../../partition/replica.js';
import { RecordSlice } from '../../partition/record-slice.js';
import type { Replicas } from '../replicas/replicas.js';

export interface Lag {
  readonly subscription: SubscriptionInfo;
  messages: number;

  /** Of the oldest unsettled message. */
  ageMs: number;

  /** How long until retention takes an unsettled message. Infinite if it never will. */
  headroomMs: number;

  /** Those that are neither redriven nor purged. */
  deadLetters: number;
}

export function leads({ group }: Replica): boolean {
  return group.decidingTerm !== undefined;
}

export class LagSurvey {
  /** Spares a read while a subscription stands still, by replica and offset. */
  private appendTimes = new Map<string, number>();

  constructor(
    private readonly clock: Clock,
    private readonly state: MetadataState,
    private readonly replicas: Replicas,
  ) {}

  /** Leaves out a subscription that has expired, or that has not been given its place yet. */
  async take(signal: AbortSignal, speaksFor: (replica: Replica) => boolean = leads): Promise<Lag[]> {
    const nowMs = this.clock.wallMs();
    const byTopic = new Map<string, SubscriptionInfo[]>();
    const lags = new Map<number, Lag>();
    const earlier = this.appendTimes;

    this.appendTimes = new Map();

    for (const subscription of this.state.subscriptionsById.values()) {
      if (nowMs < subscription.expireTimeMs && subscription.stored.pendingSeek === undefined) {
        const deadLetters = this.state.deadLettersOf(subscription)?.name;

        for (const name of deadLetters === undefined
          ? [subscription.topic]
          : [subscription.topic, deadLetters]) {
          byTopic.set(name, [...(byTopic.get(name) ?? []), subscription]);
        }
      }
    }

    for (const replica of this.replicas.all().filter(speaksFor)) {
      const subscriptions = this.coveringOf(replica, byTopic);

      // A replica that fails while it is read has nothing to say.
      await this.add(replica, subscriptions, { lags, earlier }, signal).catch(() => {});
    }

    return [...lags.values()];
  }

  private coveringOf(replica: Replica, byTopic: ReadonlyMap<string, SubscriptionInfo[]>): SubscriptionInfo[] {
    const { name } = replica.topic();
    const covering: SubscriptionInfo[] = [];

    for (let root: string | undefined = name; root !== undefined; root = parentOf(root)) {
      covering.push(
        ...(byTopic.get(root) ?? []).filter(
          ({ topic, settings }) => topic !== root || isInScope(name, topic, settings.scope),
        ),
      );
    }

    return covering;
  }

  private async add(
    replica: Replica,
    subscriptions: readonly SubscriptionInfo[],
    { lags, earlier }: { lags: Map<number, Lag>; earlier: ReadonlyMap<string, number> },
    signal: AbortSignal,
  ): Promise<void> {
    const startOffset = subscriptions.length === 0 ? 0 : await replica.reader.startOffset();

    for (const subscription of subscriptions) {
      const lag = lags.get(subscription.id) ?? {
        subscription,
        messages: 0,
        ageMs: 0,
        headroomMs: Infinity,
        deadLetters: 0,
      };
      const settled = replica.settledBy(subscription.id) ?? new RangeSet();
      const unsettled = settled.gaps(startOffset, replica.reader.endOffset);
      const { count, firstOffset } = await replica.backlogIn(unsettled, signal);
      const holdsLetters = topicIdOf(replica.group.id) === this.state.deadLettersOf(subscription)?.id;

      lags.set(subscription.id, lag);

      if (holdsLetters && partitionOf(replica.group.id) === LETTERS_PARTITION) {
        lag.deadLetters += count;
      } else if (firstOffset !== undefined) {
        const ageMs = await this.ageOf(replica, firstOffset, earlier, signal);

        lag.messages += count;
        lag.ageMs = Math.max(lag.ageMs, ageMs);
        lag.headroomMs = Math.min(
          lag.headroomMs,
          Math.max(retentionOf(replica.topic().settings).retentionMs - ageMs, 0),
        );
      }
    }
  }

  private async ageOf(
    replica: Replica,
    offset: number,
    earlier: ReadonlyMap<string, number>,
    signal: AbortSignal,
  ): Promise<number> {
    const key = `${replica.run} ${offset}`;
    const appendTimeMs =
      this.appendTimes.get(key) ??
      earlier.get(key) ??
      Number(
        (await RecordSlice.readRecord(replica.reader, offset, signal))?.batch.appendTimeMs ??
          this.clock.wallMs(),
      );

    this.appendTimes.set(key, appendTimeMs);

    return Math.max(this.clock.wallMs() - appendTimeMs, 0);
  }
}
