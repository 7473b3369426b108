// One seed's run: a cluster under load and faults, then healed, then judged.

import { messageOf } from '../../src/base/error.js';
import { KIB } from '../../src/base/units.js';
import type { Client } from '../../src/client/client.js';
import { History } from '../checker/history.js';
import type { Feature } from '../features/scene.js';
import { ClockRecord } from './clock-record.js';
import { DamageRecord } from './damage-record.js';
import { DiskLedger } from './disk-ledger.js';
import type { LogLine } from './fake-logger.js';
import { FakeRandom } from './fake-random.js';
import { FaultSchedule } from './fault-schedule.js';
import { FEATURE_TOPIC, featuresOf, SimFeatures } from './feature-workload.js';
import { GroupWorkloads } from './group-workloads.js';
import { SimKafka } from './kafka-workload.js';
import { MembershipWorkload } from './membership-workload.js';
import { Operator } from './operator.js';
import { ReadWorkload } from './read-workload.js';
import { SimCluster } from './sim-cluster.js';
import { Supervisor } from './supervisor.js';
import { TopicWorkload, type WorkloadParts } from './topic-workload.js';
import { describe, Trace } from './trace.js';
import { judgeRun } from './verdict.js';
import { WriteWorkload } from './write-workload.js';

const FAULTS_FOR_MS = 30_000;
const LEAST_FAULTS = 5;
const LEAST_WRITES = 500;
const SPARE_MACHINES = 2;

/** By the seed: none, or evenly, or so that the first three nodes lack a zone that a later one brings. */
const ZONES = ['', 'abcabca', 'aabcbcc'];

/** Rot may take a pass of the scrub to find, and a replica that keeps failing waits up to 16 s for its repair. */
const HEALING_LIMIT_MS = 90_000;

/** The moves of a run may come to this much, which at the slowest move rate takes longer than any repair. */
const MOST_MOVED_BYTES = 512 * KIB;
const RUN_LIMIT_MS = 400_000;

export interface SeedResult {
  readonly seed: number;
  readonly nodes: number;
  readonly digest: string;
  readonly simulatedMs: number;
  readonly acknowledgedWrites: number;
  readonly faults: number;
  readonly counts: Record<string, number>;

  /** Empty if the seed passed. */
  readonly failures: readonly string[];
}

export interface SimulationOptions {
  /** With none, the run draws nothing for them, and is the one that the seed gave before they existed. Default: by the seed. */
  readonly features?: readonly Feature[];
  readonly print?: (line: string) => void;
}

/** Runs one at a time in a process, as it takes every unhandled rejection for its own. */
export function simulate(
  seed: number,
  { features = featuresOf(seed), print }: SimulationOptions = {},
): Promise<SeedResult> {
  return new Simulation(seed, features, print).run();
}

class Simulation {
  private readonly parts: WorkloadParts;
  private writes: WriteWorkload | undefined;
  private groups: GroupWorkloads | undefined;
  private schedule: FaultSchedule | undefined;

  constructor(
    private readonly seed: number,
    private readonly features: readonly Feature[],
    print?: (line: string) => void,
  ) {
    const random = new FakeRandom(`simulation ${seed}`);
    const cluster = new SimCluster({
      seed,
      nodes: random.pick([1, 3, 3, 3, 5]),
      spares: SPARE_MACHINES,
      zones: ZONES[seed % ZONES.length],
    });
    const trace = new Trace(cluster.clock, print);
    const ledger = new DiskLedger(cluster);
    const history = new History(() => cluster.clock.monotonicMs());

    this.parts = {
      cluster,
      random,
      trace,
      ledger,
      history,
      damage: new DamageRecord(cluster, ledger, trace),
      clocks: new ClockRecord(cluster),
    };
    cluster.moveBytesPerSecond = random.pick([4, 32, 1024]) * KIB;
    this.wireMachines(random.fork());
    cluster.onLog = (node, line) => this.noteLog(node, line);
  }

  async run(): Promise<SeedResult> {
    const { cluster, trace } = this.parts;
    const onRejection = (error: unknown): void => trace.fail(`Unhandled rejection: ${describe(error)}`);
    let isOver = false;

    process.on('unhandledRejection', onRejection);
    this.tell()
      .catch((error) => trace.fail(describe(error)))
      .finally(() => (isOver = true));

    try {
      await cluster.clock.until(() => isOver || trace.failures.length > 0, RUN_LIMIT_MS);
    } catch (error) {
      trace.fail(`The run did not end: ${describe(error)}`);
    } finally {
      process.off('unhandledRejection', onRejection);
    }

    return {
      seed: this.seed,
      nodes: cluster.ids.length,
      digest: trace.digest,
      simulatedMs: cluster.clock.monotonicMs(),
      acknowledgedWrites: this.writes?.acknowledgedCount ?? 0,
      faults: this.schedule?.struckCount ?? 0,
      counts: trace.counts,
      failures: trace.failures,
    };
  }

  private async tell(): Promise<void> {
    const { parts } = this;
    const { cluster, random, trace, damage, clocks } = parts;
    const supervisor = new Supervisor(cluster, trace);

    void supervisor.run();
    await cluster.until(() => cluster.ids.every((id) => cluster.machine(id).process.node));
    await cluster.whenHealthy();

    const machines = [...cluster.machines.keys()];
    const clients = [
      await cluster.connect(machines),
      await cluster.connect(random.shuffled(machines), { zone: cluster.machine(2).site?.zone }),
    ];
    const features = this.features.length > 0 ? new SimFeatures(parts, this.features, clients[1]) : undefined;
    const topics = new TopicWorkload(parts, clients[0], features ? 1 : 0);

    // The features' topic takes the place of another, so that a run costs about the same.
    await topics.create();
    await (features ?? topics).create();

    const firstKinds = features ? random.shuffled(['pull', 'push']) : ['pull', 'push'];
    const membership = new MembershipWorkload(parts, topics, supervisor, await cluster.connect(machines));
    const operator = new Operator(parts, membership, await cluster.connect(machines));
    const reads = new ReadWorkload(parts, topics, clients);
    const writes = (this.writes = new WriteWorkload(parts, topics, clients));
    const groups = (this.groups = new GroupWorkloads(parts, topics, clients[1], firstKinds));

    // The groups' own partitions make a run slower, so only every fourth seed has them.
    const kafka = this.seed % 4 === 0 ? new SimKafka(parts, topics, writes) : undefined;
    const schedule = (this.schedule = new FaultSchedule({
      cluster,
      random: random.fork(),
      supervisor,
      damage,
      clocks,
      trace,
      hasFeatures: features !== undefined,
      provoke() {
        writes.burst();
        features?.burst();
      },
      repeatRequests: (node) => writes.repeatRequests(node),
    }));
    let isHealed = false;
    let isLoaded = true;
    const loads = Promise.all([
      topics.run(() => isHealed),
      writes.run(() => isHealed && writes.acknowledgedCount >= LEAST_WRITES),
      kafka?.run(() => isHealed),
      features?.run(() => isHealed),
    ]);
    const changing = membership.run(() => isHealed);
    const reading = reads.run();
    const consuming = groups.run(() => !isLoaded);

    void operator.run();
    void clocks.watch(() => isHealed);
    void this.noteRest(() => isHealed);
    await schedule.run(FAULTS_FOR_MS, LEAST_FAULTS);
    isHealed = true;
    trace.note('all faults are lifted');

    await changing;
    await this.demandWhole(operator);
    await loads;
    isLoaded = false;
    await consuming;
    await this.demandProgress(topics, writes, reads, clients[0]);
    await this.demandWhole(operator);
    await groups.finish();
    await kafka?.finish();
    await features?.finish();
    await this.demandWhole(operator);
    reads.stop();
    await reading;
    judgeRun(parts, topics.all);
    groups.judge();
    kafka?.judge();
    features?.judge();
  }

  private async noteRest(isOver: () => boolean): Promise<void> {
    const { cluster, trace } = this.parts;

    for (; !isOver(); await cluster.sleep(1000)) {
      const replicas = cluster.ids.flatMap(
        (id) => cluster.machine(id).process?.node?.parts.replicas.all() ?? [],
      );

      if (replicas.some(({ group }) => group.isResting && group.membership.voters.length > 1)) {
        trace.count('branch: a replicated partition rests for a second among the faults');
      }
    }
  }

  private async demandWhole(operator: Operator): Promise<void> {
    const { cluster } = this.parts;
    const sinceMs = cluster.clock.monotonicMs();
    const movingMs = (1000 * MOST_MOVED_BYTES) / cluster.moveBytesPerSecond;

    await cluster
      .until(() => operator.wholeAtMs >= sinceMs, HEALING_LIMIT_MS + movingMs)
      .catch(() => {
        throw new Error(`The cluster did not heal: ${operator.complaints.join(' ')}`);
      });
  }

  private async demandProgress(
    topics: TopicWorkload,
    writes: WriteWorkload,
    reads: ReadWorkload,
    client: Client,
  ): Promise<void> {
    const writer = { name: 'last-producer', acks: -1 as const, producer: client.producer() };

    for (const topic of topics.live) {
      for (let partition = 0; partition < topic.partitionCount; partition += 1) {
        if (
          !(await writes.sendOne(writer, topic, partition, 0)) ||
          !(await reads.read(topic, partition, 'start', true))
        ) {
          throw new Error(
            `Partition ${partition} of ${topic.name} does not serve a write and a fresh read after healing.`,
          );
        }
      }
    }
  }

  /** Gives each disk and link a pace of its own, and listens to what the nodes answer. */
  private wireMachines(random: FakeRandom): void {
    const { cluster, trace } = this.parts;
    const machines = [...cluster.machines.values()];
    const latencyMs = (jitterMs: number): number => (1 + random.below(4 + 8 * jitterMs)) / 8;

    cluster.network.latencyMs = (from, to) =>
      latencyMs(
        machines.reduce(
          (total, { peerAddress, jitterMs }) =>
            total + (peerAddress === from || peerAddress === to ? jitterMs : 0),
          0,
        ),
      );

    for (const machine of machines) {
      const slowestSyncMs = random.pick([1, 3, 10]);

      machine.disk.latencyMs = ({ kind }) =>
        (1 + random.below(kind.startsWith('sync') ? 8 * slowestSyncMs : 2)) / 8;
      machine.link.latencyMs = () => latencyMs(machine.jitterMs);
      machine.link.onKeepaliveTimeout = () =>
        trace.count("branch: a client's keepalive times out", `${machine.id}`);
      machine.link.onError = (method, error) => {
        if (error.reason === 'INTERNAL') {
          trace.fail(
            `Node ${machine.id} ended ${method} with an internal error: ${describe(error.cause ?? error)}`,
          );
        }
      };
    }
  }

  private noteLog(node: number, { level, message, fields }: LogLine): void {
    const { trace, history, damage } = this.parts;
    const details = Object.entries(fields).map(([name, value]) => `${name}=${messageOf(value)}`);

    trace.count(`log: ${message}`, `[node ${node}] ${details.join(' ')}`);

    if (message === 'Leader changed' && level === 'info') {
      history.leader(String(fields.group), Number(fields.term), node);
    } else if (message === 'Cut a torn tail') {
      damage.noteTornTail(node, String(fields.group), String(fields.path));
    } else if (message.startsWith('Retention has removed records')) {
      this.groups.overtaken.add(String(fields.topic));

      if (fields.topic !== FEATURE_TOPIC && !damage.hasLostEntries(String(fields.topic))) {
        history.missed({
          topic: String(fields.topic),
          partition: Number(fields.partition),
          offset: Number(fields.fromOffset),
        });
      }
    } else if (fields.err !== undefined) {
      trace.judgeCause(`Node ${node}: ${message}`, fields.err);
    }
  }
}
