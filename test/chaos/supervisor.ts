// Keeps the nodes running, as a service manager would, except while a fault holds one down.

import type { ProcessCluster } from '../e2e/process-cluster.js';

const RESTART_INTERVAL_MS = 500;
const ORDERLY_STOP_LIMIT_MS = 30_000;

export class Supervisor {
  private readonly heldDown = new Set<number>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly cluster: ProcessCluster,
    private readonly onExit: (node: number) => void,
  ) {}

  start(): void {
    this.cluster.ids.forEach((id) => this.cluster.spawn(id));
    this.timer = setInterval(() => this.restartExited(), RESTART_INTERVAL_MS);
  }

  /** Stops the nodes, does the work, and starts them again. */
  async whileDown(ids: number[], signal: 'SIGKILL' | 'SIGTERM', work: () => Promise<unknown>): Promise<void> {
    ids.forEach((id) => this.heldDown.add(id));
    await Promise.all(ids.map((id) => this.stop(id, signal)));
    await work();

    for (const id of ids) {
      this.heldDown.delete(id);

      if (this.timer !== undefined) {
        this.cluster.spawn(id);
      }
    }
  }

  /** From now on the node may end, and is not started again. */
  release(id: number): void {
    this.heldDown.add(id);
  }

  /** A fault that meets a process which is still loading its code proves nothing. */
  async whenListening(): Promise<void> {
    for (const id of this.cluster.ids) {
      const client = await this.cluster.connect([id]);

      await client.close();
    }
  }

  /** No node is started after this. */
  retire(): void {
    clearInterval(this.timer);
    this.timer = undefined;
  }

  async stop(id: number, signal: 'SIGKILL' | 'SIGTERM'): Promise<void> {
    let hasHung = false;
    const limit = setTimeout(() => {
      hasHung = true;
      void this.cluster.stop(id);
    }, ORDERLY_STOP_LIMIT_MS);

    await this.cluster.stop(id, signal);
    clearTimeout(limit);

    if (hasHung) {
      throw new Error(`Node ${id} did not stop on ${signal}.`);
    }
  }

  private restartExited(): void {
    for (const id of this.cluster.ids) {
      if (!this.heldDown.has(id) && !this.cluster.isRunning(id)) {
        this.onExit(id);
        this.cluster.spawn(id);
      }
    }
  }
}
