// How far behind each consumer group is that this node coordinates. The partitions that a group reads may be anywhere,
// so this asks other nodes, and leaves out what they do not answer in time.

import { retentionOf } from '../../base/retention.js';
import { type GroupId, partitionOf, topicIdOf } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
import { withTimeout } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { MetadataState } from '../../metadata/state.js';
import { mapTargets } from '../admin/fan-out.js';
import type { ConsumerGroups } from '../consumer-groups.js';
import type { ReadPath } from '../read/read-path.js';
import type { Attachment } from '../read/cursor.js';
import { type Target, targetOf } from '../target.js';
import type { Lag } from './lag-survey.js';

const TIMEOUT_MS = 2 * SECOND_MS;

export interface GroupLag extends Pick<Lag, 'messages' | 'ageMs' | 'headroomMs'> {
  readonly group: string;
  readonly topic: string;
}

export class GroupLagSurvey {
  /** Spares a read while a group stands still, by partition and offset. */
  private appendTimes = new Map<string, number>();

  constructor(
    private readonly clock: Clock,
    private readonly state: MetadataState,
    private readonly groups: ConsumerGroups,
    private readonly reads: ReadPath,
  ) {}

  /** One for each group and topic. */
  async take(closed: AbortSignal): Promise<GroupLag[]> {
    const lags = new Map<string, GroupLag>();
    const attachments = new Map<GroupId, Promise<Attachment>>();
    const earlier = this.appendTimes;

    this.appendTimes = new Map();

    const add = async (
      target: Target & { name: string; offset: number },
      signal: AbortSignal,
    ): Promise<void> => {
      const attaching = attachments.get(target.group) ?? this.reads.seek(target, { at: 'start' }, signal);

      attachments.set(target.group, attaching);

      const attachment = await attaching;
      const { count, firstOffset: offset } = await this.reads.backlogFrom(
        target,
        attachment,
        target.offset,
        signal,
      );
      const ageMs =
        offset === undefined ? 0 : await this.ageOf(target.group, attachment, { offset, earlier }, signal);
      const key = `${target.topic.id} ${target.name}`;
      const lag = lags.get(key) ?? {
        group: target.name,
        topic: target.topic.name,
        messages: 0,
        ageMs: 0,
        headroomMs: Infinity,
      };

      lag.messages += count;
      lag.ageMs = Math.max(lag.ageMs, ageMs);
      lag.headroomMs =
        lag.messages === 0
          ? Infinity
          : Math.max(retentionOf(target.topic.settings).retentionMs - lag.ageMs, 0);
      lags.set(key, lag);
    };

    await withTimeout(this.clock, TIMEOUT_MS, [closed], (signal) =>
      mapTargets(this.committed(), (target) => add(target, signal).catch(() => {})),
    );

    return [...lags.values()];
  }

  private committed(): (Target & { name: string; offset: number })[] {
    return this.groups.local().flatMap((coordinator) =>
      coordinator.names.flatMap((name) =>
        coordinator.offsetsOf(name).flatMap(({ partition, offset }) => {
          const topic = this.state.topicsById.get(topicIdOf(Number(partition)));
          const index = partitionOf(Number(partition));

          return topic?.placements[index] ? { ...targetOf(topic, index), name, offset: Number(offset) } : [];
        }),
      ),
    );
  }

  private async ageOf(
    partition: GroupId,
    { source, run }: Attachment,
    { offset, earlier }: { offset: number; earlier: ReadonlyMap<string, number> },
    signal: AbortSignal,
  ): Promise<number> {
    const key = `${run} ${offset}`;
    const pull = {
      offset,
      endOffset: offset + 1,
      skipExpired: true,
      maxBytes: 1,
      maxRecords: 1,
      maxWaitMs: 0,
    };
    const appendTimeMs =
      this.appendTimes.get(key) ??
      earlier.get(key) ??
      (await source.pull(partition, run, pull, signal)).batches[0]?.appendTimeMs ??
      this.clock.wallMs();

    this.appendTimes.set(key, appendTimeMs);

    return Math.max(this.clock.wallMs() - appendTimeMs, 0);
  }
}
