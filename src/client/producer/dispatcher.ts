// Carries one producer's batches to the cluster: to each partition's leader where it can, else through any node.

import type { Completion } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { sharedAbortController } from '../../base/wait.js';
import type { RawProduceBatch } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { AppendedBatch } from '../../gen/towpath/v1/broker_pb.js';
import type { TransactionRef } from '../../gen/towpath/v1/transaction_pb.js';
import type { Sequence } from '../../record/idempotent-sender.js';
import type { Connection, Router } from '../connection/router.js';
import { Attempt } from './attempt.js';
import { ProduceStream } from './produce-stream.js';
import type { ProducerBatch } from './producer-batch.js';
import type { Route } from './route.js';

const NO_BYTES = new Uint8Array(0);

export class Dispatcher {
  /** The one that its batches are a part of, if any. */
  transaction: TransactionRef | undefined;
  private readonly streams = new Map<Connection, ProduceStream>();
  private readonly stopped = sharedAbortController();
  private isFlushDue = false;

  constructor(
    private readonly router: Router,
    private readonly acks: number,

    /** Hears of each attempt that fails. */
    private readonly onFailure: (error: TowpathError) => void,
  ) {}

  /** One attempt, which never ends before this returns. */
  append(
    route: Route,
    partition: number,
    sent: ProducerBatch,
    { producerId, epoch, firstSequence, retryAgeMs }: Sequence,
    completion: Completion<AppendedBatch>,
  ): void {
    const compressed = route.compress && sent.compressedBy(route.compress);
    const batch: RawProduceBatch = {
      $typeName: 'towpath.internal.v1.RawProduceBatch',
      topic: route.topic,
      partition,
      batch: compressed === undefined ? sent.bytes : NO_BYTES,
      compressed,
      partitionCount: sent.partitionCount,
      transaction: this.transaction,
      sequence: {
        $typeName: 'towpath.v1.ProducerSequence',
        producerId,
        epoch,
        firstSequence: BigInt(firstSequence),
        retryAgeMs,
      },
    };
    const attempt = new Attempt(
      route,
      batch,
      sent.hasDirectives ? sent.recordCount : 0,
      completion,
      this.onFailure,
    );
    const connection = this.router.connected(attempt.believedLeader || undefined);

    if (connection === undefined) {
      this.router
        .connect()
        .then((dialled) => this.appendOn(dialled, attempt))
        .catch((error: unknown) => attempt.reject(TowpathError.from(error)));
    } else {
      this.appendOn(connection, attempt);
    }
  }

  /** Says that the caller will `flush`. Otherwise what is appended leaves as soon as the running code has yielded. */
  cork(): void {
    this.isFlushDue = true;
  }

  readonly flush = (): void => {
    this.isFlushDue = false;

    for (const stream of this.streams.values()) {
      stream.flush();
    }
  };

  close(): void {
    this.stopped.abort(new TowpathError('CLOSED', 'The producer is closed.'));
  }

  private appendOn(connection: Connection, attempt: Attempt): void {
    (this.streams.get(connection) ?? this.open(connection)).append(attempt);

    if (!this.isFlushDue) {
      this.isFlushDue = true;
      process.nextTick(this.flush);
    }
  }

  private open(connection: Connection): ProduceStream {
    if (connection.channel.isBroken) {
      throw new TowpathError('UNAVAILABLE', `The connection to ${connection.address} broke.`);
    }

    const stream = new ProduceStream(this.router, connection, this.acks, this.stopped.signal, () =>
      this.streams.delete(connection),
    );

    this.streams.set(connection, stream);

    return stream;
  }
}
