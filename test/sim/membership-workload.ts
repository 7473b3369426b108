// Adds, drains and removes nodes, rebalances, and changes topics' replicas. It waits for no move, so that they overlap.

import type { Client } from '../../src/client/client.js';
import type { NodeDescription } from '../../src/client/admin/cluster.js';
import { NodeState } from '../../src/gen/towpath/v1/cluster_pb.js';
import type { MetadataState } from '../../src/metadata/state.js';
import type { Supervisor } from './supervisor.js';
import type { TopicWorkload, WorkloadParts } from './topic-workload.js';

const CALL_OPTIONS = { timeoutMs: 4000 };
const EXPECTED_REFUSALS = [
  'NOT_ENOUGH_NODES',
  'NODE_NOT_FOUND',
  'TOPIC_NOT_FOUND',
  'INVALID_ARGUMENT',
  'DATA_DAMAGED',
];

/** A node that is removed while it is down comes back after this long, unless it has left or died by then. */
const LONGEST_ABSENCE_MS = 12_000;

export class MembershipWorkload {
  /** The latest node that was lost for good while it was leaving. */
  dead: number | undefined;

  /** The nodes whose removal has been asked for, and which have not been seen gone. */
  private readonly leaving = new Set<number>();

  constructor(
    private readonly parts: WorkloadParts,
    private readonly topics: TopicWorkload,
    private readonly supervisor: Supervisor,
    private readonly client: Client,
  ) {}

  async run(isOver: () => boolean): Promise<void> {
    const { cluster, random, trace } = this.parts;
    const longestGapMs = random.pick([1500, 4000, 10_000]);
    const actions = {
      join: () => this.join(),
      resize: () => this.resize(),
      rebalance: () => this.client.admin.rebalanceCluster(CALL_OPTIONS),
      drain: () => this.drain(),
      remove: () => this.remove(),
    };

    void this.switchOffTheGone();

    for (
      await cluster.sleep(random.below(longestGapMs));
      !isOver();
      await cluster.sleep(random.below(longestGapMs))
    ) {
      const name = cluster.ids.length < 3 && random.oneIn(2) ? 'join' : random.pick(Object.keys(actions));

      try {
        if ((await actions[name]()) !== undefined) {
          trace.count(`membership: ${name}`);
        }
      } catch (thrown) {
        const error = trace.countError(name, thrown);

        if (!error.retryable && !EXPECTED_REFUSALS.includes(error.reason)) {
          throw error;
        }
      }
    }
  }

  /** What is left to do in a cluster that calls itself healthy. */
  findUntidiness(nodes: readonly NodeDescription[]): string[] {
    const { cluster, damage } = this.parts;
    const countOf = (test: (node: NodeDescription) => boolean): number => nodes.filter(test).length;
    const voterCount =
      countOf(({ state }) => state === 'active') >= 5 ? 5 : nodes.length >= 3 ? 3 : undefined;
    const leftovers = damage.partitions.flatMap(({ folder, holders }) =>
      cluster.ids
        .filter((id) => !holders.includes(id) && cluster.machine(id).disk.paths(folder).length > 0)
        .map((id) => `${folder} is still on node ${id}.`),
    );

    return [
      ...leftovers,
      ...(nodes.map(({ id }) => id).join() === cluster.ids.join()
        ? []
        : [`Machines ${cluster.ids.join()} are on.`]),
      ...([undefined, countOf(({ metadataVoter }) => metadataVoter)].includes(voterCount)
        ? []
        : [`There should be ${voterCount} voters.`]),
    ];
  }

  /** The latest that any running node knows. */
  private get state(): MetadataState | undefined {
    return this.parts.cluster.states.toSorted((left, right) => right.roster.epoch - left.roster.epoch)[0];
  }

  private join(): number | undefined {
    const { cluster, random, trace } = this.parts;
    const spares = [...cluster.machines.values()].filter(
      ({ id, role, process }) => !role && !process && !this.leaving.has(id),
    );

    if (spares.length === 0) {
      return undefined;
    }

    const { id } = random.pick(spares);

    trace.note(`node ${id} joins`);
    cluster.enlist(id);
    this.dead = this.dead === id ? undefined : this.dead;

    return id;
  }

  private resize(): Promise<unknown> {
    const { cluster, random, trace } = this.parts;
    const change = {
      name: random.pick(this.topics.live).name,
      replicas: random.between(1, Math.min(cluster.ids.length, 5)),
    };

    trace.note(`resizing ${JSON.stringify(change)}`);

    return this.client.admin.alterTopic(change, CALL_OPTIONS);
  }

  private drain(): Promise<unknown> | undefined {
    const { cluster, random, trace } = this.parts;
    const id = random.pick(cluster.ids);
    const cancel = this.state?.nodes.get(id)?.state === NodeState.DRAINING;

    trace.note(`${cancel ? 'undraining' : 'draining'} node ${id}`);

    return this.leaving.has(id) ? undefined : this.client.admin.drainNode(id, { cancel, ...CALL_OPTIONS });
  }

  /** It leaves two nodes that have joined, so that a wipe stays within the promise. */
  private async remove(): Promise<number | undefined> {
    const { cluster, random, trace } = this.parts;
    const id = random.pick(cluster.ids);
    const staying = cluster
      .others(id)
      .filter((other) => !this.leaving.has(other) && this.state?.nodes.get(other)?.address);

    if (staying.length < 2 || this.leaving.has(id) || !this.state?.nodes.has(id)) {
      return undefined;
    }

    trace.note(`removing node ${id}`);
    this.leaving.add(id);

    if (random.oneIn(2)) {
      void this.takeDown(id);
    }

    // An attempt of unknown outcome could remove a later node of the same id.
    for (let isRepeat = false; ; isRepeat = true) {
      try {
        await this.client.admin.removeNode(id, CALL_OPTIONS);

        return id;
      } catch (error) {
        if (error.reason === 'NOT_ENOUGH_NODES') {
          this.leaving.delete(id);
        }

        if (!error.retryable) {
          throw error;
        }

        trace.countError(isRepeat ? 'remove again' : 'remove', error);
      }
    }
  }

  /** Once the metadata does without the node, it may die for good, with whatever it alone still holds. */
  private async takeDown(id: number): Promise<void> {
    const { cluster, random, damage, trace } = this.parts;
    const release = this.supervisor.holdDown(id);

    cluster.kill(id);
    await cluster.sleep(random.below(LONGEST_ABSENCE_MS));

    const votes = cluster.ids.some((other) => {
      const group = cluster.machine(other).process?.node?.foundations.metadata.group;

      return other !== id && (group === undefined || group.membership.voters.includes(id));
    });

    if (
      !votes &&
      this.leaving.has(id) &&
      this.state?.nodes.get(id)?.state === NodeState.LEAVING &&
      damage.mayForget(id)
    ) {
      const heldBefore = damage.heldEntries();

      trace.count('membership: a node dies for good', `${id}`);
      cluster.wipe(id);
      cluster.switchOff(id);
      damage.noteWipe(id, heldBefore);
      this.dead = id;
    }

    release();

    while (this.dead === id && this.leaving.has(id) && !this.state?.nodes.get(id)?.isDead) {
      await this.client.admin
        .removeNode(id, { dead: true, ...CALL_OPTIONS })
        .catch((error) => trace.countError('give up', error));
      await cluster.sleep(500);
    }
  }

  /** A node that was away may never hear that it has been removed. */
  private async switchOffTheGone(): Promise<never> {
    const { cluster, random, trace } = this.parts;

    for (;;) {
      await cluster.sleep(random.between(500, 3000));

      for (const id of this.leaving) {
        const views = cluster.others(id).map((other) => cluster.machine(other).process?.node);

        if (views.every((node) => node?.isReady && !node.foundations.metadata.state.nodes.has(id))) {
          trace.count('membership: a node has left', `${id}`);
          cluster.switchOff(id);
          this.leaving.delete(id);
        }
      }
    }
  }
}
