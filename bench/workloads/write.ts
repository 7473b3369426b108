// The workloads in which one client process writes as fast as it is acknowledged.

import { KIB } from '../../src/base/units.js';
import { LATENCY_MEANING } from '../../src/cli/bench/figures.js';
import { COST_MEANING } from '../server-cost.js';
import {
  BARE,
  CEILING,
  KAFKA_FSYNC,
  ON_KAFKA,
  PEERS,
  REPLICATED,
  type Setup,
  SINGLE,
  SUBJECT,
  SUBJECT_ON_KAFKA,
  type System,
} from '../system.js';
import { firstChoice, type Goal, inTurn, type Repeat, scaled, type Workload } from '../workload.js';
import {
  measureWriting,
  ONE_AT_A_TIME,
  VERIFIED,
  WRITE_HEADINGS,
  type WriteFigure,
  type Writer,
} from './write-run.js';

interface Side extends Pick<Writer, 'side' | 'setup'> {
  readonly system: System;
}

interface Writing extends Pick<Workload<WriteFigure>, 'name' | 'description' | 'goals'> {
  readonly sides: (repeat: Repeat) => Side[];

  /** One send in flight on each connection. Default: each system keeps its fastest window. */
  readonly isOneAtATime?: boolean;

  /** Default: the rate. */
  readonly firstFigure?: WriteFigure;
}

const TUNED =
  'A side whose client can keep several sends in flight tries a few windows in its first run, and keeps the ' +
  'fastest. Unless it is pipelined, the bare Kafka client tries sizes of batch too, and has a connection for each send in flight. ' +
  '"In flight" and "In a send" count records.';

function writing({
  sides,
  isOneAtATime,
  firstFigure = 'recordsPerSecond',
  ...rest
}: Writing): Workload<WriteFigure> {
  return {
    ...rest,
    method: isOneAtATime
      ? [VERIFIED, ONE_AT_A_TIME, COST_MEANING]
      : [VERIFIED, TUNED, LATENCY_MEANING, COST_MEANING],
    headings: { [firstFigure]: WRITE_HEADINGS[firstFigure], ...WRITE_HEADINGS },

    async *measure(repeat) {
      for (const { side, system, setup } of inTurn(repeat, sides(repeat))) {
        const approach = system.approach(setup);

        if (approach !== undefined) {
          const inFlight = isOneAtATime ? setup.connections : firstChoice(repeat, side, 'recordsInFlight');
          const { call } = approach;
          const recordsPerSend = firstChoice(repeat, side, 'recordsPerSend') ?? approach.recordsPerSend;
          const chosen =
            inFlight === undefined
              ? approach
              : { call, recordsPerSend, windows: [inFlight / recordsPerSend] };

          yield await measureWriting({ side, system, setup, approach: chosen }, repeat);
        }
      }
    },
  };
}

function everySystem({ systems }: Repeat, setup: Setup): Side[] {
  return systems.map((system) => ({ side: system.name, system, setup }));
}

/** Towpath alone, in each of the named setups. */
function variants({ systems }: Repeat, setups: Record<string, Setup>): Side[] {
  return systems
    .filter(({ name }) => name === SUBJECT)
    .flatMap((system) => Object.entries(setups).map(([side, setup]) => ({ side, system, setup })));
}

function manyConnections(repeat: Repeat): Setup {
  return { ...REPLICATED, style: 'each', connections: scaled(repeat, 200, 2) };
}

function manyPartitions(repeat: Repeat): Setup {
  return { ...manyConnections(repeat), partitions: scaled(repeat, 1000, 4) };
}

function rate(atLeast: number, over: readonly string[], side = SUBJECT): Goal<WriteFigure> {
  return { side, figure: 'recordsPerSecond', over, bound: { atLeast } };
}

const TWICE_KAFKA = rate(2, [KAFKA_FSYNC], SUBJECT_ON_KAFKA);

function pipelining(name: string, size: string, recordBytes: number): Workload<WriteFigure> {
  return writing({
    name,
    description: `three replicas with fsync, ${size}, with 16 batches of 256 KiB in flight on one Kafka connection`,
    sides: (repeat) =>
      everySystem(repeat, { ...REPLICATED, recordBytes, pipelined: 16 }).filter(({ side }) =>
        ON_KAFKA.includes(side),
      ),
    goals: [TWICE_KAFKA],
  });
}

export const WRITE_WORKLOADS = [
  writing({
    name: 'r3-100b',
    description: 'three replicas with fsync, 100 B, in bulk',
    sides: (repeat) => everySystem(repeat, REPLICATED),
    goals: [rate(15, ['nats']), rate(0.7, [BARE]), TWICE_KAFKA],
  }),
  writing({
    name: 'r3-1kib',
    description: 'three replicas with fsync, 1 KiB, in bulk',
    sides: (repeat) => everySystem(repeat, { ...REPLICATED, recordBytes: KIB }),
    goals: [rate(4, ['nats']), rate(0.7, [BARE]), TWICE_KAFKA],
  }),
  pipelining('pipelined-100b', '100 B', 100),
  pipelining('pipelined-1kib', '1 KiB', KIB),
  writing({
    name: 'r3-100b-each',
    description: 'three replicas with fsync, 100 B, one promise for each message',

    // The bare clients do not gather messages into batches, so here they would show no limit.
    sides: (repeat) =>
      everySystem(repeat, { ...REPLICATED, style: 'each' }).filter(
        ({ side }) => ![BARE, CEILING, ...ON_KAFKA].includes(side),
      ),
    goals: [rate(10, ['nats'])],
  }),
  writing({
    name: 'r1-100b',
    description: 'one replica without fsync, 100 B, in bulk',
    sides: (repeat) => everySystem(repeat, SINGLE),
    goals: [rate(0.7, [BARE]), rate(1, PEERS)],
  }),
  writing({
    name: 'r1-1kib',
    description: 'one replica without fsync, 1 KiB, in bulk',
    sides: (repeat) => everySystem(repeat, { ...SINGLE, recordBytes: KIB }),
    goals: [rate(0.7, [BARE]), rate(1, PEERS)],
  }),
  writing({
    name: 'one-at-a-time',
    description: 'three replicas without fsync, 100 B, one message at a time',
    sides: (repeat) => everySystem(repeat, { ...REPLICATED, fsync: false, style: 'each' }),
    isOneAtATime: true,
    firstFigure: 'p50Ms',
    goals: [{ side: SUBJECT, figure: 'p50Ms', over: ['nats'], bound: { atMost: 1 } }],
  }),
  writing({
    name: 'one-at-a-time-fsync',
    description: 'three replicas with fsync, 100 B, one message at a time',
    sides: (repeat) =>
      everySystem(repeat, { ...REPLICATED, style: 'each' }).filter(({ side }) => side !== CEILING),
    isOneAtATime: true,
    firstFigure: 'p50Ms',
    goals: [{ side: SUBJECT, figure: 'p50Ms', over: [BARE], bound: { atMost: 1.3 } }],
  }),
  writing({
    name: 'connections',
    description: 'three replicas with fsync, 100 B, 200 connections with one message in flight on each',
    sides: (repeat) => everySystem(repeat, manyConnections(repeat)),
    isOneAtATime: true,
    goals: [
      { side: SUBJECT, figure: 'cpuSecondsPerMillion', over: [CEILING], bound: { atMost: 2.5 } },
      rate(0.7, [BARE]),
      TWICE_KAFKA,
    ],
  }),
  writing({
    name: 'connections-spread',
    description:
      'three replicas with fsync, 100 B, 200 clients with one message in flight each, over 1,000 partitions or 1',
    sides: (repeat) => [
      ...variants(repeat, {
        '1,000 partitions': manyPartitions(repeat),
        '1 partition': manyConnections(repeat),
      }),
      ...everySystem(repeat, manyPartitions(repeat))
        .filter(({ side }) => ON_KAFKA.includes(side))
        .map((own) => ({ ...own, side: `${own.side}, 1,000` })),
    ],
    isOneAtATime: true,
    goals: [
      rate(0.6, ['1 partition'], '1,000 partitions'),
      { side: '1,000 partitions', figure: 'elections', bound: { atMost: 0 } },
    ],
  }),
  writing({
    name: 'sync-replication',
    description:
      'three replicas with fsync, 100 B, in bulk, acknowledged by every replica (on) or a majority (off)',
    sides: (repeat) => variants(repeat, { on: { ...REPLICATED, syncReplication: true }, off: REPLICATED }),
    goals: [rate(0.85, ['off'], 'on')],
  }),
  writing({
    name: 'partitions',
    description: 'three replicas with fsync, 100 B, in bulk, with 10,000 keys over 100 partitions or 3',
    sides: (repeat) =>
      variants(repeat, {
        '100 partitions': { ...REPLICATED, partitions: scaled(repeat, 100, 4) },
        '3 partitions': { ...REPLICATED, partitions: 3 },
      }),
    goals: [rate(0.6, ['3 partitions'], '100 partitions')],
  }),
];
