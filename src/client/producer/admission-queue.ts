// Lets a producer's sends into its buffer in call order. A send waits here while the buffer is full, or while its
// topic needs a fresh look.

import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { Queue } from '../../base/queue.js';
import { abortReason, Condition, timedOut } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { TopicWriter } from './topic-writer.js';

const MAX_WAITING_RECORDS = 2_000_000;

export interface AdmissionOptions {
  readonly bufferBytes: number;

  /** A send that has waited for longer is refused when its turn comes. */
  readonly timeoutMs: number;

  /** Brings the route of the send's topic up to date, or throws. */
  lookUp(send: Send): Promise<void>;
}

export interface Send {
  readonly topic: TopicWriter;
  readonly recordCount: number;
  readonly largestRecordBytes: number;
  readonly partition: number | undefined;
  readonly signal: AbortSignal | undefined;
}

/** It holds the caller's keys and values, not a copy. */
interface WaitingSend {
  readonly send: Send;
  readonly sinceMs: number;
  admit(): void;
  reject(error: unknown): void;
}

interface Lookup {
  readonly startedMs: number;
  readonly failure: TowpathError | undefined;
}

/** An empty batch takes a place too. */
function weightOf({ recordCount }: Send): number {
  return Math.max(recordCount, 1);
}

export class AdmissionQueue {
  private readonly waiting = new Queue<WaitingSend>();
  private readonly drained = new Condition();
  private waitingRecords = 0;
  private bufferedBytes = 0;

  constructor(
    private readonly clock: Clock,
    private readonly options: AdmissionOptions,
  ) {}

  /** Whether a send may enter the buffer at once. */
  mayPass(topic: TopicWriter, largestRecordBytes: number, partition: number | undefined): boolean {
    return this.waiting.length === 0 && this.hasRoom() && !topic.isInDoubt(largestRecordBytes, partition);
  }

  /** Calls `add` when the send's turn has come, and settles like it. Throws if too many are waiting. */
  enqueue<T>(send: Send, add: () => Promise<T>): Promise<T> {
    // One call that is over the bound by itself could never succeed, so it may wait alone.
    if (this.waiting.length > 0 && this.waitingRecords + weightOf(send) > MAX_WAITING_RECORDS) {
      throw new TowpathError(
        'BUSY',
        `No more than ${MAX_WAITING_RECORDS} records can wait for room in a producer. ` +
          'Await earlier sends before making more.',
      );
    }

    const { promise, resolve, reject } = new Deferred<T>();
    const admit = (): void => void add().then(resolve, reject);

    this.waiting.push({ send, sinceMs: this.clock.monotonicMs(), admit, reject });
    this.waitingRecords += weightOf(send);

    if (this.waiting.length === 1) {
      void this.admitInTurn();
    }

    return promise;
  }

  /** Notes bytes that enter the buffer, or with a negative number, leave it. */
  account(bytes: number): void {
    this.bufferedBytes += bytes;

    if (bytes < 0) {
      this.drained.notify();
    }
  }

  /** Resolves once no send waits and the buffer is empty. */
  whenEmpty(signal: AbortSignal): Promise<void> {
    return this.drained.until(() => this.waiting.length === 0 && this.bufferedBytes === 0, signal);
  }

  rejectAll(error: TowpathError): void {
    this.waiting.drain().forEach((waiting) => waiting.reject(error));
    this.waitingRecords = 0;
    this.drained.notify();
  }

  private hasRoom(): boolean {
    return this.bufferedBytes < this.options.bufferBytes;
  }

  /** A send stays first in the queue while it is dealt with, so that none overtakes it. */
  private async admitInTurn(): Promise<void> {
    const lookups = new Map<TopicWriter, Lookup>();

    for (let first = this.waiting.first; first !== undefined; first = this.waiting.first) {
      const { topic, largestRecordBytes, partition } = first.send;

      if (!this.hasRoom()) {
        await this.drained.until(() => this.hasRoom());
      }

      // A refusal stands only if the topic was looked at after the send was made, as its settings may have changed.
      const isInDoubt = topic.isInDoubt(largestRecordBytes, partition);

      if (isInDoubt && (lookups.get(topic)?.startedMs ?? -Infinity) < first.sinceMs) {
        lookups.set(topic, await this.lookUp(first.send));
      }

      // All were rejected meanwhile.
      if (this.waiting.shift() !== first) {
        return;
      }

      const lookupFailure = isInDoubt ? lookups.get(topic)?.failure : undefined;
      const failure = lookupFailure ?? this.refusalOf(first);

      this.waitingRecords -= weightOf(first.send);

      if (failure === undefined) {
        first.admit();
      } else {
        first.reject(failure);
      }
    }

    this.drained.notify();
  }

  private async lookUp(send: Send): Promise<Lookup> {
    const startedMs = this.clock.monotonicMs();

    try {
      await this.options.lookUp(send);

      return { startedMs, failure: undefined };
    } catch (error) {
      return { startedMs, failure: TowpathError.from(error).withOutcome('not-written') };
    }
  }

  /** Why a send whose turn has come must not be made after all. */
  private refusalOf({ send, sinceMs }: WaitingSend): TowpathError | undefined {
    const topicRefusal = send.topic.refusal(send.largestRecordBytes, send.partition);

    if (topicRefusal !== undefined) {
      return topicRefusal;
    }

    if (send.signal?.aborted) {
      return abortReason(send.signal);
    }

    return this.clock.monotonicMs() - sinceMs > this.options.timeoutMs ? timedOut() : undefined;
  }
}
