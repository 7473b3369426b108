// One producer's Produce stream to one node. Batches that are ready together travel in one request.

import { isDenial, TowpathError } from '../../base/error.js';
import { errorFromWire } from '../../base/error-codec.js';
import { Queue } from '../../base/queue.js';
import { MIB, SECOND_MS } from '../../base/units.js';
import type { RawProduceBatch, RawProduceRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { ProduceResponse, ProduceResult } from '../../gen/towpath/v1/broker_pb.js';
import { methods } from '../../protocol/methods.js';
import { isCountChange } from '../../record/placed-batch.js';
import type { Connection, Router } from '../connection/router.js';
import type { ResponseListener } from '../connection/transport.js';
import type { Attempt } from './attempt.js';
import { SilenceWatch } from './silence-watch.js';

/** A request takes no more batches once it would pass this. */
const REQUEST_BYTES = MIB / 2;

/** Counted for each batch, which keeps a request of tiny ones within the 4,096 that a node takes. */
const BATCH_OVERHEAD_BYTES = 128;

/** Counted for each record that may be diverted, which keeps the response within a few MiB however well they compress. */
const DIVERTED_OVERHEAD_BYTES = 16;

/** A node that holds a stream back says so each second. One that has fallen silent must not keep the timeouts from running. */
const MAX_STANDSTILL_MS = 2 * SECOND_MS;

export class ProduceStream implements ResponseListener<ProduceResponse> {
  private readonly write: (request: RawProduceRequest) => void;
  private readonly watch: SilenceWatch;

  /** The attempts of each request since the oldest that has no response. Their ids are consecutive. */
  private readonly requests = new Queue<Attempt[]>();
  private gathered: Attempt[] = [];
  private gatheredBytes = 0;
  private nextRequestId = 1;

  constructor(
    private readonly router: Router,
    private readonly connection: Connection,
    private readonly acks: number,
    stopped: AbortSignal,
    private readonly onEnded: () => void,
  ) {
    this.watch = new SilenceWatch(router, connection, stopped, () => this.unanswered());
    this.write = connection.channel.pipeline(methods.produce, stopped, this);
  }

  /** The batch leaves with the next `flush`, or when its request is full. */
  append(attempt: Attempt): void {
    const { batch, maxDivertedCount } = attempt;
    const overheadBytes = BATCH_OVERHEAD_BYTES + maxDivertedCount * DIVERTED_OVERHEAD_BYTES;
    const bytes = (batch.compressed?.content ?? batch.batch).length + overheadBytes;

    if (this.gatheredBytes + bytes > REQUEST_BYTES) {
      this.flush();
    }

    this.gathered.push(attempt);
    this.gatheredBytes += bytes;
  }

  flush(): void {
    const attempts = this.gathered;

    if (attempts.length === 0) {
      return;
    }

    const requestId = this.nextRequestId++;
    const nowMs = this.router.linkClock.monotonicMs();
    const batches: RawProduceBatch[] = [];

    for (const attempt of attempts) {
      attempt.sentMs = nowMs;
      batches.push(attempt.batch);
    }

    this.gathered = [];
    this.gatheredBytes = 0;
    this.requests.push(attempts);
    this.write({
      $typeName: 'towpath.internal.v1.RawProduceRequest',
      requestId: BigInt(requestId),
      acks: this.acks,
      batches,
    });
    this.watch.start();
  }

  onResponse({ requestId, results, throttleMs }: ProduceResponse): void {
    const { requests } = this;
    const oldestId = this.nextRequestId - requests.length;
    const attempts = requests.at(Number(requestId) - oldestId) ?? [];

    if (throttleMs > 0) {
      this.router.linkClock.standStill(Math.min(throttleMs, MAX_STANDSTILL_MS));
    }

    for (let place = 0; place < attempts.length; place += 1) {
      const attempt = attempts[place] as Attempt;

      if (!attempt.hasEnded) {
        this.conclude(attempt, results[place]);
      }
    }

    // An answered request that waits behind an older one must not keep its batches.
    attempts.length = 0;

    while (requests.first?.length === 0) {
      requests.shift();
    }
  }

  onEnd(failure = new TowpathError('UNAVAILABLE', `${this.connection.address} ended the stream.`)): void {
    const sent = this.unanswered();
    const unsent = this.gathered.splice(0);

    this.requests.drain();
    this.onEnded();

    // Whatever the stream's own error says, a request that got no response may have been written.
    rejectAll(sent, failure.withOutcome('unknown'));
    rejectAll(unsent, failure.withOutcome('not-written'));
  }

  private unanswered(): Attempt[] {
    const { requests } = this;

    return Array.from({ length: requests.length }, (_, place) => requests.at(place) ?? [])
      .flat()
      .filter(({ hasEnded }) => !hasEnded);
  }

  private conclude(attempt: Attempt, answer: ProduceResult | undefined): void {
    if (answer?.result.value === undefined) {
      attempt.reject(TowpathError.from('A result was empty.'));

      return;
    }

    const { result, leader, partitionCount } = answer;
    const { route } = attempt;

    route.isOutdated ||= partitionCount !== route.leaders.length;
    attempt.noteLeader(leader ?? 0);

    if (result.case === 'appended') {
      attempt.resolve(result.value);

      return;
    }

    const error = errorFromWire(result.value);
    const isCallersFault =
      isDenial(error) ||
      isCountChange(error) ||
      error.reason === 'QUOTA_EXCEEDED' ||
      error.refusedRecords.length > 0;

    route.isOutdated ||= error.reason === 'RECORD_TOO_LARGE';

    if (!isCallersFault && (leader === undefined || leader === this.connection.nodeId)) {
      this.router.demote(this.connection);
    }

    attempt.reject(error);
  }
}

function rejectAll(attempts: readonly Attempt[], failure: TowpathError): void {
  attempts.forEach((attempt) => attempt.reject(failure));
}
