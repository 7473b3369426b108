// What a producer believes about a topic. Each result corrects it.

import type { CompressedBatch } from '../../gen/towpath/v1/broker_pb.js';

export type Compress = (batch: Uint8Array) => CompressedBatch;

export interface Route {
  readonly topic: string;

  /** By partition. 0 where none is known. */
  leaders: number[];
  maxMessageBytes: number;

  /** Whether every node knows idempotency keys and times to deliver. An older one would ignore them. */
  takesDirectives: boolean;

  /** Set when the topic may have changed in a way that needs a lookup before the next send. */
  isOutdated: boolean;

  /** Absent unless the producer compresses, and the cluster takes that. */
  compress?: Compress | undefined;
}
