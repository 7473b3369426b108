// Sends events to their topics' log topics, as one JSON record for each run of offsets. The key is the name of the
// topic that they concern, so one node's events of one topic stay in order.

import type { Permits } from '../../access/permits.js';
import { messageOf, quote } from '../../base/error.js';
import { type GroupId, messageIdPrefix, type NodeId, partitionOf, topicIdOf } from '../../base/ids.js';
import { Queue } from '../../base/queue.js';
import type { Range } from '../../base/range-set.js';
import { KIB, MIB } from '../../base/units.js';
import { Condition } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { MetadataState, TopicInfo } from '../../metadata/state.js';
import { BatchWriter, MeasuredRecord } from '../../record/encode.js';
import { partitionForKey } from '../../record/partitioner.js';
import { scanBatch } from '../../record/scan.js';
import { LossCount } from '../loss-count.js';
import { type Target, targetOf } from '../target.js';
import type { WritePath } from '../write/write-path.js';
import { delayOf, type LoggedEvent } from './event-store.js';

const MAX_BATCH_BYTES = 512 * KIB;

/** Events are dropped while this much waits: for one partition, so that it cannot starve the others, and in all. */
const MAX_LANE_BYTES = 4 * MIB;
const MAX_WAITING_BYTES = 16 * MIB;

export interface LogTopicParts {
  readonly nodeId: NodeId;
  readonly state: MetadataState;
  readonly permits: Permits;
  readonly writes: WritePath;
}

/** What waits for one partition. It has one batch in flight, and exists only for as long. */
interface Lane {
  readonly target: Target;
  readonly records: Queue<MeasuredRecord>;
  bytes: number;
}

function jsonOf(event: LoggedEvent, { start, end }: Range, topic: string, node: NodeId): string {
  const common = {
    event: event.kind,
    timeMs: event.timeMs,
    node,
    topic,
    partition: partitionOf(event.group),
    offset: start,
    count: end - start,
    id: messageIdPrefix(event.group, event.nonce) + start,
  };

  return JSON.stringify(
    Object.assign(
      common,
      event.kind === 'publish'
        ? { principal: event.principal, clientAddress: event.clientAddress || null }
        : {
            subscriptionId: event.subscriptionId,
            subscriptionTopic: event.subscriptionTopic,
            subscription: event.subscription,
            type: DeliveryType[event.type].toLowerCase(),
            attempt: event.attempt,
            outcome: event.outcome,
            status: event.status ?? null,
            error: event.error || null,
            delayMs: delayOf(event),
          },
    ),
  );
}

export class LogTopicWriter {
  private readonly lanes = new Map<GroupId, Lane>();
  private waitingBytes = 0;
  private readonly laneEnded = new Condition();
  private readonly losses: LossCount;

  constructor(
    env: Pick<Env, 'clock' | 'logger'>,
    private readonly parts: LogTopicParts,
  ) {
    this.losses = new LossCount(env, 'A log topic is not getting all its events');
  }

  /** It neither waits nor throws. */
  write(events: readonly LoggedEvent[]): void {
    const byTopic = new Map<TopicInfo, LoggedEvent[]>();

    for (const event of events) {
      const topic = this.parts.state.topicsById.get(topicIdOf(event.group));

      if (topic?.settings.logTopic) {
        const own = byTopic.get(topic) ?? [];

        own.push(event);
        byTopic.set(topic, own);
      }
    }

    byTopic.forEach((own, topic) => this.enqueue(topic, own));
  }

  whenIdle(signal: AbortSignal): Promise<void> {
    return this.laneEnded.until(() => this.lanes.size === 0, signal);
  }

  private enqueue(source: TopicInfo, events: readonly LoggedEvent[]): void {
    const { name, settings } = source;
    const refusal = this.parts.permits.whyNotLogged(source);
    const logTopic = this.parts.state.topicsByName.get(settings.logTopic);

    if (logTopic === undefined || refusal !== undefined) {
      this.losses.add(
        events.length,
        refusal ?? `The log topic ${quote(settings.logTopic)} has been deleted.`,
      );

      return;
    }

    const key = Buffer.from(name);
    const target = targetOf(logTopic, partitionForKey(key, logTopic.placements.length));
    const lane = this.lanes.get(target.group) ?? { target, records: new Queue(), bytes: 0 };

    for (const event of events) {
      if (lane.bytes >= MAX_LANE_BYTES || this.waitingBytes >= MAX_WAITING_BYTES) {
        this.losses.add(1, `The log topic ${quote(logTopic.name)} is not keeping up.`);
        continue;
      }

      for (const range of event.ranges) {
        const record = new MeasuredRecord({ key, value: jsonOf(event, range, name, this.parts.nodeId) });

        // One record that is too large would have its whole batch refused.
        if (record.size > logTopic.settings.maxMessageBytes) {
          this.losses.add(1, `An event is larger than ${quote(logTopic.name)} allows.`);
        } else {
          lane.records.push(record);
          lane.bytes += record.size;
          this.waitingBytes += record.size;
        }
      }
    }

    if (!this.lanes.has(target.group)) {
      this.lanes.set(target.group, lane);
      void this.send(lane);
    }
  }

  private async send(lane: Lane): Promise<void> {
    const { state, writes } = this.parts;
    const { topic, partition, group } = lane.target;

    while (lane.bytes > 0) {
      const batch = new BatchWriter(Math.min(lane.bytes, MAX_BATCH_BYTES));
      let bytes = 0;

      for (let record; bytes < MAX_BATCH_BYTES && (record = lane.records.shift()) !== undefined;) {
        batch.add(record);
        bytes += record.size;
      }

      try {
        await writes.appendOnBehalf(
          targetOf(state.latestOf(topic), partition),
          scanBatch(batch.finish()),
          -1,
        );
      } catch (error) {
        this.losses.add(batch.recordCount, messageOf(error));
      }

      lane.bytes -= bytes;
      this.waitingBytes -= bytes;
    }

    this.lanes.delete(group);
    this.laneEnded.notify();
  }
}
