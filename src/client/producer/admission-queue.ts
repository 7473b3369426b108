// Lets a producer's sends into its buffer in call order. A send waits here while the buffer is full, while its
// topic is looked up, or while an asynchronous schema checks it.

import type { Budget } from '../../base/budget.js';
import { TowpathError } from '../../base/error.js';
import { Queue } from '../../base/queue.js';
import { abortable, abortReason, Condition, timedOut, withTimeout } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { Verdict } from './json-records.js';
import type { Send } from './send.js';
import type { Demands, TopicWriter } from './topic-writer.js';

const MAX_WAITING_RECORDS = 2_000_000;

/** It holds the caller's keys and values, not a copy. */
interface WaitingSend {
  readonly send: AnySend;
  readonly topic: TopicWriter;
  readonly partition: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly verdict: Promise<Verdict> | undefined;
  readonly sinceMs: number;
}

type AnySend = Pick<Send<unknown>, 'recordCount' | keyof Demands | 'addTo' | 'fail'>;

interface Lookup {
  readonly startedMs: number;
  readonly failure: TowpathError | undefined;
}

/** An empty batch takes a place too. */
function weightOf({ recordCount }: AnySend): number {
  return Math.max(recordCount, 1);
}

export class AdmissionQueue {
  private readonly waiting = new Queue<WaitingSend>();
  private readonly emptied = new Condition();
  private waitingRecords = 0;

  /** Ends the latest wait for a schema. */
  private checking: AbortController | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly buffer: Budget,

    /** A send that has waited for longer is refused when its turn comes. */
    private readonly timeoutMs: number,

    /** Brings the topic's route up to date, or throws. */
    private readonly refreshRoute: (topic: TopicWriter, partition: number | undefined) => Promise<void>,
  ) {}

  /** Adds the send's records to the topic's batches, now or in its turn. Throws if too many are waiting. */
  admit(
    send: AnySend,
    topic: TopicWriter,
    partition: number | undefined,
    signal: AbortSignal | undefined,
    verdict: Promise<Verdict> | undefined,
  ): void {
    const isNext = this.waiting.length === 0 && verdict === undefined;

    if (isNext && !this.buffer.isSpent && !topic.needsLookup(send, partition)) {
      send.addTo(topic, partition);

      return;
    }

    // One call that is over the bound by itself could never succeed, so it may wait alone.
    if (this.waiting.length > 0 && this.waitingRecords + weightOf(send) > MAX_WAITING_RECORDS) {
      throw new TowpathError(
        'BUSY',
        `No more than ${MAX_WAITING_RECORDS} records can wait for room in a producer. ` +
          'Await earlier sends before making more.',
      );
    }

    this.waiting.push({ send, topic, partition, signal, verdict, sinceMs: this.clock.monotonicMs() });
    this.waitingRecords += weightOf(send);

    if (this.waiting.length === 1) {
      void this.admitInTurn();
    }
  }

  /** Resolves once no send waits and the buffer is empty. */
  async whenEmpty(signal: AbortSignal): Promise<void> {
    do {
      await this.emptied.until(() => this.waiting.length === 0, signal);
      await this.buffer.whenIdle(signal);
    } while (this.waiting.length > 0);
  }

  rejectAll(error: TowpathError): void {
    this.waiting.drain().forEach(({ send }) => send.fail(error));
    this.waitingRecords = 0;
    this.checking?.abort(error);
    this.emptied.notify();
  }

  /** A send stays first in the queue while it is dealt with, so that none overtakes it. */
  private async admitInTurn(): Promise<void> {
    const lookups = new Map<TopicWriter, Lookup>();

    for (let first = this.waiting.first; first !== undefined; first = this.waiting.first) {
      const { send, topic, partition, verdict } = first;
      const invalidity = verdict && (await this.verdictOn(first, verdict));

      while (this.buffer.isSpent) {
        await this.buffer.whenRoom();
      }

      // A refusal stands only if the topic was looked up after the send was made, as its settings may have changed.
      const needsLookup = topic.needsLookup(send, partition);

      if (needsLookup && (lookups.get(topic)?.startedMs ?? -Infinity) < first.sinceMs) {
        lookups.set(topic, await this.lookUp(first));
      }

      // All were rejected meanwhile, and any that has come since has a loop of its own.
      if (this.waiting.first !== first) {
        return;
      }

      this.waiting.shift();

      const lookupFailure = needsLookup ? lookups.get(topic)?.failure : undefined;
      const failure = invalidity ?? lookupFailure ?? this.refusalOf(first);

      this.waitingRecords -= weightOf(send);

      if (failure === undefined) {
        send.addTo(topic, partition);
      } else {
        send.fail(failure);
      }
    }

    this.emptied.notify();
  }

  private async verdictOn({ signal, sinceMs }: WaitingSend, verdict: Promise<Verdict>): Promise<Verdict> {
    const timeLeftMs = Math.max(sinceMs + this.timeoutMs - this.clock.monotonicMs(), 0);

    this.checking = new AbortController();

    try {
      return await withTimeout(this.clock, timeLeftMs, [signal, this.checking.signal], (scope) =>
        abortable(verdict, scope),
      );
    } catch (error) {
      const failure = TowpathError.from(error);

      return failure.reason === 'TIMED_OUT'
        ? new TowpathError('TIMED_OUT', 'Timed out. The schema has not finished checking the value.')
        : failure;
    }
  }

  private async lookUp({ topic, partition }: WaitingSend): Promise<Lookup> {
    const startedMs = this.clock.monotonicMs();

    try {
      await this.refreshRoute(topic, partition);

      return { startedMs, failure: undefined };
    } catch (error) {
      return { startedMs, failure: TowpathError.from(error).withOutcome('not-written') };
    }
  }

  /** Why a send whose turn has come must not be made after all. */
  private refusalOf({ send, topic, partition, signal, sinceMs }: WaitingSend): TowpathError | undefined {
    const topicRefusal = topic.refusal(send, partition);

    if (topicRefusal !== undefined) {
      return topicRefusal;
    }

    if (signal?.aborted) {
      return abortReason(signal);
    }

    return this.clock.monotonicMs() - sinceMs > this.timeoutMs ? timedOut() : undefined;
  }
}
