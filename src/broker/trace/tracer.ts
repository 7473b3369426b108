// Takes the publishes and deliveries of topics whose logging is on, and hands them in groups to the store and to log
// topics. Those who report an event never wait and never fail: what cannot be kept is dropped, and counted.

import { storableError } from '../../masking/error-text.js';
import { messageOf } from '../../base/error.js';
import { type GroupId, parseIdPrefix, topicIdOf } from '../../base/ids.js';
import { Coalescer } from '../../base/scheduling.js';
import { MINUTE_MS } from '../../base/units.js';
import { every, withTimeout } from '../../base/wait.js';
import type { Timer } from '../../env/clock.js';
import type { NodeEnv } from '../../env/env.js';
import type { Receipt } from '../../partition/receipt.js';
import type { DeliveryEvent, DeliveryTracer } from '../../subscription/delivery-tracer.js';
import type { AuditedCall } from '../audit/audit.js';
import { LossCount } from './loss-count.js';
import type { EventStore, LoggedEvent } from './event-store.js';
import { type LogTopicParts, LogTopicWriter } from './log-topic-writer.js';

/** Events gather for this long, which is also how much of them a crash loses. */
const GATHER_MS = 200;

/** They go sooner once they have this many ranges, so that handing them over never takes long. */
const GATHER_RANGES = 2000;

/** Events are dropped while this many ranges wait for the store. */
const MAX_UNSTORED_RANGES = 200_000;
const MAX_ERROR_CHARACTERS = 256;
const TRIM_INTERVAL_MS = MINUTE_MS;

/** How long a shutdown waits for log topics. */
const DRAIN_TIMEOUT_MS = 500;

export interface TracerParts extends LogTopicParts {
  readonly store: EventStore | undefined;
  readonly isLowOnDisk: () => boolean;
}

/** Half of a surrogate pair would be an escape in a log topic's JSON that strict parsers refuse. */
function shortened(error: string): string {
  return error.slice(0, MAX_ERROR_CHARACTERS).replace(/\p{Surrogate}$/u, '');
}

export class Tracer implements DeliveryTracer {
  private gathered: LoggedEvent[] = [];
  private gatheredRanges = 0;
  private readonly unstored: { events: LoggedEvent[]; ranges: number }[] = [];
  private unstoredRanges = 0;
  private gatherTimer: Timer | undefined;
  private trimTimer: Timer | undefined;
  private isClosed = false;
  private readonly storing = new Coalescer(() => this.storeAll());
  private readonly logTopics: LogTopicWriter;
  private readonly losses: LossCount;

  constructor(
    private readonly env: Pick<NodeEnv, 'clock' | 'logger'>,
    private readonly parts: TracerParts,
  ) {
    this.logTopics = new LogTopicWriter(env, parts);
    this.losses = new LossCount(env, 'The history is not keeping all events, so traces will have gaps');
  }

  /** How many events the store has missed since the node started. */
  get droppedEvents(): number {
    return this.losses.total;
  }

  start(): void {
    if (this.parts.store !== undefined) {
      this.trimTimer = every(this.env.clock, TRIM_INTERVAL_MS, () => void this.storing.run());
    }
  }

  isOn(topic: string): boolean {
    return this.parts.state.topicsByName.get(topic)?.settings.logging === true;
  }

  notePublish(
    caller: Omit<AuditedCall, 'action'>,
    group: GroupId,
    { baseOffset: start, appendTimeMs, idPrefix, diverted }: Receipt,
    sentCount: number,
  ): void {
    const recordCount = sentCount - (diverted?.length ?? 0);

    if (recordCount === 0) {
      return;
    }

    // By the time of the reply, the batch may already have been delivered. The append comes before all that.
    this.add({
      kind: 'publish',
      group,
      nonce: parseIdPrefix(idPrefix).nonce,
      ranges: [{ start, end: start + recordCount }],
      appendTimeMs,
      timeMs: appendTimeMs,
      principal: caller.principal.name,
      clientAddress: caller.clientAddress ?? '',
    });
  }

  noteDelivery({ subscription, spans, attempt, outcome, status, error = '' }: DeliveryEvent): void {
    const timeMs = this.env.clock.wallMs();

    for (const { group, nonce, offsets, appendTimeMs } of spans) {
      const topic = this.parts.state.topicsById.get(topicIdOf(group));

      if (offsets.size > 0 && topic?.settings.logging) {
        this.add({
          kind: 'delivery',
          group,
          nonce,
          ranges: offsets.ranges(),
          appendTimeMs,
          timeMs,
          subscriptionId: subscription.id,
          subscriptionTopic: subscription.topic,
          subscription: subscription.name,
          type: subscription.type,
          attempt,
          outcome,
          status,
          error: shortened(storableError(this.parts.state, topic.name, error)),
        });
      }
    }
  }

  /** The store, once it has every event that was reported before this call. */
  async current(): Promise<EventStore | undefined> {
    this.handOver();
    await this.storing.run();

    return this.parts.store;
  }

  /** Gives log topics their last events, while the node still takes writes. */
  drain(): Promise<void> {
    this.handOver();

    return withTimeout(this.env.clock, DRAIN_TIMEOUT_MS, [], (signal) =>
      this.logTopics.whenIdle(signal).catch(() => {}),
    );
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.trimTimer?.cancel();
    await this.current();
  }

  private add(event: LoggedEvent): void {
    if (this.isClosed) {
      return;
    }

    this.gathered.push(event);
    this.gatheredRanges += event.ranges.length;

    if (this.gatheredRanges >= GATHER_RANGES) {
      this.handOver();
    } else {
      this.gatherTimer ??= this.env.clock.after(GATHER_MS, () => this.handOver());
    }
  }

  private handOver(): void {
    const { gathered: events, gatheredRanges: ranges } = this;

    if (events.length === 0) {
      return;
    }

    this.gatherTimer?.cancel();
    this.gatherTimer = undefined;
    this.gathered = [];
    this.gatheredRanges = 0;
    this.logTopics.write(events);

    if (this.unstoredRanges >= MAX_UNSTORED_RANGES) {
      this.losses.add(events.length, 'The disk is not keeping up.');
    } else if (this.parts.store !== undefined) {
      this.unstored.push({ events, ranges });
      this.unstoredRanges += ranges;
      void this.storing.run();
    }
  }

  /** It never rejects. */
  private async storeAll(): Promise<void> {
    const { clock, logger } = this.env;
    const { store, isLowOnDisk } = this.parts;

    for (const { events, ranges } of this.unstored.splice(0)) {
      // What room is left belongs to the votes and the metadata.
      if (isLowOnDisk()) {
        this.losses.add(events.length, 'The disk is nearly full.');
      } else {
        await store
          ?.append(events, clock.latestMs())
          .catch((error: unknown) => this.losses.add(events.length, messageOf(error)));
      }

      this.unstoredRanges -= ranges;
    }

    await store
      ?.trim(clock.earliestMs())
      .catch((error: unknown) => logger.debug({ reason: messageOf(error) }, 'The history was not trimmed'));
  }
}
