// The batches of a read with a schema. A read has no attempts, so an invalid message is reported and passed over.

import type { TowpathError } from '../../base/error.js';
import { abortable, throwIfAborted } from '../../base/wait.js';
import type { Message, MessageBatch } from '../message.js';
import { parseValues } from '../schema/check-json.js';
import type { StandardSchema } from '../schema/standard-schema.js';

function warn(error: TowpathError, { topic }: Message): void {
  process.emitWarning(`A read of ${topic} passed over a message. ${error.message}`, {
    type: 'TowpathWarning',
    code: error.reason,
    detail: 'Give the read an onInvalid function to handle such messages yourself.',
  });
}

/** Each invalid message is reported in its turn: after those before it have been taken, and before any later one. */
export async function* checkedBatches(
  batches: AsyncIterable<MessageBatch>,
  schema: StandardSchema,
  onInvalid: (error: TowpathError, message: Message) => unknown = warn,
  signal: AbortSignal,
): AsyncGenerator<MessageBatch, void> {
  for await (const { topic, partition, messages } of batches) {
    const messageAt = (place: number): Message => messages[place] as Message;

    for (let start = 0; start < messages.length;) {
      const fault = await abortable(parseValues(schema, messageAt, start, messages.length), signal);
      const end = fault?.place ?? messages.length;

      if (end > start) {
        yield { topic, partition, messages: messages.slice(start, end) };
      }

      throwIfAborted(signal);

      if (fault !== undefined) {
        await onInvalid(fault.error, messageAt(end));
      }

      start = end + 1;
    }
  }
}
