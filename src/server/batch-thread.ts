// The threads on which batches are masked and inflated. Each starts when it is first needed, and ends when it has been idle.

import { Worker } from 'node:worker_threads';
import { fromBinary } from '@bufbuild/protobuf';
import { asBuffer } from '../base/bytes.js';
import { Deferred } from '../base/deferred.js';
import { errorFromWire } from '../base/error-codec.js';
import { messageOf, TowpathError } from '../base/error.js';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import type { BatchWorker, CheckedBatch, EncodedBatch, KafkaView } from '../env/batch-worker.js';
import { ErrorSchema } from '../gen/towpath/v1/error_pb.js';

/** This path holds from the command's bundle too, which lies beside `server/`. */
const MAIN = new URL('../server/batch-thread-main.js', import.meta.url);

const MAX_HEAP_MIB = 512;
const IDLE_MS = 30 * SECOND_MS;

/** Each job that a thread has been handed is a copy, and may inflate to many times its size. */
const CONCURRENT_INFLATIONS = 8;

export type Job = { readonly batch: EncodedBatch } & (
  | { readonly kind: 'scan' | 'unpack' }
  | { readonly kind: 'mask'; readonly names: readonly string[] }
  | { readonly kind: 'pack'; readonly encoding: number }
  | { readonly kind: 'toKafka'; readonly view: KafkaView }
);

export type Reply = { readonly id: number } & (
  { readonly result: EncodedBatch } | { readonly error: Uint8Array }
);

/** Masking has a thread of its own, since it can take seconds, and compressed writes must not wait for that. */
export function batchThreads(main = MAIN): BatchWorker {
  const masking = new BatchThread(main, new Limiter(1));
  const inflating = new BatchThread(main, new Limiter(CONCURRENT_INFLATIONS));

  return {
    mask: (names, batch) => masking.run<CheckedBatch>({ kind: 'mask', names, batch }),
    scan: (batch) => inflating.run<CheckedBatch>({ kind: 'scan', batch }),
    unpack: (batch) => inflating.run({ kind: 'unpack', batch }),
    pack: (encoding, batch) => inflating.run({ kind: 'pack', encoding, batch }),
    toKafka: (view, batch) => inflating.run({ kind: 'toKafka', view, batch }),
  };
}

class BatchThread {
  private readonly unanswered = new Map<number, Deferred<EncodedBatch>>();
  private nextId = 0;
  private worker: Worker | undefined;
  private idleTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly main: URL,
    private readonly turns: Limiter,
  ) {}

  run<Result extends EncodedBatch>({ batch: { bytes, encoding }, ...job }: Job): Promise<Result> {
    return this.turns.run(() => {
      const id = this.nextId++;
      const answer = new Deferred<EncodedBatch>();
      const copy = new Uint8Array(bytes);

      clearTimeout(this.idleTimer);
      this.unanswered.set(id, answer);

      try {
        this.worker ??= this.start();
        this.worker.ref();
        this.worker.postMessage({ ...job, id, batch: { bytes: copy, encoding } }, [copy.buffer]);
      } catch (cause) {
        this.stop(cause);
      }

      return answer.promise as Promise<Result>;
    });
  }

  private start(): Worker {
    return new Worker(this.main, { execArgv: [], resourceLimits: { maxOldGenerationSizeMb: MAX_HEAP_MIB } })
      .on('message', (reply: Reply) => this.receive(reply))
      .on('error', (cause) => this.stop(cause));
  }

  private receive(reply: Reply): void {
    const answer = this.unanswered.get(reply.id);

    this.unanswered.delete(reply.id);

    if ('error' in reply) {
      answer?.reject(errorFromWire(fromBinary(ErrorSchema, reply.error)));
    } else {
      answer?.resolve({ ...reply.result, bytes: asBuffer(reply.result.bytes) });
    }

    if (this.unanswered.size === 0) {
      this.worker?.unref();
      this.idleTimer = setTimeout(() => this.stop(), IDLE_MS).unref();
    }
  }

  private stop(cause?: unknown): void {
    void this.worker?.terminate();
    this.worker = undefined;
    [...this.unanswered.values()].forEach((answer, place) => answer.reject(failureOf(cause, place === 0)));
    this.unanswered.clear();
  }
}

/** A batch that fills the heap would end the next thread too. Any other failure, and that of a job which only waited, may pass. */
function failureOf(cause: unknown, wasRunning: boolean): TowpathError {
  return wasRunning && (cause as NodeJS.ErrnoException | undefined)?.code === 'ERR_WORKER_OUT_OF_MEMORY'
    ? new TowpathError(
        'UNINSPECTABLE_VALUE',
        `The batch could not be inspected: ${messageOf(cause)}. Send fewer or smaller records at a time.`,
        { cause },
      )
    : new TowpathError(
        'BUSY',
        `The node could not run its thread for batches: ${messageOf(cause)}. Try again.`,
        {
          cause,
        },
      );
}
