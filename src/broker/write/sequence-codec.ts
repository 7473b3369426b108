// A batch's identity as it travels.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { type ProducerSequence, ProducerSequenceSchema } from '../../gen/towpath/v1/broker_pb.js';
import type { Sequence } from '../../record/idempotent-sender.js';

export function sequenceFromWire({
  producerId,
  epoch,
  firstSequence,
  retryAgeMs,
}: ProducerSequence): Sequence {
  if (producerId === 0n || firstSequence >= 2n ** 52n) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      'A sequence needs a random producer_id other than 0, and a first_sequence that counts from 0.',
    );
  }

  return { producerId, epoch, firstSequence: Number(firstSequence), retryAgeMs };
}

export function sequenceToWire({ producerId, epoch, firstSequence, retryAgeMs }: Sequence): ProducerSequence {
  return create(ProducerSequenceSchema, {
    producerId,
    epoch,
    firstSequence: BigInt(firstSequence),
    retryAgeMs,
  });
}
