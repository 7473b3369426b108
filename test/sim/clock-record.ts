// Knows the promise about clocks: wrong ones excuse nothing until they are a majority of some node's cluster.

import { SECOND_MS } from '../../src/base/units.js';
import { PRECISION_MS } from '../../src/broker/clock/cluster-clock.js';
import { membersIn } from '../../src/metadata/cluster/roster.js';
import type { SimCluster } from './sim-cluster.js';

/** A reading counts for this long, though its clock has been set right. */
const READING_LIFE_MS = 6 * SECOND_MS;
const LOOK_INTERVAL_MS = 250;

export class ClockRecord {
  private hasHadWrongMajority = false;

  /** A node that starts among wrong clocks may not know which are right, and stamps by the latest. */
  private hasHadStartInDoubt = false;
  private readonly skewRangeMs = { least: 0, most: 0 };
  private readonly wrongUntilMs = new Map<number, number>();
  private readonly seenProcesses = new WeakSet<object>();

  constructor(private readonly cluster: SimCluster) {}

  /** By how much a record may be stamped too early, or expire before its time. */
  get earlyByMs(): number {
    const spreadMs = this.skewRangeMs.most - this.skewRangeMs.least;

    return this.hasHadWrongMajority ? spreadMs : Math.min(spreadMs, 2 * PRECISION_MS);
  }

  /** By how much it may be stamped too late. A node's first poll of its peers may be slow. */
  get lateByMs(): number {
    return (
      (this.hasHadWrongMajority || this.hasHadStartInDoubt ? this.skewRangeMs.most : 0) + READING_LIFE_MS
    );
  }

  async watch(isOver: () => boolean): Promise<void> {
    for (; !isOver(); await this.cluster.sleep(LOOK_INTERVAL_MS)) {
      this.look();
    }
  }

  look(): void {
    const { machines, clock } = this.cluster;
    const isWrong = (id: number): boolean => (this.wrongUntilMs.get(id) ?? -1) >= clock.monotonicMs();

    for (const { id, skewMs } of machines.values()) {
      this.skewRangeMs.least = Math.min(this.skewRangeMs.least, skewMs);
      this.skewRangeMs.most = Math.max(this.skewRangeMs.most, skewMs);

      if (skewMs !== 0) {
        this.wrongUntilMs.set(id, clock.monotonicMs() + READING_LIFE_MS);
      }
    }

    for (const { id, process } of [...machines.values()].filter((machine) => machine.process?.node)) {
      const { mesh, metadata } = process.node.foundations;
      const members = [...new Set([id, ...mesh.peers, ...membersIn(metadata.state.roster.nodes)])];
      const wrongCount = members.filter(isWrong).length;

      this.hasHadWrongMajority ||= wrongCount > members.length / 2;
      this.hasHadStartInDoubt ||= wrongCount > 0 && !this.hasHeardAll(process);
    }
  }

  private hasHeardAll(process): boolean {
    const { linked, peers } = process.node.foundations.mesh;

    if (linked.length === peers.length) {
      this.seenProcesses.add(process);
    }

    return this.seenProcesses.has(process);
  }
}
