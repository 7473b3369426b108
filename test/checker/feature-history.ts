// What a run did and saw on one topic that is compacted, or takes transactions, idempotency keys or scheduled messages.
// `checkFeatures` in check-features.ts judges it. Every write is at acks -1.
//
// Call each method at the moment that the thing happens. The clock must give the true wall time.

export interface FeatureFacts {
  readonly topic: string;

  /** Set if the topic is compacted. */
  readonly tombstoneRetentionMs?: number;
  readonly dedupeWindowMs?: number;

  /** Whether retention may remove its oldest records. Such a topic is not compacted, and has no transactions. */
  readonly isTrimmed?: boolean;
}

export interface Transaction {
  readonly name: string;
  readonly writes: Write[];
  ending: 'pending' | 'committed' | 'aborted' | 'unknown';

  /** When its producer asked for the commit. */
  commitStep: number;
}

export interface WriteFacts {
  /** Unique in the history. */
  readonly name: string;
  readonly key?: string;
  readonly isTombstone?: boolean;
  readonly idempotencyKey?: string;
  readonly deliverAtMs?: number;
  readonly transaction?: Transaction;
}

/** The offset is -1 for a message that was scheduled. */
export interface Result {
  readonly id: string;
  readonly partition: number;
  readonly offset: number;
  readonly duplicate: boolean;
}

export interface Write extends WriteFacts {
  readonly sentMs: number;
  ending: 'pending' | 'acknowledged' | 'not-written' | 'unknown';
  endedMs: number;
  endedStep: number;
  result?: Result;

  /** A cancel that failed may have taken effect in an earlier attempt. */
  cancel?: 'asked' | 'acknowledged';
}

export interface Delivery {
  readonly offset: number;
  readonly name: string;
  readonly step: number;
  readonly atMs: number;
}

/** One reader's way through one partition from its start, or all that a subscription got from it. */
export interface Pass {
  readonly reader: string;
  readonly partition: number;
  readonly isSubscription: boolean;
  readonly openedMs: number;
  readonly deliveries: Delivery[];

  /** Set if it came to an end that it had asked for at this step, and was not stale. */
  end?: { readonly askedStep: number; readonly atMs: number };
}

/** The scheduled messages that the broker still had when the writes had ended. */
export interface Waiting {
  readonly names: ReadonlySet<string>;
  readonly askedStep: number;
  readonly atMs: number;
}

export class FeatureHistory {
  readonly writes = new Map<string, Write>();
  readonly transactions: Transaction[] = [];
  readonly passes: Pass[] = [];
  waiting: Waiting | undefined;

  /** From this step on, no open transaction holds back what was acknowledged before it. */
  settledStep = Infinity;
  private step = 0;

  constructor(
    readonly facts: FeatureFacts,
    private readonly nowMs: () => number,
  ) {}

  nextStep(): number {
    return (this.step += 1);
  }

  /** Call before handing the record to the producer. */
  send(facts: Omit<WriteFacts, 'name'>): Write {
    const write: Write = {
      ...facts,
      name: `w${this.writes.size}`,
      sentMs: this.nowMs(),
      ending: 'pending',
      endedMs: Infinity,
      endedStep: Infinity,
    };

    this.writes.set(write.name, write);
    facts.transaction?.writes.push(write);

    return write;
  }

  acknowledged(write: Write, { id, partition, offset, duplicate }: Result): void {
    this.end(write, 'acknowledged');
    write.result = { id, partition, offset, duplicate };
  }

  /** Takes the `outcome` of the SDK's error. */
  failed(write: Write, outcome: 'not-written' | 'unknown'): void {
    this.end(write, outcome);
  }

  begin(): Transaction {
    const name = `transaction ${this.transactions.length}`;

    this.transactions.push({ name, writes: [], ending: 'pending', commitStep: Infinity });

    return this.transactions.at(-1);
  }

  committing(transaction: Transaction): void {
    transaction.commitStep = this.nextStep();
  }

  open(reader: string, partition: number, isSubscription = false): Pass {
    this.passes.push({ reader, partition, isSubscription, openedMs: this.nowMs(), deliveries: [] });

    return this.passes.at(-1);
  }

  delivered({ deliveries }: Pass, offset: number, name: string): void {
    deliveries.push({ offset, name, step: this.nextStep(), atMs: this.nowMs() });
  }

  reachedEnd(pass: Pass, askedStep: number): void {
    pass.end = { askedStep, atMs: this.nowMs() };
  }

  /** Call before the last reads. */
  listed(names: readonly string[], askedStep: number): void {
    this.waiting = { names: new Set(names), askedStep, atMs: this.nowMs() };
  }

  settled(): void {
    this.settledStep = this.nextStep();
  }

  private end(write: Write, ending: Write['ending']): void {
    write.ending = ending;
    write.endedMs = this.nowMs();
    write.endedStep = this.nextStep();
  }
}
