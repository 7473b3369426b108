// Reads a topic from a position, and carries on through the loss of a node.

import { present } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import { isTransient, retryDelayMs } from '../base/retry.js';
import { checkTopicName } from '../base/topic-name.js';
import { abortable, linkSignals, sleep, throwIfAborted, timedOut } from '../base/wait.js';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import { methods } from '../record/methods.js';
import { decodeMessages, type Message } from './message.js';
import { type Position, ReadProgress } from './read-progress.js';
import type { Connection, Router } from './router.js';

/** How long to wait for a direct connection to a leader before reading through another node. */
const DIRECT_PATIENCE_MS = 250;

export interface ReadOptions {
  /** Where to begin in each partition. Default: `start`. It is resolved when the iteration begins. */
  readonly from?: Position;

  /** Default: all, and those added later from their start. */
  readonly partition?: number;

  /** Ends at the end that the topic had when the read began. Default: follow until aborted or closed. */
  readonly stopAtEnd?: boolean;

  /** Reads only through the first of the client's servers, and so from that node's own replicas. */
  readonly local?: boolean;

  /** Called when a partition has lost its leader, so that newer messages may exist than the read can see. */
  readonly onStale?: () => void;

  /** Makes the iteration throw. Closing the client ends it quietly. */
  readonly signal?: AbortSignal;

  /** How long to keep trying while no node can serve the read, in milliseconds. Default: the client's. */
  readonly timeoutMs?: number;
}

export interface MessageBatch {
  readonly topic: string;
  readonly partition: number;

  /** At least one, in offset order. */
  readonly messages: readonly Message[];
}

export class Reader implements AsyncIterable<Message> {
  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly topic: string,
    private readonly options: ReadOptions,
  ) {}

  /** Written by hand, because an async generator costs more for each message than decoding it does. */
  [Symbol.asyncIterator](): AsyncIterator<Message> {
    const batches = this.batches();
    let messages: readonly Message[] = [];
    let position = 0;

    async function refill(): Promise<IteratorResult<Message>> {
      const batch = await batches.next();

      messages = batch.done ? [] : batch.value.messages;
      position = 0;

      return batch.done ? batch : next();
    }

    function next(): Promise<IteratorResult<Message>> {
      const value = messages[position++];

      return value === undefined ? refill() : Promise.resolve({ done: false, value });
    }

    return { next, return: async () => (await batches.return()) as IteratorResult<Message> };
  }

  /** The same messages, many at a time. */
  async *batches(): AsyncGenerator<MessageBatch, void> {
    const { scope, release } = linkSignals([this.options.signal, this.router.closed]);

    throwIfAborted(scope.signal);

    try {
      yield* this.readThroughFailures(scope.signal);
    } catch (error) {
      if (!this.router.closed.aborted) {
        throw error;
      }
    } finally {
      release();
    }
  }

  private async *readThroughFailures(signal: AbortSignal): AsyncGenerator<MessageBatch, void> {
    const { clock } = this.router;
    const { from = 'start', partition, stopAtEnd = false, timeoutMs = this.router.timeoutMs } = this.options;
    const progress = new ReadProgress({ topic: checkTopicName(this.topic), from, partition, stopAtEnd });
    let trouble: { sinceMs: number; failures: number } | undefined = {
      sinceMs: clock.monotonicMs(),
      failures: 0,
    };
    let isStale = false;

    if (partition !== undefined && !(Number.isInteger(partition) && partition >= 0 && partition < 2 ** 32)) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `partition must be a whole number from 0, not ${partition}.`,
      );
    }

    for (;;) {
      let connection: Connection | undefined;

      try {
        connection = await abortable(this.connect(signal, timeoutMs), signal);

        for await (const response of connection.channel.serverStream(
          methods.read,
          progress.nextRequest(),
          signal,
        )) {
          trouble = undefined;
          progress.noteResponse(response);

          if (response.stale && !isStale) {
            this.options.onStale?.();
          }

          isStale = response.stale;

          for (const batch of decodeRuns(response.batches)) {
            throwIfAborted(signal);
            progress.noteDelivery(
              batch.partition,
              present(batch.messages.at(-1), 'a batch has messages').offset,
            );
            yield batch;
          }
        }

        return;
      } catch (error) {
        const failure = TowpathError.from(error).withOutcome('not-written');

        trouble ??= { sinceMs: clock.monotonicMs(), failures: 0 };

        if (!isTransient(failure)) {
          throw failure;
        }

        if (clock.monotonicMs() - trouble.sinceMs >= timeoutMs) {
          throw timedOut(failure);
        }

        if (connection !== undefined) {
          this.router.demote(connection);
        }

        await sleep(clock, retryDelayMs(++trouble.failures), signal);
      }
    }
  }

  /** A leader is sure to have a replica, and learns of commits first. */
  private async connect(signal: AbortSignal, timeoutMs: number): Promise<Connection> {
    if (this.options.local) {
      return this.router.connectTo(present(this.router.servers[0], 'a client has a server'));
    }

    const { leaders } = await this.router.locate(this.topic, { signal, timeoutMs });

    return this.router.connectPatiently(leaders[this.options.partition ?? 0] ?? 0, DIRECT_PATIENCE_MS);
  }
}

/** Joins the neighbours that are of one partition, as a slow producer makes many small batches. */
function decodeRuns(batches: readonly RawDeliveredBatch[]): MessageBatch[] {
  const runs: { topic: string; partition: number; messages: Message[] }[] = [];

  for (const batch of batches) {
    const { topic, partition } = batch;
    const messages = decodeMessages(batch);
    const run = runs.at(-1);

    if (run?.topic === topic && run.partition === partition) {
      messages.forEach((message) => run.messages.push(message));
    } else {
      runs.push({ topic, partition, messages });
    }
  }

  return runs;
}
