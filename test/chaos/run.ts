// One chaos run: start, faults under load, healing, and the verdict.

import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { KIB, MIB, SECOND_MS } from '../../src/base/units.js';
import { checkHistory, describeAnomalies } from '../checker/check.js';
import { History } from '../checker/history.js';
import { eventually, type ProcessCluster } from '../e2e/process-cluster.js';
import { FakeRandom } from '../sim/fake-random.js';
import { Damage } from './damage.js';
import { Faults, whenWritten } from './faults.js';
import { ChaosFeatures } from './features.js';
import { Groups } from './groups.js';
import { ChaosKafka } from './kafka.js';
import { CARD } from './ledger.js';
import { type Gauge, kilobytesIn, Levels, processGauges, stillClimbing } from './levels.js';
import { NodeLogs } from './node-logs.js';
import { PeerLinks } from './peer-links.js';
import { Pipeline } from './pipeline.js';
import type { Findings } from './report.js';
import { SmallDisk } from './small-disk.js';
import { readStoredReplica } from './stored-replica.js';
import { Supervisor } from './supervisor.js';
import { Tally } from './tally.js';
import { Workload } from './workload.js';

/** Room for the load several times over, since a repair keeps the damaged files until it is done. */
const DISK_BASE_BYTES = 48 * MIB;
const DISK_BYTES_PER_SECOND = 200 * KIB;

/** Time for several passes of the scrub. */
const REPAIR_LIMIT_MS = 90 * SECOND_MS;

export interface RunOptions {
  /** The run goes on beyond this until every kind of fault has happened. */
  readonly durationMs: number;

  /** Fixes the order of the faults and their draws. The timing of real processes still varies. */
  readonly seed: string;
  readonly canMount: boolean;

  /** Spares one node every stop and all damage, and demands that what it holds levels off. */
  readonly isSoak: boolean;
  readonly note: (text: string) => void;
}

export class ChaosRun {
  private readonly history = new History(Date.now);
  private readonly links = new PeerLinks();
  private readonly random: FakeRandom;
  private readonly supervisor: Supervisor;
  private readonly workload: Workload;
  private readonly groups: Groups;
  private readonly kafka: ChaosKafka;
  private readonly features: ChaosFeatures;
  private readonly pipeline: Pipeline;
  private readonly damage: Damage;
  private readonly logs: NodeLogs;
  private readonly faultCounts = new Tally();
  private readonly unexplainedExits: string[] = [];
  private faults: Faults | undefined;
  private smallDisk: SmallDisk | undefined;
  private soak: Levels | undefined;

  constructor(
    private readonly cluster: ProcessCluster,
    private readonly options: RunOptions,
  ) {
    this.random = new FakeRandom(options.seed);
    this.workload = new Workload(cluster, this.history, this.random.fork());
    this.groups = new Groups(cluster, this.random.fork());
    this.kafka = new ChaosKafka(
      cluster,
      this.history,
      this.random.fork(),
      this.workload.lanes,
      this.groups.events,
    );
    this.pipeline = new Pipeline(cluster);
    this.damage = new Damage(cluster, this.random.fork());
    this.features = new ChaosFeatures(cluster, new FakeRandom(`features ${options.seed}`));
    this.logs = new NodeLogs(cluster);
    this.supervisor = new Supervisor(cluster, (node) => {
      options.note(`node ${node} exited by itself`);
      this.faultCounts.add('(a node exited by itself, and was restarted)');

      if (!this.faults?.explainsExit(node)) {
        this.unexplainedExits.push(`Node ${node} exited by itself, with no harm to its disk.`);
      }
    });
  }

  /** Throws if the cluster fails to recover. What it did to the data is in `findings`. */
  async perform(): Promise<void> {
    await this.inflict(await this.start());
    this.soak?.stop();
    await this.settle();
    await this.readReplicas();
    await this.searchForCards();
  }

  /** An unfinished run has no final replicas, so its history cannot be judged. */
  findings(isFinished: boolean): Findings {
    const { history, logs, workload, groups, kafka, features, pipeline } = this;
    const levels = this.soak?.levels ?? [];

    logs.catchUp();
    logs.elections.forEach(({ group, term, node }) => history.leader(group, term, node));

    const verdict = isFinished ? checkHistory(history) : undefined;
    const ofGroups = isFinished ? groups.judge(history) : undefined;
    const ofFeatures = isFinished ? features.judge() : undefined;
    const ofKafka = kafka.workload.judge();
    const anomalies = [verdict, ofKafka, ...(ofGroups?.verdicts ?? []), ...(ofFeatures?.verdicts ?? [])]
      .filter((one) => one?.anomalies.length)
      .map(describeAnomalies);

    return {
      faults: this.faultCounts,
      logMessages: logs.messages,
      clientErrors: workload.errors,
      stalls: this.faults?.stalls ?? [],
      groupEvents: groups.events,
      featureEvents: features.events,
      pipelineErrors: pipeline.errors,
      levels,
      totals: verdict && {
        ...verdict.totals,
        ...ofGroups.totals,
        ...ofKafka.totals,
        ...ofFeatures.totals,
        ...pipeline.ledger.totals(),
      },
      failures: [
        ...anomalies,
        ...this.unexplainedExits.slice(0, 5),
        ...logs.bugs.slice(0, 5),
        ...workload.surprises.slice(0, 5),
        ...groups.surprises.slice(0, 5),
        ...kafka.surprises.slice(0, 5),
        ...features.surprises.slice(0, 5),
        ...pipeline.ledger.problems.slice(0, 5),
        ...(isFinished ? [...pipeline.ledger.losses().slice(0, 5), ...stillClimbing(levels)] : []),
      ],
    };
  }

  /** May be called at any point. */
  async close(): Promise<void> {
    this.supervisor.retire();
    this.workload.abandon();
    this.groups.abandon();
    this.kafka.workload.abandon();
    this.features.abandon();
    this.pipeline.abandon();
    this.soak?.stop();
    await Promise.all(this.cluster.ids.map((id) => this.cluster.stop(id)));
    this.links.close();
    this.smallDisk?.unmount();
    await this.cluster.close();
  }

  private async start(): Promise<Faults> {
    const { cluster, supervisor, links, damage, logs, workload, random } = this;
    const { durationMs, canMount, isSoak, note } = this.options;
    const spared = isSoak ? random.pick(cluster.ids) : undefined;
    const mortals = cluster.ids.filter((id) => id !== spared);
    const node = random.pick(mortals);
    const diskBytes = DISK_BASE_BYTES + Math.ceil(durationMs / SECOND_MS) * DISK_BYTES_PER_SECOND;
    const smallDisk = canMount ? new SmallDisk(node, cluster.dataDir(node), diskBytes) : undefined;

    this.smallDisk = smallDisk;
    await links.interpose(cluster);
    supervisor.start();
    await cluster.whenHealthy();
    await workload.start();
    await this.groups.start();
    this.kafka.start();
    await this.features.start();
    await this.pipeline.start();
    await whenWritten(workload.lanes, Date.now());

    if (spared !== undefined) {
      note(`node ${spared} is spared`);
      this.soak = new Levels([...processGauges(cluster.processId(spared)), ...this.diskGauges(spared)]);
    }

    this.faults = new Faults({
      cluster,
      mortals,
      supervisor,
      links,
      damage,
      smallDisk,
      logs,
      workload,
      random,
      note,
    });

    return this.faults;
  }

  private diskGauges(node: number): Gauge[] {
    const trimmed = this.workload.lanes.filter(({ settings }) => settings.retentionBytes !== undefined);
    const expiring = [...this.pipeline.folderPrefixes, ...trimmed.map(({ folder }) => `${folder}/`)];
    const gauge = (name: string, mustLevel: boolean, prefixes: string[]): Gauge => ({
      name: `${name}, kB`,
      mustLevel,
      read: () =>
        kilobytesIn(this.cluster.dataDir(node), (path) => prefixes.some((prefix) => path.startsWith(prefix))),
    });

    return [
      gauge('topics with retention', true, expiring),
      gauge('metadata, which is compacted by the MiB', false, ['metadata/']),
      gauge('history, which is kept for days', false, ['history/']),
      gauge('all, with the topics that the checker needs whole', false, ['']),
    ];
  }

  /** Deals the faults like cards, so that each comes once before any comes again. */
  private async inflict({ byName }: Faults): Promise<void> {
    const endMs = Date.now() + this.options.durationMs;
    const untried = new Set(Object.keys(byName));
    let deck: string[] = [];

    while (Date.now() < endMs || untried.size > 0) {
      if (deck.length === 0) {
        deck = this.random.shuffled(untried.size > 0 ? [...untried] : Object.keys(byName));
      }

      const name = deck.pop() as string;

      await this.supervisor.whenListening();
      this.options.note(`FAULT ${name}`);

      if ((await byName[name]()) !== false) {
        this.faultCounts.add(name);
        untried.delete(name);
      }

      await pause(this.random.between(100, 1000));
    }
  }

  /** Demands health, new writes in every partition, and readers and groups that catch up with them. */
  private async settle(): Promise<void> {
    const { cluster, workload } = this;

    this.options.note('Healing');
    await cluster.whenHealthy();
    await whenWritten(workload.lanes, Date.now());
    await Promise.all([workload.stopWriting(), this.kafka.stopWriting()]);
    await eventually(() =>
      workload.lanes.every(({ followedOffset, promises }) => followedOffset > (promises.at(-1)?.offset ?? 0)),
    );
    await workload.stopReading();
    await Promise.all([this.groups.finish(this.options.durationMs), this.features.finish()]);
    await this.kafka.finish();
    await this.pipeline.finish();
  }

  /** A node may serve a read from another's replica, so only its files show what it holds. */
  private async readReplicas(): Promise<void> {
    const { cluster, workload, supervisor } = this;

    this.options.note('Reading every replica');

    for (const node of cluster.ids) {
      await workload.readAllThrough(node);
    }

    await eventually(async () => {
      const wound = (await this.damage.openWounds()).find(({ kind }) => kind === 'segment');

      return wound === undefined || Promise.reject(new Error(`${wound.path} is still damaged.`));
    }, REPAIR_LIMIT_MS);
    await cluster.whenHealthy();

    supervisor.retire();
    await Promise.all(cluster.ids.map((node) => supervisor.stop(node, 'SIGTERM')));

    for (const node of cluster.ids) {
      for (const { topic, partition, folder } of workload.lanes) {
        const stored = await readStoredReplica(`${cluster.dataDir(node)}/${folder}`);

        this.history.finalReplica({ topic, partition, node, ...stored });
      }
    }
  }

  /** Once the nodes have stopped. */
  private async searchForCards(): Promise<void> {
    const { cluster, pipeline } = this;

    for (const node of cluster.ids) {
      const entries = await readdir(cluster.dataDir(node), { recursive: true, withFileTypes: true });

      for (const { parentPath, name } of entries.filter((entry) => entry.isFile())) {
        if ((await readFile(join(parentPath, name))).includes(CARD)) {
          pipeline.ledger.problems.push(`${join(parentPath, name)} holds a card number.`);
        }
      }
    }
  }
}
