// One delivery on the member's side: its messages, and which of them are still to be settled. Acks that are made in
// one turn of the event loop travel together.

import { inspect } from 'node:util';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { Deferred } from '../../base/deferred.js';
import { type Range, RangeSet } from '../../base/range-set.js';
import { lastWhere } from '../../base/search.js';
import { KIB } from '../../base/units.js';
import { sharedAbortController } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { RawDeliveredBatch, RawDelivery } from '../../gen/towpath/internal/v1/raw_pb.js';
import { type AssignedPartition, Order, type SettlementSchema } from '../../gen/towpath/v1/broker_pb.js';
import { countRecords } from '../../record/select.js';
import { type DecodedRun, DeliveredMessage } from './delivered-message.js';
import { decodeWith } from '../message.js';
import { checkValue, RULES } from '../options.js';
import { type Fault, parseValues } from '../schema/check-json.js';
import type { StandardSchema } from '../schema/standard-schema.js';
import type { ProcessSpan } from '../telemetry/process-span.js';

/** The broker masks this much, and keeps the start of it. */
const MAX_ERROR_LENGTH = 4096;

/** Neighbouring batches are handled together up to this size. */
const RUN_BYTES = 512 * KIB;

type Settlement = MessageInitShape<typeof SettlementSchema>;

/** The stream that a delivery came by. */
export interface DeliveryStream {
  readonly clock: Clock;
  settle(kind: 'ack' | 'nack' | 'release', settlement: Settlement): void;

  /** Resolves with whether the ack was committed. */
  ackConfirmed(settlement: Settlement): Promise<boolean>;
  extend(deliveryId: bigint, durationMs: number): void;

  /** Nothing more will be said about the delivery, or nothing that counts. */
  forget(deliveryId: bigint): void;
}

export function sourceKeyOf(source: AssignedPartition | undefined): string {
  return `${source?.topic} ${source?.partition}`;
}

/** Positions in a delivery whose messages are of one partition. Only redriven dead letters mix partitions. */
interface Run {
  readonly start: number;
  end: number;
  bytes: number;
  readonly batches: RawDeliveredBatch[];
}

/** A handler may throw anything. */
export function reasonOf(error: unknown): string {
  const { message, code, name } = Object(error) as Record<string, unknown>;
  const text = [error, message, code, name].find(
    (part): part is string => typeof part === 'string' && part !== '',
  );

  return text ?? (error === undefined ? 'The handler gave no reason.' : inspect(error));
}

function runsOf(batches: readonly RawDeliveredBatch[]): Run[] {
  const runs: Run[] = [];

  for (const raw of batches) {
    const last = runs.at(-1);
    const start = last?.end ?? 0;
    const isAlike = last?.batches[0]?.topic === raw.topic && last.batches[0].partition === raw.partition;
    const run =
      isAlike && last.bytes + raw.batch.length <= RUN_BYTES
        ? last
        : { start, end: start, bytes: 0, batches: [] };

    if (run !== last) {
      runs.push(run);
    }

    run.end += countRecords(raw.batch);
    run.bytes += raw.batch.length;
    run.batches.push(raw);
  }

  return runs;
}

export class Delivery {
  readonly id: bigint;
  readonly attempt: number;
  readonly order: Order;
  readonly source: string;
  readonly epoch: bigint | undefined;
  readonly size: number;

  /** They cover all its messages, in order. */
  readonly runs: readonly Run[];

  /** By position. One that is taken out is not handed to a handler. */
  readonly unsettled: RangeSet;
  isRecalled = false;

  /** With OpenTelemetry: the span of the handler that has this position now. */
  spanAt: ((position: number) => ProcessSpan | undefined) | undefined;

  private readonly decoded = new Map<Run, DecodedRun>();

  /** In key order the handling goes back and forth, and values that were parsed must stay so. */
  private keepsDecoded: boolean;
  private unsentAcks = new RangeSet();
  private confirmation: Deferred<boolean> | undefined;
  private controller: AbortController | undefined;

  constructor(
    private readonly stream: DeliveryStream,
    { id, attempt, order, source, batches }: RawDelivery,
  ) {
    this.id = id;
    this.attempt = attempt;
    this.order = order;
    this.keepsDecoded = order === Order.KEY;
    this.source = sourceKeyOf(source);
    this.epoch = source?.epoch;
    this.runs = runsOf(batches);
    this.size = this.runs.at(-1)?.end ?? 0;
    this.unsettled = RangeSet.of(0, this.size);
  }

  get signal(): AbortSignal {
    this.controller ??= sharedAbortController();

    if (this.isRecalled) {
      this.controller.abort();
    }

    return this.controller.signal;
  }

  /** The messages of the run that has this position. They are decoded late, so that most die young. */
  runAt(position: number): DecodedRun {
    const run = present(
      lastWhere(this.runs, ({ start }) => start <= position),
      'a position is in a run',
    );
    const known = this.decoded.get(run);

    if (known !== undefined) {
      return known;
    }

    const decoded: DecodedRun = { delivery: this, start: run.start, messages: [] };
    const parts = run.batches.map((raw) =>
      decodeWith(
        raw,
        (batch, id, offset, appendTime, fields) =>
          new DeliveredMessage(batch, id, offset, appendTime, fields, decoded),
      ),
    );

    decoded.messages = ([] as DeliveredMessage[]).concat(...parts);

    if (!this.keepsDecoded) {
      this.decoded.clear();
    }

    this.decoded.set(run, decoded);

    return decoded;
  }

  messageAt(position: number): DeliveredMessage {
    const { start, messages } = this.runAt(position);

    return messages[position - start] as DeliveredMessage;
  }

  /** Parses the values of the unsettled messages in a range, up to the first that does not fit the schema. */
  async parse(schema: StandardSchema, range: Range): Promise<Fault | undefined> {
    this.keepsDecoded = true;

    for (const { start, end } of this.unsettled.ranges(range.start, range.end)) {
      const fault = await parseValues(schema, (position) => this.messageAt(position), start, end);

      if (fault !== undefined) {
        return fault;
      }
    }

    return undefined;
  }

  firstUnsettled(start: number, end: number): Range | undefined {
    return this.unsettled.ranges(start, end)[0];
  }

  keyAt(position: number): string | undefined {
    return this.messageAt(position).key?.toString('latin1');
  }

  ack(range: Range): void {
    const isFirst = this.unsentAcks.size === 0;

    this.unsentAcks.addAll(this.takeOut([range]));

    if (isFirst && this.unsentAcks.size > 0) {
      this.stream.clock.defer(() => this.flush());
    }
  }

  ackNow(range: Range): Promise<boolean> {
    const sizeBefore = this.unsettled.size;

    this.ack(range);

    if (this.unsettled.size === sizeBefore) {
      return Promise.resolve(false);
    }

    return (this.confirmation ??= new Deferred<boolean>()).promise;
  }

  /** Also gives back the later messages that the order puts behind these. */
  fail(range: Range, error: unknown, delayMs?: number): void {
    const failed = this.takeOut([range]);

    if (failed.size > 0) {
      const reason = reasonOf(error);

      this.spanAt?.(range.start)?.fail(error, reason);
      this.send('nack', failed, { error: reason.slice(0, MAX_ERROR_LENGTH), delayMs });
      this.send('release', this.takeOut(this.heldBackBy(failed)));
    }
  }

  /** Gives back what a handler has begun. A batch that is partly settled has got on, and counts as not begun. */
  handBack({ start, end }: Range): void {
    const begun = this.unsettled.intersection([{ start, end }]);

    if (begun.size === end - start) {
      this.unsettled.deleteAll(begun);
      this.send('release', begun, { begun: true });
    }
  }

  /** Gives back all that is unsettled, apart from the given ranges. */
  releaseAllBut(kept: readonly Range[]): void {
    this.send('release', this.takeOut(new RangeSet(kept).gaps(0, this.size).ranges()));
  }

  extend(durationMs: number | undefined): void {
    if (durationMs !== undefined) {
      checkValue('durationMs', durationMs, RULES.positive);
    }

    if (this.unsettled.size > 0) {
      this.stream.extend(this.id, Math.min(Math.ceil(durationMs ?? 0), 2 ** 32 - 1));
    }
  }

  inSpan<T>({ start }: Range, work: () => T): T {
    const span = this.spanAt?.(start);

    return span === undefined ? work() : span.run(work);
  }

  recall(): void {
    this.isRecalled = true;
    this.unsettled.delete(0, Infinity);
    this.controller?.abort();
    this.stream.forget(this.id);
  }

  /** Sends the acks that have gathered. */
  flush(): void {
    const { unsentAcks, confirmation, stream } = this;
    const settlement = { deliveryId: this.id, records: unsentAcks.ranges() };

    if (unsentAcks.size === 0) {
      return;
    }

    this.unsentAcks = new RangeSet();
    this.confirmation = undefined;

    if (confirmation === undefined) {
      stream.settle('ack', settlement);
    } else {
      void stream.ackConfirmed(settlement).then(confirmation.resolve);
    }

    this.forgetIfDone();
  }

  private takeOut(ranges: readonly Range[]): RangeSet {
    const taken = this.unsettled.intersection(ranges);

    this.unsettled.deleteAll(taken);

    return taken;
  }

  private heldBackBy(failed: RangeSet): Range[] {
    const later = { start: failed.first ?? 0, end: this.size };

    if (this.order !== Order.KEY) {
      return this.order === Order.NONE ? [] : [later];
    }

    const keys = new Set<string | undefined>();
    const behind = new RangeSet();

    failed.forEach((position) => keys.add(this.keyAt(position)));
    keys.delete(undefined);
    this.unsettled.intersection([later]).forEach((position) => {
      if (keys.has(this.keyAt(position))) {
        behind.add(position);
      }
    });

    return behind.ranges();
  }

  private send(
    kind: 'nack' | 'release',
    positions: RangeSet,
    details: { error?: string; begun?: boolean; delayMs?: number | undefined } = {},
  ): void {
    if (positions.size > 0) {
      this.flush();
      this.stream.settle(kind, { deliveryId: this.id, records: positions.ranges(), ...details });
      this.forgetIfDone();
    }
  }

  private forgetIfDone(): void {
    if (this.unsettled.size === 0) {
      this.stream.forget(this.id);
    }
  }
}
