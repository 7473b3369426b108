// One client's batch on this node, from its admission to its answer, which is given once.

import type { Completion } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { KIB } from '../../base/units.js';
import type { Receipt } from '../../partition/receipt.js';
import type { PlacedBatch } from '../../record/placed-batch.js';
import type { ProxyProducer, ProxiedWrite } from './proxy-producer.js';
import type { Wave, WaveMember } from './waves.js';

/** About what a batch in flight takes beside its bytes. */
export const BATCH_OVERHEAD_BYTES = 2 * KIB;

export class Write implements ProxiedWrite, WaveMember {
  isAnswered = false;
  wave: Wave | undefined;
  proxy: ProxyProducer | undefined;
  stopListening: (() => void) | undefined;

  constructor(
    readonly batch: PlacedBatch,
    readonly startMs: number,

    /** To throw is to reject. */
    private readonly begin: (write: Write) => void,
    private readonly completion: Completion<Receipt>,
    private readonly onEnd: (write: Write, isWritten: boolean) => void,
  ) {}

  get bytes(): number {
    return this.batch.bytes.length + BATCH_OVERHEAD_BYTES;
  }

  start(): void {
    try {
      this.begin(this);
    } catch (error) {
      this.reject(TowpathError.from(error));
    }
  }

  resolve(receipt: Receipt): void {
    if (this.end(true)) {
      this.completion.resolve(receipt);
    }
  }

  reject(error: TowpathError): void {
    if (this.end(false)) {
      this.completion.reject(error);
    }
  }

  private end(isWritten: boolean): boolean {
    if (this.isAnswered) {
      return false;
    }

    this.isAnswered = true;
    this.stopListening?.();
    this.onEnd(this, isWritten);

    return true;
  }
}
