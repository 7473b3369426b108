// The log that a feature history implies, and what each of its readers had to meet there.

import type { Anomalies, AnomalyKind } from './anomalies.js';
import type { Delivery, FeatureHistory, Pass, Write } from './feature-history.js';

export interface Circumstances {
  /** By how much the cluster's time may have been off. */
  readonly clockErrorMs: number;

  /** Whether the topic has lost committed entries, by a fault for which the guarantees allow that. */
  readonly hasLoss?: boolean;

  /** The same for the partitions that coordinate transactions. */
  readonly hasCoordinatorLoss?: boolean;
}

export interface Placed {
  readonly write: Write;
  readonly partition: number;
  readonly offset: number;
}

export class FeatureStory {
  /** Where an acknowledgement or a delivery showed each write to be. */
  readonly places = new Map<Write, Placed>();
  readonly firstDeliveries = new Map<Write, Delivery>();
  private readonly logs: Map<number, Write>[] = [];
  private readonly readable: Placed[][] = [];

  constructor(
    readonly history: FeatureHistory,
    readonly circumstances: Circumstances,
    private readonly anomalies: Anomalies,
  ) {
    for (const write of history.writes.values()) {
      if (write.result?.offset >= 0 && !write.result.duplicate) {
        this.place({ write, partition: write.result.partition, offset: write.result.offset });
      }
    }

    history.passes.forEach((pass) => this.take(pass));
  }

  report(kind: AnomalyKind, message: string): void {
    this.anomalies.add(kind, `${this.history.facts.topic}: ${message}`);
  }

  writeAt(partition: number, offset: number): Write | undefined {
    return this.logs[partition]?.get(offset);
  }

  /** How many offsets below the last known ones nobody has seen. */
  get unseenOffsetCount(): number {
    const endOf = (log: Map<number, Write>): number =>
      [...log.keys()].reduce((end, offset) => Math.max(end, offset + 1), 0);

    return this.logs.reduce((total, log) => total + endOf(log) - log.size, 0);
  }

  /** The partition's records that are known to be for readers, in order. */
  readableIn(partition: number): Placed[] {
    return (this.readable[partition] ??= [...this.places.values()]
      .filter((placed) => placed.partition === partition && this.isCommitted(placed.write))
      .toSorted((left, right) => left.offset - right.offset));
  }

  /** Those of them that the pass went by, or that any reader could have when it asked for the end. */
  owedTo({ partition, deliveries, end, isSubscription }: Pass): Placed[] {
    const { isTrimmed } = this.history.facts;

    // A subscription's deliveries may be out of order, and retention may overtake it.
    if (isSubscription && (end === undefined || isTrimmed)) {
      return [];
    }

    const firstOffset = isTrimmed ? (deliveries[0]?.offset ?? Infinity) : 0;
    const lastOffset = isSubscription ? -1 : (deliveries.at(-1)?.offset ?? -1);

    return this.readableIn(partition).filter(
      ({ write, offset }) =>
        offset >= firstOffset && (offset <= lastOffset || this.readableStepOf(write) < end?.askedStep),
    );
  }

  /** A transaction whose commit got no answer has committed if anyone has read a part of it. */
  private isCommitted({ transaction }: Write): boolean {
    return (
      transaction === undefined ||
      transaction.ending === 'committed' ||
      (transaction.ending !== 'aborted' &&
        transaction.commitStep < Infinity &&
        transaction.writes.some((write) => this.firstDeliveries.has(write)))
    );
  }

  /** Any open transaction holds back all that follows it, so there an acknowledgement does not say when. */
  private readableStepOf(write: Write): number {
    const { transactions, settledStep } = this.history;
    const isAnswered = write.result?.offset >= 0;
    const answeredStep = transactions.length === 0 ? write.endedStep : Math.max(write.endedStep, settledStep);

    return Math.min(isAnswered ? answeredStep : Infinity, this.firstDeliveries.get(write)?.step ?? Infinity);
  }

  private take({ reader, partition, deliveries, isSubscription }: Pass): void {
    for (const [position, delivery] of deliveries.entries()) {
      const { name, offset, step } = delivery;
      const write = this.history.writes.get(name);

      if (write === undefined) {
        this.report('never-sent-read', `${reader} got ${name} at ${partition}/${offset}.`);
        continue;
      }

      if (write.ending === 'not-written') {
        this.report('failed-write-read', `${reader} got ${name}, which was said not to be written.`);
      }

      if (!isSubscription && offset <= deliveries[position - 1]?.offset) {
        this.report(
          'reader-went-back',
          `${reader} got offset ${offset} after ${deliveries[position - 1].offset}.`,
        );
      }

      if (step < (this.firstDeliveries.get(write)?.step ?? Infinity)) {
        this.firstDeliveries.set(write, delivery);
      }

      this.place({ write, partition, offset });
    }
  }

  /** After a loss, offsets are used again, and a retry may write again what was lost. */
  private place(placed: Placed): void {
    const { write, partition, offset } = placed;
    const log = (this.logs[partition] ??= new Map());
    const other = log.get(offset) ?? write;
    const first = this.places.get(write) ?? placed;

    if (other !== write && !this.circumstances.hasLoss) {
      this.report(
        'two-values-at-one-offset',
        `${other.name} and ${write.name} were both at ${partition}/${offset}.`,
      );
    }

    if (
      (first.partition !== partition || first.offset !== offset) &&
      !log.has(offset) &&
      !this.circumstances.hasLoss
    ) {
      this.report(
        write.deliverAtMs === undefined ? 'duplicate' : 'scheduled-twice',
        `${write.name} was at ${first.partition}/${first.offset}, and at ${partition}/${offset}.`,
      );
    }

    log.set(offset, other);
    this.places.set(write, first);
  }
}
