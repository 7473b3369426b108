// Whether a quota holds a flood and shields a neighbour, and what one costs that is not reached.

import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { GIB, SECOND_MS } from '../../src/base/units.js';
import { type Measurement, runLoad, type Target } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { type Client, connect } from '../../src/client/index.js';
import { Flood, type FloodSetup } from '../flood.js';
import { offer, quantileOf } from '../open-loop.js';
import type { Sandbox } from '../sandbox.js';
import { REPLICATED } from '../system.js';
import { connectWhenHealthy, expectHealth, startCluster } from '../systems/towpath-cluster.js';
import { verify } from '../verify.js';
import { onSubject, type Outcome, type Repeat, WARM_UP_SHARE, type Workload } from '../workload.js';

const { replicas: NODES, recordBytes: SMALL_BYTES } = REPLICATED;

const QUOTA_BYTES_PER_SECOND = 4e6;
const QUIET_INTERVAL_MS = 2;

const FAR_LIMITS = { publishRate: 100 * GIB, storage: 1000 * GIB, partitions: 1000, connections: 1000 };
const SINGLY = { recordsPerSend: 1, window: 64 };
const SLICE_COUNT = 64;

const [ALONE, HELD, UNHELD] = ['alone', 'beside a flood', 'beside a flood without a quota'];
const [WITH, WITHOUT] = ['with quotas', 'without'];

type FloodFigure = 'quietP99Ms' | 'floodOverQuota';

const floodWorkload: Workload<FloodFigure> = {
  name: 'quota-flood',
  description: 'a quiet application beside one that floods, R3 with fsync',
  method: [
    `Each has a topic with a partition on every node. The quiet one sends ${SMALL_BYTES} B every ${QUIET_INTERVAL_MS} ms. The ` +
      `other has a publish rate of ${QUOTA_BYTES_PER_SECOND / 1e6} MB/s, and sends records of 1 KiB as fast as it can, from another thread. ` +
      'Its rate is of the values that are acknowledged while the quiet one is measured. Both are read back.',
  ],
  headings: { quietP99Ms: 'Quiet p99 ms', floodOverQuota: 'Flood over its quota' },
  goals: [
    { side: UNHELD, figure: 'floodOverQuota', bound: { atLeast: 10 } },
    { side: HELD, figure: 'floodOverQuota', bound: { atMost: 1.1 } },
    { side: HELD, figure: 'floodOverQuota', bound: { atLeast: 0.9 } },
    { side: HELD, figure: 'quietP99Ms', over: [ALONE], bound: { atMost: 2 } },
  ],
  measure: onSubject(({ settings }) => 6 * settings.durationMs, measureFlood),
};

const costWorkload: Workload<'recordsPerSecond'> = {
  name: 'quota-cost',
  description: 'quotas that are not reached, R3 with fsync, 100 B, 64 single sends in flight',
  method: [
    `On the same nodes, the quotas are set and removed in turn, for ${SLICE_COUNT} slices of the load. That resolves a ` +
      'smaller difference than two runs would. All is read back.',
  ],
  headings: { recordsPerSecond: 'Records/s' },
  goals: [{ side: WITH, figure: 'recordsPerSecond', over: [WITHOUT], bound: { atLeast: 0.97 } }],
  measure: onSubject(({ settings }) => 6 * settings.durationMs, measureCost),
};

export const QUOTA_WORKLOADS = [floodWorkload, costWorkload];

interface Tenant {
  readonly target: Target;
  readonly source: RecordSource;
}

interface GuardedCluster {
  readonly admin: Client;

  /** Makes an application with a topic of its name. */
  addApplication(name: string): Promise<Omit<FloodSetup, 'maxBytes'>>;
}

async function startGuarded(sandbox: Sandbox): Promise<GuardedCluster> {
  const { signal } = sandbox;
  const password = randomBytes(16).toString('hex');
  const passwordFile = join(sandbox.folder, 'password');

  await writeFile(passwordFile, password);

  const nodes = await startCluster(NODES, sandbox, [`--admin-password-file=${passwordFile}`]);
  const admin = await connectWhenHealthy(nodes, sandbox, { token: `admin:${password}` });

  return {
    admin,

    async addApplication(name) {
      const { token } = await admin.access.createApplication({ name }, { signal });

      await admin.admin.createTopic({ name, application: name, partitions: NODES }, { signal });
      await sandbox.eventually(() => expectHealth(admin, signal));

      return { servers: nodes.map(({ address }) => address), token, topic: name };
    },
  };
}

/** An application that sends small messages singly. */
async function addTenant(cluster: GuardedCluster, name: string, sandbox: Sandbox): Promise<Tenant> {
  const { signal } = sandbox;
  const { servers, token, topic } = await cluster.addApplication(name);
  const client = await connect({ servers, token, signal });

  sandbox.onClose(() => client.close({ signal }));

  return {
    target: await openTopicTarget(client, { topic, acks: -1, call: 'send', signal }),
    source: new RecordSource(SMALL_BYTES),
  };
}

async function measureFlood({ settings }: Repeat, sandbox: Sandbox): Promise<Outcome<FloodFigure>[]> {
  const { signal } = sandbox;
  const { durationMs, maxDiskBytes } = settings;
  const cluster = await startGuarded(sandbox);
  const quiet = await addTenant(cluster, 'quiet', sandbox);
  const flood = new Flood(
    { ...(await cluster.addApplication('flood')), maxBytes: maxDiskBytes / NODES / 2 },
    sandbox,
  );

  async function measureQuiet(side: string, forMs: number): Promise<Outcome<FloodFigure>> {
    const [startMs, bytesBefore] = [performance.now(), flood.bytes];
    const sends = Math.ceil(forMs / QUIET_INTERVAL_MS);
    const schedule = { startMs, intervalMs: QUIET_INTERVAL_MS, sends, recordsPerSend: 1 };
    const latenciesMs = await offer(quiet.target, quiet.source, schedule, signal);
    const allowedBytes = (QUOTA_BYTES_PER_SECOND * (performance.now() - startMs)) / SECOND_MS;
    const figures = {
      quietP99Ms: quantileOf(latenciesMs.sort(), 0.99),
      floodOverQuota: (flood.bytes - bytesBefore) / allowedBytes,
    };

    return { side, call: 'send', figures };
  }

  const besideFlood = (side: string, forMs: number): Promise<Outcome<FloodFigure>> =>
    flood.during(() => measureQuiet(side, WARM_UP_SHARE * forMs).then(() => measureQuiet(side, forMs)));

  await cluster.admin.access.setQuota({ name: 'flood', publishRate: QUOTA_BYTES_PER_SECOND }, { signal });

  const held = await besideFlood(HELD, durationMs);
  const alone = await measureQuiet(ALONE, durationMs);

  await cluster.admin.access.removeQuota('flood', { signal });

  const unheld = await besideFlood(UNHELD, durationMs / 4);

  await verify(quiet.target, new Verifier(quiet.source), signal);
  await flood.verify();

  return [alone, held, unheld];
}

async function measureCost({ settings }: Repeat, sandbox: Sandbox): Promise<Outcome<'recordsPerSecond'>[]> {
  const { signal } = sandbox;
  const cluster = await startGuarded(sandbox);
  const { access } = cluster.admin;
  const { target, source } = await addTenant(cluster, 'tenant', sandbox);
  const load = (durationMs: number): Promise<Measurement> =>
    runLoad(
      target,
      source,
      { ...SINGLY, durationMs, maxBytes: settings.maxDiskBytes / NODES / SLICE_COUNT },
      signal,
    );
  const totals = [WITH, WITHOUT].map((side) => ({ side, records: 0, elapsedMs: 0 }));

  await load(WARM_UP_SHARE * settings.durationMs);

  for (let round = 0; round < SLICE_COUNT / totals.length; round += 1) {
    for (const total of totals) {
      await (total.side === WITH
        ? access.setQuota({ name: 'tenant', ...FAR_LIMITS }, { signal })
        : access.removeQuota('tenant', { signal }));

      const { records, elapsedMs } = await load((4 * settings.durationMs) / SLICE_COUNT);

      total.records += records;
      total.elapsedMs += elapsedMs;
    }
  }

  await verify(target, new Verifier(source), signal);

  return totals.map(({ side, records, elapsedMs }) => ({
    side,
    call: 'send',
    figures: { recordsPerSecond: (SECOND_MS * records) / elapsedMs },
  }));
}
