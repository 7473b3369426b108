// Carries one producer's batches to the cluster: to each partition's leader where it can, else through any node.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { errorFromWire } from '../base/error-codec.js';
import { retry } from '../base/retry.js';
import { Limiter } from '../base/scheduling.js';
import {
  abortable,
  onAbort,
  sharedAbortController,
  throwIfAborted,
  timedOut,
  withTimeout,
} from '../base/wait.js';
import { RawProduceBatchSchema } from '../gen/towpath/internal/v1/raw_pb.js';
import type { AppendedBatch } from '../gen/towpath/v1/broker_pb.js';
import type { Sequence } from '../record/idempotent-sender.js';
import { ProduceStream } from './produce-stream.js';
import type { Route } from './route.js';
import type { Connection, Router } from './router.js';
import { SilenceWatch } from './silence-watch.js';

export class Dispatcher {
  private readonly streams = new Map<Connection, { stream: ProduceStream; watch: SilenceWatch }>();
  private readonly stopped = sharedAbortController();

  /** Nothing but their path keeps unacknowledged batches in order, so they all take one, in turn. */
  private readonly unacknowledged = new Limiter(1);
  private unacknowledgedStream: ProduceStream | undefined;

  constructor(
    private readonly router: Router,
    private readonly acks: number,
  ) {}

  /** Aborted once the dispatcher has closed. */
  get closed(): AbortSignal {
    return this.stopped.signal;
  }

  /** One attempt. */
  async append(
    route: Route,
    partition: number,
    batch: Uint8Array,
    sequence: Sequence,
  ): Promise<AppendedBatch> {
    const believedLeader = route.leaders[partition] ?? 0;
    const connection = await this.router.connect(believedLeader || undefined);
    const { stream, watch } = this.streamTo(connection);
    const answer = stream.append(
      create(RawProduceBatchSchema, {
        topic: route.topic,
        partition,
        batch,
        sequence: { ...sequence, firstSequence: BigInt(sequence.firstSequence) },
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

    if (leader === undefined || leader === connection.nodeId) {
      this.router.demote(connection);
    }

    throw error;
  }

  /** For acks 0: resolves once the batch has been handed to the network. */
  appendUnacknowledged(route: Route, partition: number, batch: Uint8Array, timeoutMs: number): Promise<void> {
    const { clock } = this.router;
    const deadlineMs = clock.monotonicMs() + timeoutMs;

    route.isInUse = true;

    return withTimeout(clock, timeoutMs, [this.stopped.signal], (signal) =>
      this.unacknowledged.run(async () => {
        const stream = await retry(clock, signal, () => this.openUnacknowledged(signal));

        // Batches that time out together get their turns before their own timers have fired.
        if (clock.monotonicMs() >= deadlineMs) {
          throw timedOut();
        }

        const request = create(RawProduceBatchSchema, { topic: route.topic, partition, batch });

        try {
          await abortable(stream.appendUnacknowledged(request), signal);
        } catch (error) {
          // What the stream has queued cannot be taken back.
          throw TowpathError.from(error).withOutcome('unknown');
        }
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

  private async openUnacknowledged(signal: AbortSignal): Promise<ProduceStream> {
    throwIfAborted(signal);

    if (this.unacknowledgedStream === undefined || this.unacknowledgedStream.failure !== undefined) {
      this.unacknowledgedStream = this.streamTo(await abortable(this.router.connect(), signal)).stream;
    }

    return this.unacknowledgedStream;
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
