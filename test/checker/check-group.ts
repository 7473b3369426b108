// Judges a consumer group's history against what subscriptions promise. Pure, like `checkHistory`.

import { traitsOf } from '../groups/traits.js';
import { Anomalies } from './anomalies.js';
import type { GroupHistory, HandlerCall, Place } from './group-history.js';
import type { FinalReplica } from './history.js';

export interface GroupCircumstances {
  /** The topic's replicas at the end. None if it was deleted, and its dead letters with it. */
  readonly replicas: readonly Pick<FinalReplica, 'partition' | 'records'>[];

  /** Whether retention ever took a record before the group had settled it. */
  readonly wasOvertaken: boolean;
}

class PartitionCheck {
  private readonly calls: HandlerCall[];

  /** By offset: the step at which a handler first succeeded. Dead letters count as done from the start. */
  private readonly doneSteps = new Map<number, number>();

  constructor(
    private readonly history: GroupHistory,
    private readonly partition: number,
    private readonly anomalies: Anomalies,
  ) {
    this.calls = history.calls.filter((call) => call.partition === partition);

    for (const { offset, returnedStep } of this.calls) {
      this.doneSteps.set(offset, Math.min(this.doneStepOf(offset), returnedStep));
    }

    this.ownOf(history.deadLetters).forEach(({ offset }) => this.doneSteps.set(offset, 0));
  }

  /** An ack that counts settles its message for good, and none counts once a later owner has been given a message. */
  checkAcks(): void {
    const acknowledged = new Set<number>();
    const firstSteps = new Map(this.calls.toReversed().map(({ epoch, beganStep }) => [epoch, beganStep]));

    for (const call of this.calls.filter(({ confirmedAckStep }) => confirmedAckStep !== undefined)) {
      if (acknowledged.has(call.offset)) {
        this.report('acknowledged-twice', call, 'had two acks that were both confirmed');
      }

      if ([...firstSteps].some(([epoch, step]) => epoch > call.epoch && step < call.confirmedAckStep)) {
        this.report(
          'stale-ack-counted',
          call,
          `was acknowledged by ${call.member} after a later owner had begun`,
        );
      }

      acknowledged.add(call.offset);
    }
  }

  checkCursors(): void {
    const observations = this.ownOf(this.history.cursors);

    for (const { cursor, askedStep } of observations) {
      const earlier = observations.find((other) => other.answeredStep < askedStep && other.cursor > cursor);

      if (earlier !== undefined) {
        this.report(
          'cursor-went-back',
          { offset: cursor },
          `was the cursor after ${earlier.cursor} had been`,
        );
      }
    }
  }

  checkContents(log: readonly Place[]): void {
    const values = new Map(log.map(({ offset, value }) => [offset, value]));

    for (const seen of [...this.calls, ...this.ownOf(this.history.deadLetters)]) {
      if (seen.value !== (values.get(seen.offset) ?? seen.value) || !this.isWanted(seen)) {
        this.report('wrong-message-delivered', seen, `came as ${seen.value}`);
      }
    }

    for (const letter of this.ownOf(this.history.deadLetters)) {
      if (letter.attempts !== this.history.facts.attempts) {
        this.report('wrong-attempt-count', letter, `became a dead letter after ${letter.attempts} attempts`);
      }
    }
  }

  /** What retention took must at least have been counted. */
  checkCompleteness(log: readonly Place[]): void {
    const unhandled = log.filter(
      (record) => this.isWanted(record) && this.doneStepOf(record.offset) === Infinity,
    );
    const missed = this.ownOf(this.history.cursors).at(-1)?.missed ?? 0;

    unhandled
      .slice(missed)
      .forEach((record) => this.report('message-unhandled', record, 'was neither handled nor dead-lettered'));
  }

  /** Nothing begins, and no cursor passes it, before all that the order puts ahead of it is done. */
  checkOrder(log: readonly Place[]): void {
    const { order } = this.history.facts;
    const laneDoneSteps = new Map<string, number>();
    const mayBeginSteps = new Map<number, number>();
    const allDoneSteps = new Map<number, number>();
    let allDoneStep = 0;

    for (const record of log) {
      const lane = { partition: '', key: traitsOf(record.value).key, none: undefined }[order];
      const doneStep = this.isWanted(record) ? this.doneStepOf(record.offset) : 0;

      allDoneStep = Math.max(allDoneStep, doneStep);
      allDoneSteps.set(record.offset + 1, allDoneStep);

      if (lane !== undefined) {
        mayBeginSteps.set(record.offset, laneDoneSteps.get(lane) ?? 0);
        laneDoneSteps.set(lane, Math.max(laneDoneSteps.get(lane) ?? 0, doneStep));
      }
    }

    for (const call of this.calls.filter(({ offset, beganStep }) => beganStep < mayBeginSteps.get(offset))) {
      this.report(
        'handled-out-of-order',
        call,
        `was begun by ${call.member} before one ahead of it in ${order} order was done`,
      );
    }

    for (const { cursor, answeredStep } of this.ownOf(this.history.cursors)) {
      if (answeredStep < allDoneSteps.get(cursor)) {
        this.report('cursor-ran-ahead', { offset: cursor }, 'was the cursor before all below it was done');
      }
    }
  }

  private doneStepOf(offset: number): number {
    return this.doneSteps.get(offset) ?? Infinity;
  }

  private isWanted({ value }: Place): boolean {
    const { filterTag } = this.history.facts;

    return filterTag === null || traitsOf(value).tags.includes(filterTag);
  }

  private ownOf<T extends { readonly partition: number }>(items: readonly T[]): T[] {
    return items.filter(({ partition }) => partition === this.partition);
  }

  private report(kind, { offset }: { offset: number }, text: string): void {
    this.anomalies.add(kind, `${this.history.facts.topic}/${this.partition}: offset ${offset} ${text}.`);
  }
}

export function checkGroup(history: GroupHistory, { replicas, wasOvertaken }: GroupCircumstances) {
  const anomalies = new Anomalies();
  const partitions = new Set(
    [...history.calls, ...history.cursors, ...replicas].map(({ partition }) => partition),
  );

  for (const partition of partitions) {
    const check = new PartitionCheck(history, partition, anomalies);
    const log =
      replicas
        .find((replica) => replica.partition === partition)
        ?.records.map((record) => ({ ...record, partition })) ?? [];

    check.checkAcks();
    check.checkCursors();
    check.checkContents(log);
    check.checkCompleteness(log);

    if (!wasOvertaken) {
      check.checkOrder(log);
    }
  }

  return {
    anomalies: anomalies.described,
    counts: anomalies.counts,
    totals: {
      handlerCalls: history.calls.length,
      confirmedAcks: history.calls.filter(({ confirmedAckStep }) => confirmedAckStep !== undefined).length,
      cursorObservations: history.cursors.length,
      deadLetters: history.deadLetters.length,
    },
  };
}
