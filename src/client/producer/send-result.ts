// What a producer learns about a message that was acknowledged.

import { type AppendedBatch, Holders } from '../../gen/towpath/v1/broker_pb.js';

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
  readonly idPrefix: string;
  readonly durability: Durability;
}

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
    idPrefix: appended?.idPrefix ?? '',
    durability: {
      holders: HOLDERS[appended?.durability?.holders ?? Holders.UNSPECIFIED],
      flushed: appended?.durability?.flushed ?? false,
    },
  };
}

export class SendResult {
  readonly partition: number;

  /** -1 with acks 0. */
  readonly offset: number;
  readonly #receipt: Receipt;

  /** @internal */
  constructor(receipt: Receipt, position: number) {
    this.partition = receipt.partition;
    this.offset = receipt.baseOffset === undefined ? -1 : receipt.baseOffset + position;
    this.#receipt = receipt;
  }

  /** The message id: opaque, and unique in the cluster. Empty with acks 0. */
  get id(): string {
    return this.offset < 0 ? '' : this.#receipt.idPrefix + this.offset;
  }

  get durability(): Durability {
    return this.#receipt.durability;
  }

  toJSON(): { id: string; partition: number; offset: number } {
    return { id: this.id, partition: this.partition, offset: this.offset };
  }
}
