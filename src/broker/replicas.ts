// Keeps this node's replicas as the metadata says they should be: opens those placed here, removes those of deleted
// topics, and runs retention.

import { messageOf } from '../base/error.js';
import { type GroupId, groupIdOf, type NodeId, partitionOf, topicIdOf } from '../base/ids.js';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import { sleep } from '../base/wait.js';
import type { Env } from '../env/env.js';
import type { Metadata } from '../metadata/metadata.js';
import type { TopicInfo } from '../metadata/state.js';
import { Replica } from '../partition/replica.js';
import type { GroupHost } from '../replication/host.js';

const FOLDER = 'partitions';
const CONCURRENT_DISK_JOBS = 8;
const SWEEP_INTERVAL_MS = SECOND_MS;

function pathOf(group: GroupId): string {
  return `${FOLDER}/${topicIdOf(group)}-${partitionOf(group)}`;
}

function groupOfFolder(name: string): GroupId | undefined {
  const [topicId, partition] = name.split('-').map(Number);
  const group = groupIdOf(topicId ?? NaN, partition ?? NaN);

  return Number.isSafeInteger(group) && pathOf(group) === `${FOLDER}/${name}` ? group : undefined;
}

export class Replicas {
  private readonly replicas = new Map<GroupId, Replica>();

  /** Why each of these could not be opened. Its files are left as they are. */
  private readonly unopened = new Map<GroupId, string>();

  /** Every group that has something on this disk. */
  private readonly stored = new Set<GroupId>();
  private readonly diskJobs = new Limiter(CONCURRENT_DISK_JOBS);
  private strangeFolders: string[] = [];

  constructor(
    private readonly env: Env,
    private readonly nodeId: NodeId,
    private readonly host: GroupHost,
    private readonly metadata: Metadata,
  ) {}

  /** The replica, if it is here and running. */
  get(group: GroupId): Replica | undefined {
    const replica = this.replicas.get(group);

    return replica?.group.stopped ? undefined : replica;
  }

  all(): Replica[] {
    return [...this.replicas.values()];
  }

  failures(): Map<GroupId, string> {
    const stopped = this.all().flatMap(({ group }) =>
      group.stopped ? [[group.id, messageOf(group.stopped.cause ?? group.stopped)] as const] : [],
    );

    return new Map([...this.unopened, ...stopped]);
  }

  /** Opens what the node had when it stopped. */
  async load(signal: AbortSignal): Promise<void> {
    const { disk } = this.env;

    await disk.makeDirectory(FOLDER);
    await disk.syncDirectory('');

    const folders = await disk.list(FOLDER);
    const groups = [...folders.map(groupOfFolder), ...this.host.storedGroups];

    this.strangeFolders = folders.filter((name) => groupOfFolder(name) === undefined);
    groups.forEach((group) => group && this.stored.add(group));
    await this.reconcile(signal);
  }

  /** Follows the metadata until the signal is aborted. */
  async follow(signal: AbortSignal): Promise<void> {
    const { state, group } = this.metadata;

    for (;;) {
      const { version } = state;

      await this.reconcile(signal);
      await group.until(() => state.version !== version, signal);
    }
  }

  /** Runs retention until the signal is aborted. */
  async sweep(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(this.env.clock, SWEEP_INTERVAL_MS, signal);
      this.metadata.compact();

      for (const replica of this.replicas.values()) {
        replica.followSettings();
        replica.rollIfDue();
      }

      const due = this.all().filter((replica) => replica.hasExpiredSegments);

      // Retention may have been lengthened while this node was away, so nothing is removed on old settings.
      if (due.length > 0 && !(await this.metadata.refresh(signal)).isStale) {
        due.forEach((replica) => replica.removeExpiredSegments());
      }
    }
  }

  /** Names the folders that nothing claims. They are left alone. The metadata must be current. */
  reportUnclaimed(): void {
    const { state } = this.metadata;
    const unclaimed = [...this.stored].filter((group) => {
      const placement = state.topicsById.get(topicIdOf(group))?.placements[partitionOf(group)];

      return !state.isDeleted(topicIdOf(group)) && !placement?.includes(this.nodeId);
    });

    for (const path of [
      ...this.strangeFolders.map((name) => `${FOLDER}/${name}`),
      ...unclaimed.map(pathOf),
    ]) {
      this.env.logger.warn({ path }, 'No topic claims this folder; it is left alone');
    }
  }

  private async reconcile(signal: AbortSignal): Promise<void> {
    const { state } = this.metadata;
    const deleted = [...this.stored].filter((group) => state.isDeleted(topicIdOf(group)));
    const jobs = deleted.map((group) => () => this.destroy(group));

    // A restart must not replay the metadata to before the delete, and make the topic again, empty.
    if (deleted.length > 0) {
      await this.host.storeCommitHints();
    }

    for (const topic of state.topicsById.values()) {
      topic.placements.forEach((placement, partition) => {
        const group = groupIdOf(topic.id, partition);

        if (this.replicas.has(group)) {
          this.replicas.get(group)?.followSettings();
        } else if (placement.includes(this.nodeId) && !this.unopened.has(group)) {
          jobs.push(() => this.open(topic, group, placement));
        }
      });
    }

    await Promise.all(jobs.map((job) => this.diskJobs.run(async () => (signal.aborted ? undefined : job()))));
  }

  private async open(topic: TopicInfo, id: GroupId, founders: readonly NodeId[]): Promise<void> {
    let latest = topic;

    // A replica outlives its topic for a moment.
    const currentTopic = (): TopicInfo => (latest = this.metadata.state.topicsById.get(topic.id) ?? latest);

    this.stored.add(id);

    try {
      const spec = { id, path: pathOf(id), founders, topic: currentTopic };

      this.replicas.set(id, await Replica.open(this.env.clock, this.host, spec));
    } catch (error) {
      this.unopened.set(id, messageOf(error));
      this.env.logger.error(
        { topic: topic.name, partition: partitionOf(id), err: error },
        'A replica cannot be opened',
      );
    }
  }

  private async destroy(group: GroupId): Promise<void> {
    this.replicas.delete(group);
    this.unopened.delete(group);

    try {
      await this.host.destroy(group, pathOf(group));
      this.stored.delete(group);
    } catch (error) {
      this.env.logger.error(
        { path: pathOf(group), err: error },
        "A deleted topic's folder cannot be removed",
      );
    }
  }
}
