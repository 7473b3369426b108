// A batch's identity and its receipt, as they travel to clients and between nodes.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import type { TransactionClaim } from '../../gen/towpath/internal/v1/transaction_pb.js';
import {
  type AppendedBatch,
  type Durability,
  Holders,
  type ProducerSequence,
  ProducerSequenceSchema,
} from '../../gen/towpath/v1/broker_pb.js';
import type { TransactionRef } from '../../gen/towpath/v1/transaction_pb.js';
import type { Receipt } from '../../partition/receipt.js';
import type { Sequence } from '../../record/idempotent-sender.js';
import type { Caller } from '../gate.js';

const WIRE_HOLDERS = { leader: Holders.LEADER, majority: Holders.MAJORITY, all: Holders.ALL };

export function sequenceFromWire(
  { producerId, epoch, firstSequence, retryAgeMs }: ProducerSequence,
  transaction?: TransactionClaim,
): Sequence {
  if (producerId === 0n || firstSequence >= 2n ** 52n) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      'A sequence needs a random producer_id other than 0, and a first_sequence that counts from 0.',
    );
  }

  return { producerId, epoch, firstSequence: Number(firstSequence), retryAgeMs, transaction };
}

export function sequenceToWire({ producerId, epoch, firstSequence, retryAgeMs }: Sequence): ProducerSequence {
  return create(ProducerSequenceSchema, {
    producerId,
    epoch,
    firstSequence: BigInt(firstSequence),
    retryAgeMs,
  });
}

/** What a write tells a partition of its transaction. Towpath's own clients leave it to a write to add its partition. */
export function claimOf(
  { principal, permit }: Caller,
  { transactionalId, epoch }: Pick<TransactionRef, 'transactionalId' | 'epoch'>,
  addsPartition = true,
): TransactionClaim {
  return {
    $typeName: 'towpath.internal.v1.TransactionClaim',
    transactionalId,
    epoch,
    addsPartition,
    principalId: principal.id,
    isAdmin: permit.isAdmin,
  };
}

export function durabilityToWire({ holders, isFlushed }: Receipt): Durability {
  return { $typeName: 'towpath.v1.Durability', holders: WIRE_HOLDERS[holders], flushed: isFlushed };
}

export function receiptToWire(receipt: Receipt): AppendedBatch {
  return {
    $typeName: 'towpath.v1.AppendedBatch',
    baseOffset: BigInt(receipt.baseOffset),
    appendTimeMs: BigInt(receipt.appendTimeMs),
    durability: durabilityToWire(receipt),
    idPrefix: receipt.idPrefix,
    diverted: [...(receipt.diverted ?? [])],
  };
}

export function receiptFromWire({
  baseOffset,
  appendTimeMs,
  durability,
  idPrefix,
  diverted,
}: AppendedBatch): Receipt {
  const holders = durability?.holders;

  return {
    baseOffset: Number(baseOffset),
    appendTimeMs: Number(appendTimeMs),
    holders: holders === Holders.ALL ? 'all' : holders === Holders.MAJORITY ? 'majority' : 'leader',
    isFlushed: durability?.flushed ?? false,
    idPrefix,
    diverted: diverted.length === 0 ? undefined : diverted,
  };
}
