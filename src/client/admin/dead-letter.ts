// A message whose retries ran out, and the ways to pick some.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { type RawDeadLetter, RawDeliveredBatchSchema } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { DeadLetterFilterSchema } from '../../gen/towpath/v1/subscription_pb.js';
import { joinRecords } from '../../record/scan.js';
import { decodeMessages, type Message } from '../message.js';
import { CALL_RULES, type CallOptions, RULES } from '../options.js';

/** It has the fields of the `Message` as it was, with its first id and place, but not its functions. */
export interface DeadLetter extends ReturnType<Message['toJSON']> {
  /** How many failed. */
  readonly attempts: number;
  readonly lastError: string;

  /** When it was given up. It is kept for 14 days from then. */
  readonly deadTime: Date;
}

/** Each condition that is given must hold. Default: all dead letters. */
export interface DeadLetterOptions extends CallOptions {
  /** The messages' ids. */
  readonly ids?: readonly string[] | undefined;
  readonly key?: string | Uint8Array | undefined;

  /** Only those given up before this. */
  readonly before?: Date | undefined;
}

/** @internal */
export const DEAD_LETTER_RULES = {
  // An empty list must not come to mean all.
  ids: {
    expected: 'a list of at least one message id',
    accepts: (value: unknown) => RULES.texts.accepts(value) && (value as string[]).length > 0,
  },
  key: RULES.data,
  before: RULES.date,
  ...CALL_RULES,
};

/** @internal */
export function filterToWire({
  ids = [],
  key,
  before,
}: DeadLetterOptions): MessageInitShape<typeof DeadLetterFilterSchema> {
  return {
    ids: [...ids],
    key: typeof key === 'string' ? Buffer.from(key) : key,
    beforeTimeMs: before && BigInt(before.getTime()),
  };
}

/** @internal */
export function deadLetterFromWire(letter: RawDeadLetter): DeadLetter {
  const { id, topic, partition, offset: baseOffset, appendTimeMs, record, attempts, lastError } = letter;
  const batch = joinRecords([record]);
  const [message] = decodeMessages(
    create(RawDeliveredBatchSchema, { topic, partition, baseOffset, appendTimeMs, batch }),
  );

  return {
    ...present(message, 'a dead letter holds a record').toJSON(),
    id,
    attempts,
    lastError,
    deadTime: new Date(Number(letter.deadTimeMs)),
  };
}
