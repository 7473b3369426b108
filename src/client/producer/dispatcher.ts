// Carries one producer's batches to the cluster: to each partition's leader where it can, else through any node.

import { create } from '@bufbuild/protobuf';
import { isDenial, TowpathError } from '../../base/error.js';
import { errorFromWire } from '../../base/error-codec.js';
import { sharedAbortController } from '../../base/wait.js';
import { type RawProduceBatch, RawProduceBatchSchema } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { AppendedBatch } from '../../gen/towpath/v1/broker_pb.js';
import type { Sequence } from '../../record/idempotent-sender.js';
import { isCountChange } from '../../record/placed-batch.js';
import { ProduceStream } from './produce-stream.js';
import type { Route } from './route.js';
import type { Connection, Router } from '../connection/router.js';
import { SilenceWatch } from './silence-watch.js';

export class Dispatcher {
  private readonly streams = new Map<Connection, { stream: ProduceStream; watch: SilenceWatch }>();
  private readonly stopped = sharedAbortController();

  constructor(
    private readonly router: Router,
    private readonly acks: number,
  ) {}

  /** One attempt. */
  async append(
    route: Route,
    partition: number,
    { batch, partitionCount: statedCount }: Pick<RawProduceBatch, 'batch' | 'partitionCount'>,
    { producerId, epoch, firstSequence, retryAgeMs }: Sequence,
  ): Promise<AppendedBatch> {
    const believedLeader = route.leaders[partition] ?? 0;
    const connection = await this.router.connect(believedLeader || undefined);
    const { stream, watch } = this.streamTo(connection);
    const answer = stream.append(
      create(RawProduceBatchSchema, {
        topic: route.topic,
        partition,
        batch,
        partitionCount: statedCount,
        sequence: { producerId, epoch, firstSequence: BigInt(firstSequence), retryAgeMs },
      }),
    );
    const { result, leader, partitionCount } = await watch.over({ route, partition, believedLeader }, answer);

    route.isOutdated ||= partitionCount !== route.leaders.length;

    if (partition < route.leaders.length) {
      route.leaders[partition] = leader ?? 0;
    }

    if (result.case === 'appended') {
      return result.value;
    }

    const error = result.value ? errorFromWire(result.value) : TowpathError.from('A result was empty.');

    route.isOutdated ||= error.reason === 'RECORD_TOO_LARGE';

    const isCallersFault = isDenial(error) || isCountChange(error) || error.refusedRecords.length > 0;

    if (!isCallersFault && (leader === undefined || leader === connection.nodeId)) {
      this.router.demote(connection);
    }

    throw error;
  }

  close(): void {
    this.stopped.abort(new TowpathError('CLOSED', 'The producer is closed.'));
  }

  private streamTo(connection: Connection): { stream: ProduceStream; watch: SilenceWatch } {
    const existing = this.streams.get(connection);

    if (existing !== undefined && existing.stream.failure === undefined) {
      return existing;
    }

    if (connection.channel.isBroken) {
      throw new TowpathError('UNAVAILABLE', `The connection to ${connection.address} broke.`);
    }

    const stream = new ProduceStream(connection, this.acks, this.stopped.signal);
    const opened = { stream, watch: new SilenceWatch(this.router, connection, this.stopped.signal) };

    this.streams.set(connection, opened);
    void stream.ended.then(() => this.streams.get(connection) === opened && this.streams.delete(connection));

    return opened;
  }
}
