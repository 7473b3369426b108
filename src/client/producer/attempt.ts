// One try at getting a batch written. It ends with the node's answer, with its stream, or when the node is found silent.

import type { Completion } from '../../base/deferred.js';
import type { TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import type { RawProduceBatch } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { AppendedBatch } from '../../gen/towpath/v1/broker_pb.js';
import type { Route } from './route.js';

export class Attempt implements Completion<AppendedBatch> {
  /** When the attempt was made. 0 if none was known. */
  readonly believedLeader: NodeId;

  /** By the link's clock. */
  sentMs = 0;
  hasEnded = false;

  constructor(
    readonly route: Route,
    readonly batch: RawProduceBatch,

    /** How many of its records may get a result of their own in the answer. */
    readonly maxDivertedCount: number,
    private readonly completion: Completion<AppendedBatch>,

    /** Hears of a failure before the completion does. */
    private readonly onFailure: (error: TowpathError) => void,
  ) {
    this.believedLeader = route.leaders[batch.partition] ?? 0;
  }

  noteLeader(leader: NodeId): void {
    if (this.batch.partition < this.route.leaders.length) {
      this.route.leaders[this.batch.partition] = leader;
    }
  }

  resolve(appended: AppendedBatch): void {
    this.hasEnded = true;
    this.completion.resolve(appended);
  }

  reject(error: TowpathError): void {
    this.hasEnded = true;
    this.onFailure(error);
    this.completion.reject(error);
  }
}
