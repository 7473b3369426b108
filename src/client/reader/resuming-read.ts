// One read, carried from node to node: when its node is lost, is silent, or is more stale than another.

import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import { isTransient, retryDelayMs } from '../../base/retry.js';
import { SECOND_MS } from '../../base/units.js';
import { abortable, linkSignals, sleep, throwIfAborted, timedOut } from '../../base/wait.js';
import type { Timer } from '../../env/clock.js';
import type { RawDeliveredBatch, RawReadResponse } from '../../gen/towpath/internal/v1/raw_pb.js';
import { methods } from '../../protocol/methods.js';
import { findFresherNode } from './fresher-node.js';
import { decodeMessages, type Message, type MessageBatch } from '../message.js';
import type { OptionalSchema } from '../schema/standard-schema.js';
import type { ReadOptions } from './read-options.js';
import { type ReadPlan, ReadProgress } from './read-progress.js';
import type { Connection, Router } from '../connection/router.js';

/** Longer than a node looks for a replica, so that one which works gets to say what is wrong. */
const FIRST_RESPONSE_MS = 15 * SECOND_MS;

/** A time during which no node has served the read. */
interface Outage {
  readonly deadlineMs: number;
  failures: number;
  lastFailure: TowpathError | undefined;
}

interface Run extends MessageBatch {
  readonly messages: Message[];
  lastTerm: bigint;
}

function planOf(topic: string, options: ReadOptions<OptionalSchema>): ReadPlan {
  const { scope = 'topic', tags = [], from = 'start', partition, stopAtEnd = false } = options;
  const plan = { topic, scope, tags: [...tags], partition, stopAtEnd };

  if (typeof from !== 'object' || from instanceof Date) {
    return { ...plan, from };
  }

  if (scope !== 'topic') {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A position for each partition is of one topic, so it cannot go with the scope '${scope}'. Read each topic by itself.`,
    );
  }

  const named = Object.entries(from).map(
    ([number, position = 'start']) => [Number(number), position] as const,
  );

  return { ...plan, from: 'start', fromByPartition: new Map(named) };
}

export class ResumingRead {
  private readonly plan: ReadPlan;
  private readonly progress: ReadProgress;
  private readonly timeoutMs: number;
  private outage: Outage | undefined;
  private isStale = false;

  /** Where the next stream goes, if the last was left for it. */
  private fresher: Connection | undefined;

  /** Looks for a fresher node, while the present stream is stale. */
  private search: AbortController | undefined;

  constructor(
    private readonly router: Router,
    topic: string,
    private readonly options: ReadOptions<OptionalSchema>,
    private readonly signal: AbortSignal,
  ) {
    this.plan = planOf(topic, options);
    this.progress = new ReadProgress(this.plan);
    this.timeoutMs = options.timeoutMs ?? router.timeoutMs;
  }

  async *batches(): AsyncGenerator<MessageBatch, void> {
    const { clock } = this.router;

    for (;;) {
      try {
        return yield* this.streamOnce();
      } catch (error) {
        throwIfAborted(this.signal);

        const failure = TowpathError.from(error).withOutcome('not-written');
        const outage = this.currentOutage();

        if (!isTransient(failure)) {
          throw failure;
        }

        outage.lastFailure = failure;
        await sleep(clock, retryDelayMs(++outage.failures), this.signal);

        if (clock.monotonicMs() >= outage.deadlineMs) {
          throw timedOut(failure);
        }
      }
    }
  }

  private currentOutage(): Outage {
    const deadlineMs = this.router.clock.monotonicMs() + this.timeoutMs;

    return (this.outage ??= { deadlineMs, failures: 0, lastFailure: undefined });
  }

  private async *streamOnce(): AsyncGenerator<MessageBatch, void> {
    const { clock, linkClock } = this.router;
    const { deadlineMs, lastFailure } = this.currentOutage();
    const { scope, release } = linkSignals([this.signal]);
    const deadline = linkClock.after(deadlineMs - clock.monotonicMs(), () =>
      scope.abort(timedOut(lastFailure)),
    );
    let connection: Connection | undefined;
    let silence: Timer | undefined;

    try {
      connection = await this.connect(scope.signal);

      const noAnswer = new TowpathError('UNAVAILABLE', `${connection.address} does not answer the read.`);
      const responses = connection.channel.serverStream(
        methods.read,
        this.progress.nextRequest(),
        scope.signal,
      );

      silence = linkClock.after(FIRST_RESPONSE_MS, () => scope.abort(noAnswer));

      for await (const response of responses) {
        deadline.cancel();
        silence.cancel();
        throwIfAborted(scope.signal);
        this.noteResponse(response, connection, scope);
        yield* this.deliver(response.batches);
        this.progress.notePassed(response);
      }
    } catch (error) {
      if (connection !== undefined) {
        this.router.noteFailure(connection, error);
      }

      throw error;
    } finally {
      deadline.cancel();
      silence?.cancel();
      this.stopSearch();
      release();
    }
  }

  /** Unless the client's zone has a node, a leader is best: it is sure to have a replica, and learns of commits first. */
  private async connect(signal: AbortSignal): Promise<Connection> {
    const { router, fresher } = this;

    this.fresher = undefined;

    if (fresher !== undefined && !fresher.channel.isBroken) {
      return fresher;
    }

    if (this.options.local) {
      return abortable(router.connectTo(present(router.servers[0], 'a client has a server')), signal);
    }

    // A tree has no one leader, and its root may be no topic.
    const topic = this.plan.scope === 'topic' ? this.plan.topic : '';
    const { deadlineMs, failures } = this.currentOutage();
    const limits = { signal, timeoutMs: deadlineMs - router.clock.monotonicMs() };
    const nearby = failures <= 1 ? await router.connectInZone(topic, limits) : undefined;

    if (nearby !== undefined || topic === '') {
      return nearby ?? abortable(router.connect(), signal);
    }

    const { leaders } = await router.locate(topic, limits);
    const leader = leaders[this.plan.partition ?? 0] ?? 0;

    return abortable(router.connectForStream(leader), signal);
  }

  private noteResponse(response: RawReadResponse, connection: Connection, stream: AbortController): void {
    const { onOpen, onStale, local, stopAtEnd } = this.options;
    const isFirst = !this.progress.hasBegun;
    const hasTurnedStale = response.stale && !this.isStale;

    this.outage = undefined;
    this.isStale = response.stale;
    this.progress.noteResponse(response);

    if (!response.stale) {
      this.stopSearch();
    } else if (this.search === undefined && !local && !stopAtEnd) {
      void this.leaveForFresherNode(connection, stream);
    }

    if (isFirst) {
      onOpen?.();
    }

    if (hasTurnedStale) {
      onStale?.();
    }
  }

  private async leaveForFresherNode(stale: Connection, stream: AbortController): Promise<void> {
    const { signal } = (this.search = new AbortController());
    const fresher = await findFresherNode(this.router, stale, this.plan, signal);

    if (!signal.aborted) {
      this.fresher = fresher;
      stream.abort(new TowpathError('UNAVAILABLE', `${stale.address} has lost touch with a leader.`));
    }
  }

  private stopSearch(): void {
    this.search?.abort();
    this.search = undefined;
  }

  private *deliver(batches: readonly RawDeliveredBatch[]): Generator<MessageBatch, void> {
    for (const { lastTerm, ...batch } of decodeRuns(batches)) {
      throwIfAborted(this.signal);
      this.progress.noteDelivery(
        batch.topic,
        batch.partition,
        present(batch.messages.at(-1), 'a batch has messages').offset,
        lastTerm,
      );
      yield batch;
    }

    // The stream may have ended well meanwhile, while the caller has dropped part of the last batch.
    throwIfAborted(this.signal);
  }
}

/** Joins the neighbours that are of one partition, as a slow producer makes many small batches. */
function decodeRuns(batches: readonly RawDeliveredBatch[]): Run[] {
  const runs: Run[] = [];

  for (const batch of batches) {
    const { topic, partition, term } = batch;
    const messages = decodeMessages(batch);
    const run = runs.at(-1);

    if (run?.topic === topic && run.partition === partition) {
      messages.forEach((message) => run.messages.push(message));
      run.lastTerm = term;
    } else {
      runs.push({ topic, partition, messages, lastTerm: term });
    }
  }

  return runs;
}
