// What a run did and saw, recorded for `checkHistory` in check.ts. Recording judges nothing.
//
// Call each method at the moment that the thing happens: the order of the calls says what came before what.
// Times are used only for retention and for excuses, and come from the clock that the caller hands in.

export type Acks = -1 | 0 | 1;

/** What an acknowledgement claimed: the SDK's `SendResult.durability`. */
export interface Claim {
  readonly holders: 'none' | 'leader' | 'majority' | 'all';
  readonly flushed: boolean;
}

/** The SDK's `SendResult` fits. The offset is -1 with acks 0. */
export interface Acknowledgement {
  readonly partition: number;
  readonly offset: number;
  readonly durability: Claim;
}

/** What the replicas really held when a write was acknowledged. */
export interface ObservedDurability {
  readonly replicas: number;
  readonly holders: number;
  readonly flushedHolders: number;

  /** The voters that never had it, and whose logs begin after it. */
  readonly skippers?: number;
}

/** Give the tightest limits that the topic ever had. */
export interface Retention {
  /** Less the furthest that any node's clock was ever off. */
  readonly ms?: number;

  /** Measured against the `storedBytes` of the sends. */
  readonly bytes?: number;
}

/** An entry without records, such as a group's progress. It takes room in the log all the same. */
export interface Bookkeeping {
  readonly partition: number;

  /** That of the record after it. */
  readonly offset: number;
  readonly storedBytes: number;
  readonly writtenMs: number;
}

export interface TopicFacts {
  /** Default: nothing may ever be removed. */
  readonly retention?: Retention;
  readonly bookkeeping?: readonly Bookkeeping[];

  /** If given, each partition that was used must end with this many replicas recorded. */
  readonly replicas?: number;
}

export interface SendFacts {
  /** Names one incarnation: a topic that is deleted and created again needs a new name here. */
  readonly topic: string;

  /** Names one producer object. Its sends are in the order in which they are recorded. */
  readonly producer: string;

  /** Unique in the whole history. */
  readonly value: string;
  readonly acks: Acks;

  /** The most that the record can take in a segment, framing included. Needed with retention by size. */
  readonly storedBytes?: number;
}

export interface Send {
  readonly topic: string;
  readonly producer: string;
  readonly value: string;
  readonly acks: Acks;
  readonly storedBytes: number;

  /** For a send that its key places: where that was by the count of partitions when it was sent. */
  placed?: { readonly key: string; readonly partition: number };

  /** Its place among all sends. */
  readonly order: number;
  readonly sentMs: number;

  /** A send that never ends counts as unknown. */
  ending: 'pending' | 'acknowledged' | 'not-written' | 'unknown';
  endedMs: number;
  endedStep: number;

  /** -1 unless acknowledged with a place. */
  partition: number;
  offset: number;
  claim: Claim | undefined;
  observed: ObservedDurability | undefined;
}

export interface ReadFacts {
  readonly topic: string;

  /** A read of several partitions is one session for each. */
  readonly partition: number;
  readonly reader: string;

  /** With `time`, nothing is demanded of where the read begins. */
  readonly from: 'start' | 'end' | 'time' | number;
}

/** One reader's pass over one partition, through however many reconnections. */
export interface ReadSession extends ReadFacts {
  readonly openedStep: number;

  /** One item for each delivery. Columns, because there may be millions. */
  readonly offsets: number[];
  readonly values: string[];
  readonly timesMs: number[];
  isStale: boolean;
  reachedEndMs: number | undefined;
}

export interface ReplicaFacts {
  readonly topic: string;
  readonly partition: number;
  readonly node: number;
  readonly startOffset: number;

  /** Every committed record that it holds, in the order held. */
  readonly records: readonly { readonly offset: number; readonly value: string }[];
}

export interface FinalReplica extends ReplicaFacts {
  readonly seenMs: number;
}

export interface Leadership {
  readonly group: string;
  readonly term: number;
  readonly node: number;
}

/** This partition may have lost these records, each at this offset, and reused their offsets. */
export interface Excuse {
  readonly topic: string;
  readonly partition: number;

  readonly records: readonly { readonly offset: number; readonly value: string }[];

  /** When they were first written. They cannot have taken an offset that was promised before then. */
  readonly writtenMs: number;

  /** Leaves out writes whose acknowledgement claimed a flush, as for a power cut. */
  readonly onlyUnflushed?: boolean;
  readonly reason: string;
}

/** A record that a subscription gave up as removed by retention. */
export interface Miss {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  readonly seenMs: number;
}

export class History {
  readonly topics = new Map<string, TopicFacts>();
  readonly deletedTopics = new Set<string>();
  readonly sends = new Map<string, Send>();
  readonly sessions: ReadSession[] = [];
  readonly replicas: FinalReplica[] = [];
  readonly leaderships = new Map<string, Leadership>();
  readonly excuses: Excuse[] = [];
  readonly misses: Miss[] = [];
  private step = 0;

  constructor(private readonly nowMs: () => number) {}

  /** Optional for a topic without retention. A later call replaces an earlier one. */
  topic(topic: string, facts: TopicFacts): void {
    this.topics.set(topic, facts);
  }

  /** No final contents are demanded of it. What was acknowledged and read must still agree. */
  topicDeleted(topic: string): void {
    this.deletedTopics.add(topic);
  }

  missed(miss: Omit<Miss, 'seenMs'>): void {
    this.misses.push({ ...miss, seenMs: this.nowMs() });
  }

  /** Call before handing the record to the producer. */
  send({ topic, producer, value, acks, storedBytes = 0 }: SendFacts): Send {
    if (this.sends.has(value)) {
      throw new Error(`The workload sent ${value} twice. Values must be unique.`);
    }

    const send: Send = {
      topic,
      producer,
      value,
      acks,
      storedBytes,
      order: this.sends.size,
      sentMs: this.nowMs(),
      ending: 'pending',
      endedMs: Infinity,
      endedStep: Infinity,
      partition: -1,
      offset: -1,
      claim: undefined,
      observed: undefined,
    };

    this.sends.set(value, send);

    return send;
  }

  acknowledged(send: Send, { partition, offset, durability }: Acknowledgement): void {
    this.end(send, 'acknowledged');
    send.partition = partition;
    send.offset = offset;
    send.claim = durability;
  }

  /** Takes the `outcome` of the SDK's error. */
  failed(send: Send, outcome: 'not-written' | 'unknown'): void {
    this.end(send, outcome);
  }

  observedDurability(send: Send, observed: ObservedDurability): void {
    send.observed = observed;
  }

  /** Call before the read begins. */
  openRead(facts: ReadFacts): ReadSession {
    const session: ReadSession = {
      ...facts,
      openedStep: (this.step += 1),
      offsets: [],
      values: [],
      timesMs: [],
      isStale: false,
      reachedEndMs: undefined,
    };

    this.sessions.push(session);

    return session;
  }

  delivered(session: ReadSession, offset: number, value: string): void {
    session.offsets.push(offset);
    session.values.push(value);
    session.timesMs.push(this.nowMs());
  }

  /** The broker said that newer records may exist than this read can see. */
  markedStale(session: ReadSession): void {
    session.isStale = true;
  }

  /** A read with `stopAtEnd` ended without an error. Unless stale, it must have seen all earlier acks=-1 writes. */
  reachedEnd(session: ReadSession): void {
    session.reachedEndMs = this.nowMs();
  }

  /** Call once for each replica, after the writes have stopped and the cluster has settled. */
  finalReplica(facts: ReplicaFacts): void {
    this.replicas.push({ ...facts, seenMs: this.nowMs() });
  }

  /** May be called again and again with the same facts. */
  leader(group: string, term: number, node: number): void {
    this.leaderships.set(`${group} ${term} ${node}`, { group, term, node });
  }

  excuse(excuse: Excuse): void {
    this.excuses.push(excuse);
  }

  private end(send: Send, ending: Send['ending']): void {
    if (send.ending !== 'pending') {
      throw new Error(`The send of ${send.value} ended twice.`);
    }

    send.ending = ending;
    send.endedMs = this.nowMs();
    send.endedStep = this.step += 1;
  }
}
