// What transactions cost a writer in bulk, and how long a commit takes.

import { present } from '../../src/base/assert.js';
import { Deferred } from '../../src/base/deferred.js';
import { systemClock } from '../../src/base/system.js';
import { sleep } from '../../src/base/wait.js';
import { LATENCY_MEANING } from '../../src/cli/bench/figures.js';
import type { BenchRecord } from '../../src/cli/bench/records.js';
import { openTopicTarget } from '../../src/cli/bench/topic-target.js';
import type { Producer, Transaction } from '../../src/client/index.js';
import { quantileOf } from '../open-loop.js';
import { COST_MEANING } from '../server-cost.js';
import {
  type Deployment,
  KAFKA_FSYNC,
  ON_KAFKA,
  REPLICATED,
  type Setup,
  type Starter,
  SUBJECT,
  SUBJECT_ON_KAFKA,
} from '../system.js';
import { expectHealth, startSettled, TOPIC } from '../systems/towpath-cluster.js';
import { firstChoice, inTurn, type Workload } from '../workload.js';
import { measureWriting, VERIFIED, WRITE_HEADINGS, type WriteFigure } from './write-run.js';

const TRANSACTION_MS = 100;
const [IN_TRANSACTIONS, PLAIN] = ['in transactions', 'plain'];

/** One record for each node's partition. */
const COMMITTING: Setup = { ...REPLICATED, style: 'each', partitions: 3, isTransactional: true };

/** Puts every send in a transaction. Each takes sends for a fixed time, and those that come later wait for the next. */
class TransactionCycle {
  private open: Promise<Transaction> | undefined;

  /** Settles with the latest transaction, and stays rejected once one has failed. */
  ended: Promise<unknown> = Promise.resolve();

  constructor(private readonly producer: Producer) {}

  async send(records: readonly BenchRecord[]): Promise<unknown> {
    return (await (this.open ??= this.begin())).sendBatch(TOPIC, records);
  }

  private begin(): Promise<Transaction> {
    const begun = new Deferred<Transaction>();

    this.ended = this.ended.then(() =>
      this.producer.transaction(async (transaction) => {
        begun.resolve(transaction);
        await sleep(systemClock, TRANSACTION_MS);
        this.open = undefined;
      }),
    );
    this.ended.catch((error: unknown) => begun.reject(error));

    return begun.promise;
  }
}

const transactional: Starter = {
  async start(setup, sandbox) {
    const { client, countElections } = await startSettled(setup, sandbox);
    const target = await openTopicTarget(client, {
      topic: TOPIC,
      acks: -1,
      call: 'sendBatch',
      signal: sandbox.signal,
    });
    const producer = client.producer();
    const cycle = new TransactionCycle(producer);

    // The first transaction makes the coordinators' topic, whose first elections are no part of the load.
    await producer.transaction(() => {});
    await sandbox.eventually(() => expectHealth(client, sandbox.signal));

    const earlierElections = await countElections();

    return {
      send: (records) => cycle.send(records),
      readBack: (verifier, signal) => cycle.ended.then(() => target.readBack(verifier, signal)),
      countElections: async () => (await countElections()) - earlierElections,
    };
  },
};

const rateWorkload: Workload<WriteFigure> = {
  name: 'transactions',
  description: `three replicas with fsync, 100 B, in bulk, in transactions of ${TRANSACTION_MS} ms or in none`,
  method: [
    VERIFIED,
    `A transaction takes sends for ${TRANSACTION_MS} ms, and commits once they are acknowledged. The next sends wait for ` +
      'that, since the one producer has one transaction at a time. Each side keeps the fastest of the same windows.',
    LATENCY_MEANING,
    COST_MEANING,
  ],
  headings: WRITE_HEADINGS,
  goals: [{ side: IN_TRANSACTIONS, figure: 'recordsPerSecond', over: [PLAIN], bound: { atLeast: 0.8 } }],

  async *measure(repeat) {
    const subject = repeat.systems.find(({ name }) => name === SUBJECT);
    const usual = subject?.approach(REPLICATED);

    if (subject === undefined || usual === undefined) {
      return;
    }

    for (const side of inTurn(repeat, [IN_TRANSACTIONS, PLAIN])) {
      const inFlight = firstChoice(repeat, side, 'recordsInFlight');
      const approach =
        inFlight === undefined ? usual : { ...usual, windows: [inFlight / usual.recordsPerSend] };

      yield await measureWriting(
        { side, system: side === PLAIN ? subject : transactional, setup: REPLICATED, approach },
        repeat,
      );
    }
  },
};

const COMMIT_HEADINGS = {
  commitP50Ms: 'Commit p50 ms',
  commitP99Ms: 'Commit p99 ms',
  wholeP50Ms: 'Transaction p50 ms',
  wholeP99Ms: 'Transaction p99 ms',
};

const commitWorkload: Workload<keyof typeof COMMIT_HEADINGS> = {
  name: 'commit',
  description: "three replicas with fsync, one transaction after another through Kafka's protocol",
  method: [
    VERIFIED,
    'A transaction adds three partitions, writes 100 B to each at once, and commits. The commit is the EndTxn request. ' +
      'A broker may answer that before it has written the markers, and make the next transaction wait, so the whole is timed too.',
    'With flush.messages=1, Kafka here also fsyncs the log of its transaction coordinator, as Towpath does.',
  ],
  headings: COMMIT_HEADINGS,
  goals: (['commitP50Ms', 'wholeP50Ms'] as const).map((figure) => ({
    side: SUBJECT_ON_KAFKA,
    figure,
    over: [KAFKA_FSYNC],
    bound: { atMost: 0.5 },
  })),

  async *measure(repeat) {
    for (const system of inTurn(repeat, repeat.systems).filter(({ name }) => ON_KAFKA.includes(name))) {
      const { name: side } = system;
      const approach = present(
        system.approach(COMMITTING),
        "a system with Kafka's protocol has transactions",
      );
      let deployment: Deployment | undefined;

      const starter: Starter = {
        start: async (setup, sandbox) => (deployment = await system.start(setup, sandbox)),
      };
      const { figures, ...outcome } = await measureWriting(
        { side, system: starter, setup: COMMITTING, approach },
        repeat,
      );

      // Those before the measured load are of the warm-up.
      const count = Number(outcome.details?.['records']) / approach.recordsPerSend;
      const commitsMs = Float64Array.from(deployment?.commitsMs?.slice(-count) ?? []).sort();

      yield {
        ...outcome,
        figures: {
          commitP50Ms: quantileOf(commitsMs, 0.5),
          commitP99Ms: quantileOf(commitsMs, 0.99),
          wholeP50Ms: figures.p50Ms,
          wholeP99Ms: figures.p99Ms,
        },
      };
    }
  },
};

export const TRANSACTION_WORKLOADS = [rateWorkload, commitWorkload];
