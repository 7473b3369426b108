// What each request makes of the state under one transactional id. These only decide: each returns the next state, or the
// same one for a repeat, and throws for a refusal.
//
//   (none) -> OPEN -> COMMITTING -> COMMITTED -> OPEN ...
//                  -> ABORTING   -> ABORTED   -> OPEN ...
//
// A producer that takes an id over always has a producer id of its own. So another id is fenced for good, while an older
// epoch of the same id only belongs to a transaction that has ended.

import { create } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../../base/error.js';
import type { GroupId, ProducerId } from '../../base/ids.js';
import { MINUTE_MS } from '../../base/units.js';
import {
  Phase,
  type ProducerIdentity,
  type StoredTransaction,
  StoredTransactionSchema,
} from '../../gen/towpath/internal/v1/transaction_pb.js';

export const MAX_TIMEOUT_MS = 15 * MINUTE_MS;
const MAX_ID_BYTES = 1024;

/** Kafka's clients hold an epoch in 16 bits. */
const MAX_KAFKA_EPOCH = 2 ** 15 - 2;

export interface Producer {
  readonly id: ProducerId;
  readonly epoch: number;
}

export interface Init {
  /** The producer's own, or for a Kafka client a fresh one, which it gets if it does not resume or its epochs are used up. */
  readonly producerId: ProducerId;
  readonly timeoutMs: number;

  /** What the producer has been so far. Absent if it takes the id over. With the epoch, a repeat changes nothing. */
  readonly resumes?: { readonly id: ProducerId; readonly epoch?: number } | undefined;
}

export interface End {
  readonly producer: Producer;
  readonly commits: boolean;

  /** Set to give the next transaction an epoch of its own, as KIP-890 does. It is as in `Init`. */
  readonly nextProducerId?: ProducerId | undefined;
}

export function checkTransactionalId(id: string): void {
  if (id === '' || Buffer.byteLength(id) > MAX_ID_BYTES) {
    throw new TowpathError('INVALID_NAME', `A transactional id has 1 to ${MAX_ID_BYTES} bytes. Check it.`);
  }
}

export function producerOf({ producer }: StoredTransaction): Producer {
  return { id: producer?.id ?? 0n, epoch: producer?.epoch ?? 0 };
}

export function isDecided({ phase }: StoredTransaction): boolean {
  return phase === Phase.COMMITTING || phase === Phase.ABORTING;
}

export function isCommitted({ phase }: StoredTransaction): boolean {
  return phase === Phase.COMMITTING || phase === Phase.COMMITTED;
}

/** An open transaction is aborted. A decided one must have been finished. */
export function init(id: string, known: StoredTransaction | undefined, request: Init): StoredTransaction {
  const { producerId, timeoutMs, resumes } = request;

  if (timeoutMs <= 0 || timeoutMs > MAX_TIMEOUT_MS) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `A transaction's timeout is from 1 ms to 15 minutes, not ${timeoutMs} ms.`,
    );
  }

  if (known === undefined) {
    return create(StoredTransactionSchema, { id, timeoutMs, producer: { id: producerId } });
  }

  if (resumes !== undefined && isSame(known.former, resumes)) {
    return known;
  }

  if (resumes !== undefined && resumes.id !== producerOf(known).id) {
    throw fenced(known);
  }

  const phase = known.phase === Phase.OPEN ? Phase.ABORTING : Phase.UNSPECIFIED;

  if (resumes === undefined && producerId !== producerOf(known).id) {
    return { ...known, producer: identityOf(producerId, 0), former: undefined, timeoutMs, phase };
  }

  // A request without an epoch may be a late copy, and the last commit may still be asked for again.
  return resumes?.epoch === undefined && known.phase === Phase.COMMITTED
    ? { ...known, producer: raised(known, producerId).producer, timeoutMs }
    : { ...known, ...raised(known, producerId), timeoutMs, phase };
}

/** The first partitions open a transaction, which gets the serial number. */
export function add(
  known: StoredTransaction,
  producer: Producer,
  partitions: readonly GroupId[],
  serial: bigint,
): StoredTransaction {
  checkProducer(known, producer);

  if (known.phase !== Phase.OPEN) {
    return {
      ...known,
      phase: Phase.OPEN,
      serial,
      writerId: producer.id,
      partitions: [...new Set(partitions)].map(BigInt),
    };
  }

  const all = new Set([...known.partitions, ...partitions.map(BigInt)]);

  return all.size === known.partitions.length ? known : { ...known, partitions: [...all] };
}

/** For a write of a client that adds each partition first. */
export function verify(known: StoredTransaction, producer: Producer, partition: GroupId): StoredTransaction {
  checkProducer(known, producer);

  if (known.phase !== Phase.OPEN || !known.partitions.includes(BigInt(partition))) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `No transaction of ${quote(known.id)} is open in that partition. Add it first.`,
    );
  }

  return known;
}

/** Unless this is a repeat, a decided transaction must have been finished. */
export function end(
  known: StoredTransaction,
  { producer, commits, nextProducerId }: End,
  serial: bigint,
): StoredTransaction {
  const hasEndedSo = known.phase > Phase.OPEN && isCommitted(known) === commits;

  if (hasEndedSo && isSame(nextProducerId === undefined ? known.producer : known.former, producer)) {
    return known;
  }

  checkProducer(known, producer);

  const identities = nextProducerId === undefined ? { former: undefined } : raised(known, nextProducerId);

  if (known.phase === Phase.OPEN) {
    return { ...known, ...identities, phase: commits ? Phase.COMMITTING : Phase.ABORTING };
  }

  if (nextProducerId === undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `No transaction of ${quote(known.id)} is open, so none can be ended.`,
    );
  }

  return { ...known, ...identities, serial, phase: commits ? Phase.COMMITTED : Phase.ABORTED };
}

/** The epoch rises, so that the producer cannot go on and commit the rest as if it were the whole. */
export function timeOut(known: StoredTransaction): StoredTransaction {
  return { ...known, ...raised(known, producerOf(known).id), phase: Phase.ABORTING };
}

/** Once every partition has its marker. */
export function finish(known: StoredTransaction): StoredTransaction {
  return { ...known, partitions: [], phase: isCommitted(known) ? Phase.COMMITTED : Phase.ABORTED };
}

function checkProducer(known: StoredTransaction, producer: Producer): void {
  if (isSame(known.producer, producer)) {
    return;
  }

  if (producer.id !== producerOf(known).id && producer.id !== known.former?.id) {
    throw fenced(known);
  }

  throw new TowpathError(
    'TRANSACTION_ABORTED',
    `That transaction of ${quote(known.id)} has ended, or was open for longer than its ${known.timeoutMs} ms. Begin another.`,
  );
}

function raised(
  known: StoredTransaction,
  spareId: ProducerId,
): Pick<StoredTransaction, 'producer' | 'former'> {
  const { id, epoch } = producerOf(known);
  const isUsedUp = spareId !== id && epoch + 1 >= MAX_KAFKA_EPOCH;

  return {
    former: known.producer,
    producer: isUsedUp ? identityOf(spareId, 0) : identityOf(id, (epoch + 1) % 2 ** 32),
  };
}

function identityOf(id: ProducerId, epoch: number): ProducerIdentity {
  return { $typeName: 'towpath.internal.v1.ProducerIdentity', id, epoch };
}

function isSame(
  one: Producer | undefined,
  other: { readonly id: ProducerId; readonly epoch?: number },
): boolean {
  return one?.id === other.id && one.epoch === other.epoch;
}

function fenced({ id }: StoredTransaction): TowpathError {
  return new TowpathError(
    'PRODUCER_FENCED',
    `Another producer has taken over the transactional id ${quote(id)}. Stop this one, or give each an id of its own.`,
  );
}
