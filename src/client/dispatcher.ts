// Carries one producer's batches to the cluster: to each partition's leader where it can, else through any node.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { errorFromWire } from '../base/error-codec.js';
import { retry } from '../base/retry.js';
import { Limiter } from '../base/scheduling.js';
import { abortable, onAbort, sharedAbortController, withTimeout } from '../base/wait.js';
import { RawProduceBatchSchema } from '../gen/towpath/internal/v1/raw_pb.js';
import type { AppendedBatch } from '../gen/towpath/v1/broker_pb.js';
import type { Sequence } from '../record/idempotent-sender.js';
import { ProduceStream } from './produce-stream.js';
import type { Connection, Router } from './router.js';

/** What a producer believes about a topic. Each result corrects it. */
export interface Route {
  readonly topic: string;

  /** By partition. 0 where none is known. */
  leaders: number[];
  maxMessageBytes: number;

  /** Set when a result shows that the topic has changed in a way that needs a fresh look. */
  isOutdated: boolean;
}

export class Dispatcher {
  private readonly streams = new Map<Connection, ProduceStream>();
  private readonly stopped = sharedAbortController();

  /** Nothing but their path keeps unacknowledged batches in order, so they all take one, in turn. */
  private readonly unacknowledged = new Limiter(1);
  private unacknowledgedStream: ProduceStream | undefined;

  constructor(
    private readonly router: Router,
    private readonly acks: number,
  ) {}

  /** One attempt. */
  async append(
    route: Route,
    partition: number,
    batch: Uint8Array,
    sequence: Sequence,
  ): Promise<AppendedBatch> {
    const connection = await this.router.connect(route.leaders[partition] || undefined);
    const { result, leader, partitionCount } = await this.streamTo(connection).append(
      create(RawProduceBatchSchema, {
        topic: route.topic,
        partition,
        batch,
        sequence: { ...sequence, firstSequence: BigInt(sequence.firstSequence) },
      }),
    );

    route.isOutdated ||= partitionCount !== route.leaders.length;

    if (partition < route.leaders.length) {
      route.leaders[partition] = leader ?? 0;
    }

    if (result.case === 'appended') {
      return result.value;
    }

    const error = result.value ? errorFromWire(result.value) : TowpathError.from('A result was empty.');

    route.isOutdated ||= error.reason === 'RECORD_TOO_LARGE';

    if (leader === undefined || leader === connection.nodeId) {
      this.router.demote(connection);
    }

    throw error;
  }

  /** For acks 0: resolves once the batch has been handed to the network. */
  appendUnacknowledged(route: Route, partition: number, batch: Uint8Array, timeoutMs: number): Promise<void> {
    const { clock } = this.router;

    return withTimeout(clock, timeoutMs, [this.stopped.signal], (signal) =>
      this.unacknowledged.run(async () => {
        if (this.unacknowledgedStream === undefined || this.unacknowledgedStream.failure !== undefined) {
          this.unacknowledgedStream = this.streamTo(await retry(clock, signal, () => this.router.connect()));
        }

        const request = create(RawProduceBatchSchema, { topic: route.topic, partition, batch });

        await abortable(this.unacknowledgedStream.appendUnacknowledged(request), signal);
      }),
    );
  }

  /** Waits until the node has dealt with the unacknowledged batches, or the signal is aborted. */
  async close(signal: AbortSignal): Promise<void> {
    const stop = (): void => this.stopped.abort(new TowpathError('CLOSED', 'The producer is closed.'));
    const stopListening = onAbort(signal, stop);

    this.unacknowledgedStream?.end();
    await this.unacknowledgedStream?.ended;
    stopListening();
    stop();
  }

  private streamTo(connection: Connection): ProduceStream {
    const existing = this.streams.get(connection);

    if (existing !== undefined && existing.failure === undefined) {
      return existing;
    }

    if (connection.channel.isBroken) {
      throw new TowpathError('UNAVAILABLE', `The connection to ${connection.address} broke.`);
    }

    const stream = new ProduceStream(connection, this.acks, this.stopped.signal);

    this.streams.set(connection, stream);
    void stream.ended.then(() => this.streams.get(connection) === stream && this.streams.delete(connection));

    return stream;
  }
}
