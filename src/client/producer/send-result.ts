// What a producer learns about a message that was acknowledged.

import { type AppendedBatch, type DivertedRecord, Holders } from '../../gen/towpath/v1/broker_pb.js';
import { outcomeAt } from '../../record/diverted.js';
import { MessageIds } from '../message-ids.js';

/** How safely a message was held when it was acknowledged. */
export interface Durability {
  /** `none` with acks 0, when nothing is known. */
  readonly holders: 'none' | 'leader' | 'majority' | 'all';

  /** Whether the holders have fsynced it. */
  readonly flushed: boolean;
}

/**
 * What the messages of one batch share.
 * @internal
 */
export interface Receipt {
  readonly partition: number;

  /** Absent with acks 0. */
  readonly baseOffset: number | undefined;
  readonly ids: MessageIds;
  readonly durability: Durability;
  readonly diverted: readonly DivertedRecord[];
}

const NONE: readonly never[] = [];

const HOLDERS = {
  [Holders.UNSPECIFIED]: 'none',
  [Holders.LEADER]: 'leader',
  [Holders.MAJORITY]: 'majority',
  [Holders.ALL]: 'all',
} as const;

/** @internal */
export function receiptOf(partition: number, appended: AppendedBatch | undefined): Receipt {
  return {
    partition,
    baseOffset: appended && Number(appended.baseOffset),
    ids: new MessageIds(appended?.idPrefix ?? ''),
    durability: {
      holders: HOLDERS[appended?.durability?.holders ?? Holders.UNSPECIFIED],
      flushed: appended?.durability?.flushed ?? false,
    },
    diverted: appended?.diverted ?? NONE,
  };
}

export class SendResult {
  /** The message id: opaque, and unique in the cluster. Empty with acks 0. */
  readonly id: string;
  readonly partition: number;

  /** -1 with acks 0. A result that has `deliverAt` has none. */
  readonly offset: number;

  /** True if an earlier message had its idempotency key. Nothing was written, and this is that message's result. */
  readonly duplicate: boolean;
  readonly #receipt: Receipt;

  /** @internal */
  constructor(receipt: Receipt, position: number) {
    this.partition = receipt.partition;
    this.offset = receipt.baseOffset === undefined ? -1 : receipt.baseOffset + position;
    this.id = this.offset < 0 ? '' : receipt.ids.at(this.offset);
    this.duplicate = false;
    this.#receipt = receipt;
  }

  /** When the message enters its topic, if it was scheduled. It gets an offset and another id then. */
  get deliverAt(): Date | undefined {
    return undefined;
  }

  /** How safely it was held when it was acknowledged. */
  get durability(): Durability {
    return this.#receipt.durability;
  }

  toJSON(): { id: string; partition: number; offset: number; duplicate: boolean; deliverAt?: Date } {
    const { id, partition, offset, duplicate, deliverAt } = this;

    return { id, partition, offset, duplicate, ...(deliverAt && { deliverAt }) };
  }
}

/** Apart from the usual result, so that the usual one stays as small and as quick to make. */
class DivertedResult extends SendResult {
  override readonly id: string;
  override readonly partition: number;
  override readonly offset: number;
  override readonly duplicate: boolean;
  readonly #diverted: DivertedRecord;

  constructor(receipt: Receipt, diverted: DivertedRecord) {
    super(receipt, 0);
    this.id = diverted.id;
    this.partition = diverted.partition;

    // The overloads of `send` give a scheduled record the type that admits this.
    this.offset = (diverted.offset === undefined ? undefined : Number(diverted.offset)) as number;
    this.duplicate = diverted.duplicate;
    this.#diverted = diverted;
  }

  override get deliverAt(): Date | undefined {
    const { deliverAtMs } = this.#diverted;

    return deliverAtMs === undefined ? undefined : new Date(Number(deliverAtMs));
  }
}

/** The result of a record with `deliverAt`. */
export interface ScheduledResult extends Omit<SendResult, 'offset' | 'toJSON'> {
  /** Undefined, unless its time had already come, so that it was appended at once. */
  readonly offset: number | undefined;
}

/** @internal */
export function resultAt(receipt: Receipt, place: number): SendResult {
  const outcome = receipt.diverted.length === 0 ? place : outcomeAt(receipt.diverted, place);

  return typeof outcome === 'number'
    ? new SendResult(receipt, outcome)
    : new DivertedResult(receipt, outcome);
}
