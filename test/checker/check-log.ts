// Builds each partition's one true log from replicas, promises and deliveries, and finds where they disagree.
//
// An observation that an excuse covers proves nothing about the log, and neither does an acknowledgement at acks 1.
// Every other observation is firm: it must agree with all the rest, and be in the replicas at the end.

import type { Anomalies } from './anomalies.js';
import type { FinalReplica, History, Send } from './history.js';
import { isPromised, type PartitionStory } from './partition-story.js';

/** Losses that the promise allows. */
export interface AllowedLosses {
  excused: number;
  unpromised: number;
}

function endOf({ startOffset, records }: FinalReplica): number {
  return (records.at(-1)?.offset ?? startOffset - 1) + 1;
}

export class LogCheck {
  readonly allowedLosses: AllowedLosses = { excused: 0, unpromised: 0 };

  /** By a send's order: where it was first firmly seen. Shared by all partitions, to find copies across them. */
  private readonly homes: (PartitionStory | undefined)[];
  private readonly offsets: Float64Array;
  private readonly lost = new Set<Send>();

  constructor(
    private readonly history: History,
    private readonly anomalies: Anomalies,
  ) {
    this.homes = Array.from({ length: history.sends.size });
    this.offsets = new Float64Array(history.sends.size);
  }

  /** Fills the story's log. */
  check(story: PartitionStory): void {
    const isDeleted = this.history.deletedTopics.has(story.topic);
    const finalEnd = isDeleted ? Infinity : Math.max(0, ...story.replicas.map(endOf));

    this.checkReplicas(story, finalEnd, isDeleted);
    this.checkPromises(story, finalEnd);
    this.checkDeliveries(story, finalEnd);
    this.checkOtherAcknowledgements(story);
    this.checkRemovedPrefixes(story);
    this.checkOrder(story);
  }

  private checkReplicas(story: PartitionStory, finalEnd: number, isDeleted: boolean): void {
    const wanted = story.facts.replicas;

    if (!isDeleted && wanted !== undefined && story.replicas.length !== wanted) {
      this.anomalies.add(
        'replicas-differ',
        `${story.name} has ${story.replicas.length} of ${wanted} replicas.`,
      );
    }

    for (const replica of story.replicas) {
      const name = `${story.name} on node ${replica.node}`;
      const witness = `node ${replica.node} holds`;
      let nextOffset = replica.startOffset;

      for (const { offset, value } of replica.records) {
        const known = story.log.get(offset);
        const send = known?.value === value ? known : this.sendOf(story, offset, value, witness);

        if (offset !== nextOffset) {
          const kind = offset > nextOffset ? 'lost-write' : 'two-values-at-one-offset';

          this.anomalies.add(kind, `${name} has offset ${offset} where ${nextOffset} belongs.`);
        }

        if (known !== undefined && known !== send) {
          this.anomalies.add('replicas-differ', `${name} has ${value} at ${offset}, not ${known.value}.`);
        } else if (send !== undefined) {
          this.sight(story, offset, send, witness);
        }

        nextOffset = offset + 1;
      }

      if (!isDeleted && nextOffset !== finalEnd) {
        this.anomalies.add('replicas-differ', `${name} ends at ${nextOffset}, and another at ${finalEnd}.`);
      }
    }
  }

  private checkPromises(story: PartitionStory, finalEnd: number): void {
    for (const send of story.acknowledged) {
      if (isPromised(send) && story.excuseFor(send) === undefined) {
        this.demand(story, send.offset, send, `an acknowledgement at ${send.endedMs} ms put`, finalEnd);
      }
    }
  }

  private checkDeliveries(story: PartitionStory, finalEnd: number): void {
    for (const { reader, offsets, values } of story.sessions) {
      const witness = `reader ${reader} got`;

      for (const [position, offset] of offsets.entries()) {
        const value = values[position] as string;

        if (offset < finalEnd && story.log.get(offset)?.value === value) {
          continue;
        }

        const send = this.sendOf(story, offset, value, witness);

        if (send !== undefined && story.excuseFor(send, offset) === undefined) {
          this.demand(story, offset, send, witness, finalEnd);
        }
      }
    }
  }

  /** Counts the allowed losses. An excuse lets a later write take the offset, never an earlier one. */
  private checkOtherAcknowledgements(story: PartitionStory): void {
    const finalStart = Math.min(...story.replicas.map((replica) => replica.startOffset));

    for (const send of story.acknowledged) {
      const holder = story.log.get(send.offset);

      if (holder === send || (holder === undefined && send.offset < finalStart)) {
        continue;
      }

      const excuse = story.excuseFor(send);

      if (!isPromised(send)) {
        this.allowedLosses.unpromised += 1;
      } else if (excuse !== undefined && holder && isPromised(holder) && holder.endedMs < excuse.writtenMs) {
        this.anomalies.add(
          'two-values-at-one-offset',
          `${story.name}: ${send.value} was acknowledged at ${send.offset}, where ${holder.value} already was.`,
        );
      } else if (excuse !== undefined) {
        this.allowedLosses.excused += 1;
      }
    }
  }

  private checkRemovedPrefixes(story: PartitionStory): void {
    // A miss is seen the moment that it happens, and an append time is rounded down to a whole millisecond.
    for (const { offset } of story.misses.filter(
      (miss) => !story.couldStartAt(miss.offset + 1, miss.seenMs + 1),
    )) {
      this.anomalies.add(
        'lost-write',
        `A subscription missed ${story.name} at ${offset}, which retention does not explain.`,
      );
    }

    for (const { node, startOffset, seenMs } of story.replicas) {
      if (!story.couldStartAt(startOffset, seenMs)) {
        this.anomalies.add(
          'lost-write',
          `${story.name} on node ${node} starts at ${startOffset}, which retention does not explain.`,
        );
      }
    }
  }

  private checkOrder(story: PartitionStory): void {
    const latest = new Map<string, Send>();

    for (const offset of Float64Array.from(story.log.keys()).toSorted()) {
      const send = story.log.get(offset) as Send;
      const before = latest.get(send.producer);

      // A second copy has been reported as that.
      if (this.homes[send.order] !== story || this.offsets[send.order] !== offset) {
        continue;
      }

      // Added partitions can bring a key here while its message waits. It then has an order only among that key's.
      const wasMoved = send.placed !== undefined && send.placed.partition !== story.partition;

      if (
        before !== undefined &&
        before.order > send.order &&
        !(wasMoved && send.placed.key !== before.placed?.key)
      ) {
        this.anomalies.add(
          'reordered-sends',
          `${story.name}: ${send.value} is at ${offset}, after ${before.value}, which was sent later.`,
        );
      }

      latest.set(send.producer, send);
    }
  }

  /** The send behind a value that was seen, if it could rightly be there. */
  private sendOf(story: PartitionStory, offset: number, value: string, witness: string): Send | undefined {
    const send = this.history.sends.get(value);

    if (send?.topic !== story.topic) {
      this.anomalies.add(
        'never-sent-read',
        `${story.name}: ${witness} ${value} at ${offset}, never sent there.`,
      );

      return undefined;
    }

    if (send.ending === 'not-written') {
      this.anomalies.add(
        'failed-write-read',
        `${story.name}: ${witness} ${value} at ${offset}, which failed.`,
      );
    }

    return send;
  }

  /** A firm observation from before the end, which the replicas must bear out. */
  private demand(story: PartitionStory, offset: number, send: Send, witness: string, finalEnd: number): void {
    const isReplaced = (story.log.get(offset) ?? send) !== send;

    this.sight(story, offset, send, witness);

    if ((isReplaced || offset >= finalEnd) && !this.lost.has(send)) {
      this.lost.add(send);
      this.anomalies.add(
        'lost-write',
        `${story.name}: ${witness} ${send.value} at ${offset}, and it is gone.`,
      );
    }
  }

  private sight(story: PartitionStory, offset: number, send: Send, witness: string): void {
    const known = story.log.get(offset);
    const home = this.homes[send.order];

    if (known === send) {
      return;
    }

    if (known === undefined) {
      story.place(offset, send);
    } else {
      this.anomalies.add(
        'two-values-at-one-offset',
        `${story.name}: ${witness} ${send.value} at ${offset}, where ${known.value} is.`,
      );
    }

    if (home === undefined) {
      this.homes[send.order] = story;
      this.offsets[send.order] = offset;
    } else if (home !== story || this.offsets[send.order] !== offset) {
      this.anomalies.add(
        'duplicate',
        `${story.name}: ${witness} ${send.value} at ${offset}. It is also at ${this.offsets[send.order]} of ${home.name}.`,
      );
    }
  }
}
