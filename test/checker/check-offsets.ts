// Judges what a Kafka group's coordinators told its members: one owner for a partition in a generation, and no committed
// offset that is lost, or was refused. Steps say what came before what.

import { Anomalies } from './anomalies.js';

export interface Commit {
  /** Goes along as the offset's metadata, so that an answer says which commit it is. */
  readonly id: string;
  readonly partition: string;
  readonly generation: number;
  readonly offset: number;
  readonly sentStep: number;
  acknowledgedStep: number;
  isRefused: boolean;
}

export class OffsetHistory {
  readonly commits: Commit[] = [];
  readonly answers: { partition: string; askedStep: number; offset: number; id: string }[] = [];
  readonly assignments: { partition: string; generation: number; member: string }[] = [];
  private step = 0;

  nextStep(): number {
    return (this.step += 1);
  }

  assigned(partition: string, generation: number, member: string): void {
    this.assignments.push({ partition, generation, member });
  }

  sent(partition: string, generation: number, offset: number): Commit {
    const commit = {
      id: String(this.commits.length),
      partition,
      generation,
      offset,
      sentStep: this.nextStep(),
      acknowledgedStep: Infinity,
      isRefused: false,
    };

    this.commits.push(commit);

    return commit;
  }

  acknowledged(commit: Commit): void {
    commit.acknowledgedStep = this.nextStep();
  }

  /** The offset is -1 for none. */
  fetched(partition: string, askedStep: number, offset: number, id: string): void {
    this.answers.push({ partition, askedStep, offset, id });
  }

  lastAcknowledged(partition: string, beforeStep = Infinity): Commit | undefined {
    return this.commits.findLast(
      (commit) => commit.partition === partition && commit.acknowledgedStep < beforeStep,
    );
  }
}

/** A commit whose answer was lost may take effect late, but not after one of a later generation. */
function isBefore(first: Commit, second: Commit): boolean {
  return first.generation < second.generation || first.acknowledgedStep < second.sentStep;
}

export function checkOffsets(history: OffsetHistory) {
  const anomalies = new Anomalies();
  const owners = new Map<string, string>();

  for (const { partition, generation, member } of history.assignments) {
    const name = `${partition} in generation ${generation}`;

    if ((owners.get(name) ?? member) !== member) {
      anomalies.add('two-owners', `${owners.get(name)} and ${member} were both given ${name}.`);
    }

    owners.set(name, member);
  }

  for (const { partition, askedStep, offset, id } of history.answers) {
    const shown = offset < 0 ? undefined : history.commits[id];
    const promised = history.lastAcknowledged(partition, askedStep);

    if (offset >= 0 && (shown?.partition !== partition || shown.offset !== offset || shown.isRefused)) {
      anomalies.add(
        'stale-ack-counted',
        `${partition} has offset ${offset}, which no commit that counts has set.`,
      );
    } else if (promised !== undefined && (shown === undefined || isBefore(shown, promised))) {
      anomalies.add(
        'cursor-went-back',
        `${partition} has offset ${offset}, after ${promised.offset} was committed.`,
      );
    }
  }

  return {
    anomalies: anomalies.described,
    counts: anomalies.counts,
    totals: {
      kafkaCommits: history.commits.filter(({ acknowledgedStep }) => acknowledgedStep < Infinity).length,
      kafkaOffsetsFetched: history.answers.length,
    },
  };
}
