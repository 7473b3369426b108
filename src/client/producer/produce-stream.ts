// One producer's Produce stream to one node. Batches that are ready together travel in one request.

import { create } from '@bufbuild/protobuf';
import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { MIB } from '../../base/units.js';
import {
  type RawProduceBatch,
  type RawProduceRequest,
  RawProduceRequestSchema,
} from '../../gen/towpath/internal/v1/raw_pb.js';
import type { ProduceResponse, ProduceResult } from '../../gen/towpath/v1/broker_pb.js';
import { methods } from '../../protocol/methods.js';
import type { Connection } from '../connection/router.js';
import type { Duplex } from '../connection/transport.js';

/** A request takes no more batches once it would pass this. */
const REQUEST_BYTES = MIB / 2;

export class ProduceStream {
  /** Resolves when the stream has ended, for whatever reason. */
  readonly ended: Promise<void>;

  /** Why the stream ended. */
  failure: TowpathError | undefined;

  private readonly duplex: Duplex<RawProduceRequest, ProduceResponse>;

  /** The producer's buffer bounds these. */
  private readonly awaited = new Map<bigint, Deferred<ProduceResult>[]>();
  private gathering:
    { batches: RawProduceBatch[]; results: Deferred<ProduceResult>[]; bytes: number } | undefined;
  private nextRequestId = 1n;

  constructor(
    readonly connection: Connection,
    private readonly acks: number,
    signal: AbortSignal,
  ) {
    this.duplex = connection.channel.duplex(methods.produce, signal);
    this.ended = this.receive();
  }

  append(batch: RawProduceBatch): Promise<ProduceResult> {
    const result = new Deferred<ProduceResult>();

    if ((this.gathering?.bytes ?? 0) + batch.batch.length > REQUEST_BYTES) {
      this.sendGathered();
    }

    if (this.gathering === undefined) {
      this.gathering = { batches: [], results: [], bytes: 0 };
      queueMicrotask(() => this.sendGathered());
    }

    this.gathering.batches.push(batch);
    this.gathering.results.push(result);
    this.gathering.bytes += batch.batch.length;

    return result.promise;
  }

  private sendGathered(): void {
    const { gathering, failure } = this;

    this.gathering = undefined;

    if (failure !== undefined) {
      gathering?.results.forEach((result) => result.reject(failure.withOutcome('not-written')));
    } else if (gathering !== undefined) {
      const requestId = this.nextRequestId++;

      this.awaited.set(requestId, gathering.results);
      void this.duplex.send(
        create(RawProduceRequestSchema, { requestId, acks: this.acks, batches: gathering.batches }),
      );
    }
  }

  private async receive(): Promise<void> {
    let failure = new TowpathError('UNAVAILABLE', `${this.connection.address} ended the stream.`);

    try {
      for await (const { requestId, results } of this.duplex.responses) {
        results.forEach((result, position) => this.awaited.get(requestId)?.[position]?.resolve(result));
        this.awaited.delete(requestId);
      }
    } catch (error) {
      failure = TowpathError.from(error);
    }

    // Whatever the stream's own error says, a request that got no response may have been written.
    this.failure = failure.withOutcome('unknown');

    for (const result of [...this.awaited.values()].flat()) {
      result.reject(this.failure);
    }

    this.awaited.clear();
  }
}
