// The batches of a read with a schema. A read has no attempts, so an invalid message goes to `onInvalid`, or ends it.

import type { TowpathError } from '../../base/error.js';
import { abortable, throwIfAborted } from '../../base/wait.js';
import type { Message, MessageBatch } from '../message.js';
import { invalidValue, parseValues } from '../schema/check-json.js';
import type { StandardSchema } from '../schema/standard-schema.js';

/** Passing over a message is the caller's choice, or a read would look complete when it is not. */
function endRead({ message, issues, cause }: TowpathError): never {
  throw invalidValue(`${message} To go on past such messages, give the read an onInvalid function.`, {
    issues,
    cause,
  });
}

/** Each invalid message is reported in its turn: after those before it have been taken, and before any later one. */
export async function* checkedBatches(
  batches: AsyncIterable<MessageBatch>,
  schema: StandardSchema,
  onInvalid: (error: TowpathError, message: Message) => unknown = endRead,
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
