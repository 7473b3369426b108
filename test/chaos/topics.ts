// The topics of a chaos run, and who writes to them.

import { KIB } from '../../src/base/units.js';
import type { ProducerOptions, TopicSettings } from '../../src/client/index.js';

export interface ChaosTopic {
  readonly settings: TopicSettings & { readonly name: string; readonly partitions: number };
  readonly producers: readonly (ProducerOptions & { readonly acks: -1 | 0 | 1 })[];
}

export const REPLICAS = 3;

/** A producer that gives up within most faults, so that sends also end as unknown and as not written. */
const IMPATIENT = { acks: -1, timeoutMs: 700 } as const;

export const TOPICS: readonly ChaosTopic[] = [
  {
    settings: { name: 'flushed', partitions: 3, segmentBytes: 16 * KIB },
    producers: [{ acks: -1 }, IMPATIENT],
  },
  {
    settings: { name: 'unflushed', partitions: 2, syncFlush: false, segmentBytes: 64 * KIB },
    producers: [{ acks: -1 }, { acks: 1 }, { acks: 0 }],
  },
  {
    settings: { name: 'everywhere', partitions: 1, syncReplication: true },
    producers: [{ acks: -1 }],
  },

  // It keeps only seconds of records, so a node that was away needs a snapshot.
  {
    settings: { name: 'trimmed', partitions: 1, segmentBytes: 4 * KIB, retentionBytes: 24 * KIB },
    producers: [{ acks: -1 }],
  },
];

/** One partition, and how far the load has come in it. */
export interface Lane {
  readonly topic: string;
  readonly partition: number;
  readonly settings: ChaosTopic['settings'];

  /** Its folder in a data directory, which is also its group's name in the nodes' logs. */
  readonly folder: string;

  /** Each acknowledgement at acks -1, in order. */
  readonly promises: { readonly sentMs: number; readonly endedMs: number; readonly offset: number }[];

  /** The next offset that its following reader expects. */
  followedOffset: number;
}
