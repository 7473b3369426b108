// What a write costs the servers when it comes as one HTTP or gRPC request. The least that it could cost is that of
// taking the request, plus that of replicating the record.

import { COST_MEANING } from '../server-cost.js';
import { CEILING, REPLICATED, type Setup, SUBJECT } from '../system.js';
import { emptyHandlerThrough, GRPC_CLIENT, HTTP_CLIENT, towpathThrough } from '../systems/thin-clients.js';
import { inTurn, scaled, type Workload } from '../workload.js';
import { measureWriting, ONE_AT_A_TIME, WRITE_HEADINGS, type WriteFigure, type Writer } from './write-run.js';

const PAIRS = [
  { side: 'HTTP POST', emptySide: 'empty node:http', thin: HTTP_CLIENT },
  { side: 'Publish', emptySide: 'empty grpc-js', thin: GRPC_CLIENT },
];

const { cpuSecondsPerMillion, ...OTHER_HEADINGS } = WRITE_HEADINGS;

export const thinClientsWorkload: Workload<WriteFigure> = {
  name: 'thin-clients',
  description:
    'three replicas with fsync, 100 B, 200 connections with one HTTP POST or unary Publish in flight on each',
  method: [
    "Each run has fresh servers and a warm-up. The requests go to the partition's leader, and the same client sends " +
      'them to an empty handler, which is one process that stores nothing. All else is read back and checked.',
    ONE_AT_A_TIME,
    COST_MEANING,
  ],
  headings: { cpuSecondsPerMillion, ...OTHER_HEADINGS },
  goals: PAIRS.map(({ side, emptySide }) => ({
    side,
    figure: 'cpuSecondsPerMillion',
    over: [emptySide],
    plus: CEILING,
    bound: { atMost: 1.5 },
  })),

  async *measure(repeat) {
    const { systems } = repeat;

    if (!systems.some(({ name }) => name === SUBJECT)) {
      return;
    }

    const setup: Setup = { ...REPLICATED, style: 'each', connections: scaled(repeat, 200, 2) };
    const approachOf = (call: string): Writer['approach'] => ({
      call,
      recordsPerSend: 1,
      windows: [setup.connections],
    });
    const writers = PAIRS.flatMap(({ side, emptySide, thin }): Writer[] => [
      { side, system: towpathThrough(thin), setup, approach: approachOf(thin.call) },
      {
        side: emptySide,
        system: emptyHandlerThrough(thin),
        setup,
        approach: approachOf(thin.call),
        keepsNothing: true,
      },
    ]);
    const ceiling = systems.find(({ name }) => name === CEILING);
    const call = ceiling?.approach(setup)?.call;

    // Both goals need the ceiling, so it runs between the two pairs.
    if (ceiling !== undefined && call !== undefined) {
      writers.splice(2, 0, { side: CEILING, system: ceiling, setup, approach: approachOf(call) });
    }

    for (const writer of inTurn(repeat, writers)) {
      yield await measureWriting(writer, repeat);
    }
  },
};
