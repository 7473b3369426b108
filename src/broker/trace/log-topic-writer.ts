// Sends events to their topics' log topics, as one JSON record for each run of offsets. The key is the name of the
// topic that they concern, so one node's events of one topic stay in order. That holds while partitions are added, since
// a topic's later events join the lane that has its earlier ones, and the lane is then placed again as a whole.

import type { Permits } from '../../access/permits.js';
import { messageOf, quote } from '../../base/error.js';
import { messageIdPrefix, type NodeId, partitionOf, topicIdOf } from '../../base/ids.js';
import { Queue } from '../../base/queue.js';
import type { Range } from '../../base/range-set.js';
import { KIB, MIB, SECOND_MS } from '../../base/units.js';
import { Condition, withTimeout } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { MetadataState, TopicInfo } from '../../metadata/state.js';
import { BatchWriter, MeasuredRecord } from '../../record/encode.js';
import { partitionForKey } from '../../record/partitioner.js';
import { isCountChange } from '../../record/placed-batch.js';
import { scanBatch } from '../../record/scan.js';
import { LossCount } from './loss-count.js';
import { targetOf } from '../target.js';
import type { WritePath } from '../write/write-path.js';
import { delayOf, type LoggedEvent } from './event-store.js';

const MAX_BATCH_BYTES = 512 * KIB;

/** Events are dropped while this much waits: for one partition, so that it cannot starve the others, and in all. */
const MAX_LANE_BYTES = 4 * MIB;
const MAX_WAITING_BYTES = 16 * MIB;

/** How long a lane waits for this node to learn the count of partitions that a leader has refused it for. */
const LEARN_TIMEOUT_MS = 30 * SECOND_MS;

export interface LogTopicParts {
  readonly nodeId: NodeId;
  readonly metadata: Metadata;
  readonly state: MetadataState;
  readonly permits: Permits;
  readonly writes: WritePath;
}

interface EventRecord {
  /** The name of the topic that the event concerns. */
  readonly source: string;
  readonly record: MeasuredRecord;
}

/** What waits for one partition, by one count of partitions. It has one batch in flight, and exists only for as long. */
interface Lane {
  readonly id: string;

  /** The log topic, with the count by which the records were placed. */
  readonly topic: TopicInfo;
  readonly partition: number;
  readonly records: Queue<EventRecord>;

  /** The entries of `lanesByKey` that lead here. */
  readonly keys: string[];
  bytes: number;
  isSending: boolean;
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
  private readonly lanes = new Map<string, Lane>();

  /** By the log topic's id and the source's name. */
  private readonly lanesByKey = new Map<string, Lane>();
  private waitingBytes = 0;
  private readonly laneEnded = new Condition();
  private readonly losses: LossCount;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'logger'>,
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
    const lane = this.laneFor(logTopic, name);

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
          lane.records.push({ source: name, record });
          lane.bytes += record.size;
          this.waitingBytes += record.size;
        }
      }
    }

    void this.send(lane);
  }

  private laneFor(topic: TopicInfo, source: string): Lane {
    const key = `${topic.id} ${source}`;
    const earlier = this.lanesByKey.get(key);

    if (earlier !== undefined) {
      return earlier;
    }

    const partition = partitionForKey(source, topic.placements.length);
    const id = `${topic.id} ${partition} of ${topic.placements.length}`;
    const lane = this.lanes.get(id) ?? {
      id,
      topic,
      partition,
      records: new Queue(),
      keys: [],
      bytes: 0,
      isSending: false,
    };

    lane.keys.push(key);
    this.lanes.set(id, lane);
    this.lanesByKey.set(key, lane);

    return lane;
  }

  /** Runs until the lane is empty or its count is out of date, unless it is running already. It never rejects. */
  private async send(lane: Lane): Promise<void> {
    if (lane.isSending) {
      return;
    }

    lane.isSending = true;

    while (lane.records.length > 0 && this.grownTopicOf(lane) === undefined) {
      await this.sendBatch(lane);
    }

    const grown = this.grownTopicOf(lane);

    this.lanes.delete(lane.id);
    lane.keys.forEach((key) => this.lanesByKey.delete(key));

    if (grown !== undefined) {
      this.placeAgain(grown, lane.records.drain());
    }

    this.laneEnded.notify();
  }

  /** The records stay in the lane until they are written or lost, so that a refused batch keeps its place in line. */
  private async sendBatch(lane: Lane): Promise<void> {
    const batch = new BatchWriter(Math.min(lane.bytes, MAX_BATCH_BYTES));
    let bytes = 0;

    for (let next; bytes < MAX_BATCH_BYTES && (next = lane.records.at(batch.recordCount)) !== undefined;) {
      batch.add(next.record);
      bytes += next.record.size;
    }

    try {
      await this.parts.writes.appendOwn(targetOf(this.parts.state.latestOf(lane.topic), lane.partition), {
        ...scanBatch(batch.finish()),
        partitionCount: lane.topic.placements.length,
      });
    } catch (error) {
      if (isCountChange(error) && (await this.learnsOfGrowth(lane))) {
        return;
      }

      this.losses.add(batch.recordCount, messageOf(error));
    }

    for (let left = batch.recordCount; left > 0; left -= 1) {
      lane.records.shift();
    }

    lane.bytes -= bytes;
    this.waitingBytes -= bytes;
  }

  /** The lane's log topic as it is now, if it has more partitions than the lane was placed by. */
  private grownTopicOf({ topic }: Lane): TopicInfo | undefined {
    const latest = this.parts.state.topicsById.get(topic.id);

    return latest !== undefined && latest.placements.length > topic.placements.length ? latest : undefined;
  }

  private learnsOfGrowth(lane: Lane): Promise<boolean> {
    return withTimeout(this.env.clock, LEARN_TIMEOUT_MS, [], (signal) =>
      this.parts.metadata.group.until(() => this.grownTopicOf(lane) !== undefined, signal),
    ).then(
      () => true,
      () => false,
    );
  }

  /** These records have been let in already, so a full lane drops none of them. */
  private placeAgain(topic: TopicInfo, waiting: readonly EventRecord[]): void {
    const lanes = new Set<Lane>();

    for (const each of waiting) {
      const lane = this.laneFor(topic, each.source);

      lane.records.push(each);
      lane.bytes += each.record.size;
      lanes.add(lane);
    }

    lanes.forEach((lane) => void this.send(lane));
  }
}
