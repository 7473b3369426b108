// Does to a cluster under load what docs/operations.md and docs/recovery.md tell an operator to.

import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { outputOf } from '../e2e/outside-programs.js';
import { eventually, ProcessCluster } from '../e2e/process-cluster.js';
import { OLD_BIN } from './old-release.js';
import { Shop } from './shop.js';

const PASSWORD = 'mind the lock gates';

export class Operator {
  /** By node, how many lines of its log have been looked at. */
  private readonly linesSeen = new Map<number, number>();

  private constructor(
    readonly cluster: ProcessCluster,
    readonly shop: Shop,
  ) {}

  static async begin(t): Promise<Operator> {
    const folder = t.testdir({ password: PASSWORD, secret: 'the lock keeper is asleep' });
    const token = `admin:${PASSWORD}`;
    const flags = {
      '--admin-password-file': join(folder, 'password'),
      '--cluster-secret-file': join(folder, 'secret'),
      '--push-allow': '127.0.0.1/32',
    };
    const serveArguments = Object.entries(flags).flat();
    const cluster = await ProcessCluster.start(t, { bin: OLD_BIN, serveArguments, credentials: { token } });
    const servers = cluster.ids.map((id) => cluster.address(id));

    return new Operator(cluster, await Shop.open(t, servers, token));
  }

  /** The load must get further while the node is down, and again once it is back. */
  async restart(t, id: number, bin: string, whileDown = async () => {}): Promise<void> {
    t.equal(await this.cluster.stop(id, 'SIGTERM'), 0, `node ${id} stops cleanly`);
    await this.shop.whenFurther();
    await whileDown();
    await this.start(id, bin);
    await this.shop.whenFurther();
  }

  /** Returns what the node logs from now on. */
  watchLog(id: number): () => string {
    const { length } = this.cluster.log(id);

    return () => this.cluster.log(id).slice(length);
  }

  wipe(id: number): Promise<void> {
    return rm(this.cluster.dataDir(id), { recursive: true });
  }

  async start(id: number, bin: string): Promise<void> {
    const { cluster } = this;
    const flags = ['--server', cluster.address(id), '--token', `admin:${PASSWORD}`, '--wait', '1m'];

    cluster.spawn(id, bin);
    await outputOf(process.execPath, [bin, 'cluster', 'health', ...flags]);
  }

  /** A node gets its partitions back a few seconds after it has caught up. Then each writes and pushes. */
  async whenEachLeads(): Promise<void> {
    const { cluster, shop } = this;

    await eventually(async () => {
      const { partitions } = await shop.client.admin.describeTopic('orders');

      return cluster.ids.every((id) => partitions.some(({ leader }) => leader === id));
    });
    await shop.whenFurther();
  }

  /** What the nodes have printed since the last call that is an error, as when a replica stops, or no log line at all. */
  takeComplaints(): string[] {
    return this.cluster.ids.flatMap((id) => {
      const lines = this.cluster.log(id).split('\n').slice(0, -1);
      const fresh = lines.slice(this.linesSeen.get(id));

      this.linesSeen.set(id, lines.length);

      return fresh
        .filter((line) => !line.startsWith('{') || ['error', 'fatal'].includes(JSON.parse(line).level))
        .map((line) => `node ${id}: ${line}`);
    });
  }
}
