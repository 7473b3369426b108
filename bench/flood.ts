// An application that sends as fast as it can. It has a thread and a heap of its own, as another program would, so that its
// garbage collections do not stop the client that is measured beside it.

import { once } from 'node:events';
import { isMainThread, type MessagePort, parentPort, Worker, workerData } from 'node:worker_threads';
import { KIB } from '../src/base/units.js';
import { abortable } from '../src/base/wait.js';
import { runLoad, type Target } from '../src/cli/bench/load.js';
import { RecordSource, recordsPerBatch } from '../src/cli/bench/records.js';
import { openTopicTarget } from '../src/cli/bench/topic-target.js';
import { Verifier } from '../src/cli/bench/verifier.js';
import { connect } from '../src/client/index.js';
import type { Sandbox } from './sandbox.js';
import { verify } from './verify.js';

const SHAPE = { recordsPerSend: recordsPerBatch(KIB), window: 32, durationMs: Infinity };

export interface FloodSetup {
  readonly servers: string[];
  readonly token: string;
  readonly topic: string;

  /** Of one spell of flooding. */
  readonly maxBytes: number;
}

type Order = 'start' | 'stop' | 'verify';

export class Flood {
  private readonly counter = new BigInt64Array(new SharedArrayBuffer(8));
  private readonly worker: Worker;
  private readonly failed: Promise<never>;

  constructor(
    setup: FloodSetup,
    private readonly sandbox: Sandbox,
  ) {
    this.worker = new Worker(new URL(import.meta.url), { workerData: { setup, counter: this.counter } });
    this.failed = once(this.worker, 'error').then(([error]) => Promise.reject(error as Error));
    this.failed.catch(() => {});
    sandbox.onClose(async () => {
      await this.worker.terminate();
    });
  }

  /** Of the values that have been acknowledged. */
  get bytes(): number {
    return Number(Atomics.load(this.counter, 0));
  }

  async during<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.order('start');

    const result = await work();

    await this.order('stop');

    return result;
  }

  verify(): Promise<void> {
    return this.order('verify');
  }

  private async order(order: Order): Promise<void> {
    this.worker.postMessage(order);
    await abortable(Promise.race([once(this.worker, 'message'), this.failed]), this.sandbox.signal);
  }
}

/** It answers each order once that is carried out. A failure ends the thread, and so does its parent. */
async function obey(port: MessagePort, setup: FloodSetup, counter: BigInt64Array): Promise<void> {
  const { servers, token, topic, maxBytes } = setup;
  const { signal } = new AbortController();
  const client = await connect({ servers, token });
  const target = await openTopicTarget(client, { topic, acks: -1, call: 'sendBatch', signal });
  const source = new RecordSource(KIB);
  const send: Target['send'] = (records) =>
    target.send(records).then(() => Atomics.add(counter, 0, BigInt(records.length * KIB)));

  while (((await once(port, 'message')) as Order[])[0] === 'start') {
    const ended = new AbortController();
    const load = runLoad({ send }, source, { ...SHAPE, maxBytes, until: ended.signal }, signal);

    port.postMessage('started');
    await once(port, 'message');
    ended.abort();
    await load;
    port.postMessage('stopped');
  }

  await verify(target, new Verifier(source), signal);
  port.postMessage('verified');
}

if (!isMainThread && parentPort !== null) {
  const { setup, counter } = workerData as { setup: FloodSetup; counter: BigInt64Array };

  await obey(parentPort, setup, counter);
}
