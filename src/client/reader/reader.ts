// The two ways to iterate over a read, and how an iteration ends.

import { TowpathError } from '../../base/error.js';
import { Limiter } from '../../base/scheduling.js';
import { checkTopicName } from '../../base/topic-name.js';
import { linkSignals, onAbort, throwIfAborted } from '../../base/wait.js';
import type { Message, MessageBatch, RawValue } from '../message.js';
import { checkOptions } from '../options.js';
import type { OptionalSchema } from '../schema/standard-schema.js';
import { checkedBatches } from './checked-batches.js';
import { READ_RULES, type ReadOptions } from './read-options.js';
import { ResumingRead } from './resuming-read.js';
import type { Router } from '../connection/router.js';

/** Iterate it for the messages. Nothing happens, and no option is checked, until an iteration begins. */
export class Reader<Value = RawValue> implements AsyncIterable<Message<Value>>, AsyncDisposable {
  private readonly closing = new AbortController();

  /** @internal */
  constructor(
    private readonly router: Router,
    private readonly topic: string,
    private readonly options: ReadOptions<OptionalSchema>,
  ) {}

  /** Written by hand, because an async generator costs more for each message than decoding it does. */
  [Symbol.asyncIterator](): AsyncIterator<Message<Value>> {
    const turns = new Limiter(1);
    let messages: readonly Message<Value>[] = [];
    let position = 0;
    let waitingCalls = 0;
    let isStopped = false;
    const batches = this.open(() => (isStopped = true));

    async function nextInTurn(): Promise<IteratorResult<Message<Value>>> {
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

        return { done: false, value: messages[position++] as Message<Value> };
      } finally {
        waitingCalls -= 1;
      }
    }

    function next(): Promise<IteratorResult<Message<Value>>> {
      if (waitingCalls === 0 && !isStopped && position < messages.length) {
        return Promise.resolve({ done: false, value: messages[position++] as Message<Value> });
      }

      waitingCalls += 1;

      return turns.run(nextInTurn);
    }

    return { next, return: () => batches.return() };
  }

  /** Iterates the same messages many at a time, which is faster. */
  batches(): AsyncIterableIterator<MessageBatch<Value>> {
    const batches = this.open(() => {});
    const iterator = { ...batches, [Symbol.asyncIterator]: () => iterator };

    return iterator;
  }

  /** Ends its iterations: quietly if they follow the topic, and with `CLOSED` if they were to stop at the end. */
  async close(): Promise<void> {
    this.closing.abort(new TowpathError('CLOSED', 'The reader is closed. Make a new one to go on.'));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** A generator's own `return` would wait for a pending `next`, which on a quiet topic is for ever. */
  private open(onStop: () => void): {
    next(): Promise<IteratorResult<MessageBatch<Value>>>;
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

  private async *generate(
    returned: AbortSignal,
    onStop: () => void,
  ): AsyncGenerator<MessageBatch<Value>, void> {
    const { router, options } = this;
    const closed = [router.closed, this.closing.signal];
    const topic = checkTopicName(this.topic);

    checkOptions('read', options, READ_RULES);
    throwIfAborted(options.signal);
    closed.forEach(throwIfAborted);

    const { scope, release } = linkSignals([options.signal, ...closed, returned]);

    onAbort(scope.signal, onStop);

    try {
      const { schema, onInvalid } = options;
      const raw = new ResumingRead(router, topic, options, scope.signal).batches();
      const batches = schema === undefined ? raw : checkedBatches(raw, schema, onInvalid, scope.signal);

      yield* batches as AsyncGenerator<MessageBatch<Value>, void>;
    } catch (error) {
      // A read that was to reach the end must not look as if it had.
      const isQuietEnd = returned.aborted || (closed.some(({ aborted }) => aborted) && !options.stopAtEnd);

      if (!isQuietEnd) {
        throw error;
      }
    } finally {
      release();
    }
  }
}
