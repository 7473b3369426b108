// Keeps every node running, as a service manager would, except while a fault holds it down.

import type { SimCluster } from './sim-cluster.js';
import type { Trace } from './trace.js';

const RESTART_INTERVAL_MS = 250;

/** A node that is still asking to join by then is given another node to ask, as its own may be gone. */
const JOIN_PATIENCE_MS = 5000;

export class Supervisor {
  /** By node: the fault of its disk, which must be set up again for each process. */
  readonly diskFaults = new Map<number, () => void>();
  private readonly holds: number[] = [];

  constructor(
    private readonly cluster: SimCluster,
    private readonly trace: Trace,
  ) {}

  async run(): Promise<never> {
    for (;;) {
      this.cluster.ids.forEach((node) => this.startIfDue(node));
      await this.cluster.sleep(RESTART_INTERVAL_MS);
    }
  }

  /** The node is not started until the function that this returns is called. */
  holdDown(node: number): () => void {
    this.holds.push(node);

    return () => {
      this.holds.splice(this.holds.indexOf(node), 1);
      this.startIfDue(node);
    };
  }

  private startIfDue(node: number): void {
    const machine = this.cluster.machine(node);

    if (machine.process !== undefined || machine.role === undefined || this.holds.includes(node)) {
      return;
    }

    this.trace.note(`node ${node} starts`);
    this.diskFaults.get(node)?.();
    this.cluster.start(node).catch((error) => {
      this.trace.count('branch: a node cannot start', `${node} ${error.message}`);
      this.trace.judgeCause(`Node ${node} cannot start`, error);
    });

    const { process } = machine;

    this.cluster.clock.after(JOIN_PATIENCE_MS, () => {
      if (machine.role === 'joiner' && machine.process === process && process.node === undefined) {
        this.cluster.kill(node);
      }
    });
  }
}
