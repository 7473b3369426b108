// Follows where each partition is, by the metadata of all the nodes, which may know more than a client has heard.

import { destinationOf, holdersOf, type Placement } from '../../src/metadata/cluster/placement.js';
import type { SimCluster } from './sim-cluster.js';
import { folderOf } from './stored-log.js';

export class Partition {
  /** Each placement that it has had, and until when. A target that was replaced may be reached until the move ends. */
  private readonly past: { placement: Placement; untilMs: number }[] = [];

  constructor(
    readonly topic: string,
    readonly id: number,
    readonly folder: string,
    public placement: Placement,
  ) {}

  /** The nodes whose copies count. */
  get holders(): readonly number[] {
    return holdersOf(this.placement);
  }

  /** The fewest voters that it may have had at any time since then. */
  fewestVotersSince(sinceMs: number): number {
    return Math.min(...this.lineupsSince(sinceMs).map(({ length }) => length));
  }

  /** The nodes that may have been its only voter at some time since then. */
  soleVotersSince(sinceMs: number): number[] {
    return this.lineupsSince(sinceMs).flatMap((lineup) => (lineup.length === 1 ? lineup : []));
  }

  see(placement: Placement, nowMs: number): void {
    const ageOf = ({ epoch, move }: Placement): number => 2 * epoch + Number(move === undefined);

    if (ageOf(placement) > ageOf(this.placement)) {
      this.past.push({ placement: this.placement, untilMs: Infinity });

      if (placement.move === undefined || placement.floor?.index !== this.placement.floor?.index) {
        this.past.forEach((earlier) => (earlier.untilMs = Math.min(earlier.untilMs, nowMs)));
      }

      this.placement = placement;
    }
  }

  private lineupsSince(sinceMs: number): (readonly number[])[] {
    return [...this.past.filter(({ untilMs }) => untilMs >= sinceMs), this].flatMap(({ placement }) => [
      placement.replicas,
      destinationOf(placement),
      ...(placement.move?.soleVoters.map((node) => [node]) ?? []),
    ]);
  }
}

export class PartitionWatch {
  private readonly byFolder = new Map<string, Partition>();
  private readonly versions = new WeakMap<object, number>();

  constructor(private readonly cluster: SimCluster) {}

  get all(): Partition[] {
    this.look();

    return [...this.byFolder.values()];
  }

  in(folder: string): Partition | undefined {
    this.look();

    return this.byFolder.get(folder);
  }

  look(): void {
    const { states, clock } = this.cluster;

    for (const state of states.filter((one) => this.versions.get(one) !== one.topicsVersion)) {
      this.versions.set(state, state.topicsVersion);

      for (const { id, name, placements } of state.topicsById.values()) {
        placements.forEach((placement, number) => {
          const folder = folderOf(id, number);
          const partition = this.byFolder.get(folder) ?? new Partition(name, number, folder, placement);

          partition.see(placement, clock.monotonicMs());
          this.byFolder.set(folder, partition);
        });
      }
    }
  }
}
