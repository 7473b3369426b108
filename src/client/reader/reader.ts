// The two ways to iterate over a read, and how an iteration ends.

import { Limiter } from '../../base/scheduling.js';
import { checkTopicName } from '../../base/topic-name.js';
import { linkSignals, onAbort, throwIfAborted } from '../../base/wait.js';
import type { Message, MessageBatch } from '../message.js';
import { checkOptions } from '../options.js';
import { READ_RULES, type ReadOptions } from './read-options.js';
import { ResumingRead } from './resuming-read.js';
import type { Router } from '../connection/router.js';

export class Reader implements AsyncIterable<Message> {
  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly topic: string,
    private readonly options: ReadOptions,
  ) {}

  /** Written by hand, because an async generator costs more for each message than decoding it does. */
  [Symbol.asyncIterator](): AsyncIterator<Message> {
    const turns = new Limiter(1);
    let messages: readonly Message[] = [];
    let position = 0;
    let waitingCalls = 0;
    let isStopped = false;
    const batches = this.open(() => (isStopped = true));

    async function nextInTurn(): Promise<IteratorResult<Message>> {
      try {
        // Once the read has stopped, what is in hand is dropped, and the batches say how it ended.
        while (isStopped || position === messages.length) {
          const batch = await batches.next();

          if (batch.done) {
            return batch;
          }

          messages = batch.value.messages;
          position = 0;
        }

        return { done: false, value: messages[position++] as Message };
      } finally {
        waitingCalls -= 1;
      }
    }

    function next(): Promise<IteratorResult<Message>> {
      if (waitingCalls === 0 && !isStopped && position < messages.length) {
        return Promise.resolve({ done: false, value: messages[position++] as Message });
      }

      waitingCalls += 1;

      return turns.run(nextInTurn);
    }

    return { next, return: () => batches.return() };
  }

  /** The same messages, many at a time. */
  batches(): AsyncIterableIterator<MessageBatch> {
    const batches = this.open(() => {});
    const iterator = { ...batches, [Symbol.asyncIterator]: () => iterator };

    return iterator;
  }

  /** A generator's own `return` would wait for a pending `next`, which on a quiet topic is for ever. */
  private open(onStop: () => void): {
    next(): Promise<IteratorResult<MessageBatch>>;
    return(): Promise<IteratorReturnResult<undefined>>;
  } {
    const returned = new AbortController();
    const batches = this.generate(returned.signal, onStop);

    return {
      next: () => batches.next(),
      return: async () => {
        returned.abort();
        await batches.return();

        return { done: true, value: undefined };
      },
    };
  }

  private async *generate(returned: AbortSignal, onStop: () => void): AsyncGenerator<MessageBatch, void> {
    const { router, options } = this;
    const topic = checkTopicName(this.topic);

    checkOptions('read', options, READ_RULES);
    throwIfAborted(options.signal);
    throwIfAborted(router.closed);

    const { scope, release } = linkSignals([options.signal, router.closed, returned]);

    onAbort(scope.signal, onStop);

    try {
      yield* new ResumingRead(router, topic, options, scope.signal).batches();
    } catch (error) {
      // A read that was to reach the end must not look as if it had.
      const isQuietEnd = returned.aborted || (router.closed.aborted && !options.stopAtEnd);

      if (!isQuietEnd) {
        throw error;
      }
    } finally {
      release();
    }
  }
}
