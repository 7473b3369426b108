// Append, as every protocol calls it: takes a client's batch to its partition's leader, here or one hop away.
//
// A batch in flight is one object with a completion. Nothing on its way makes a promise, a timer or a signal for it,
// unless it has to be forwarded or is slow.

import { present } from '../../base/assert.js';
import { Budget } from '../../base/budget.js';
import { type Completion, Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { type NodeId, randomProducerId } from '../../base/ids.js';
import { Turns } from '../../base/turns.js';
import { MIB, SECOND_MS } from '../../base/units.js';
import { onAbort, withTimeout } from '../../base/wait.js';
import type { Timer } from '../../env/clock.js';
import type { Env } from '../../env/env.js';
import { requireFeatureLevel } from '../../metadata/feature-level.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Receipt } from '../../partition/receipt.js';
import { partitionName, type Replica } from '../../partition/replica.js';
import type { PeerCalls } from '../../peer/calls.js';
import { IdempotentSender, type Sequence } from '../../record/idempotent-sender.js';
import type { PlacedBatch } from '../../record/placed-batch.js';
import { checkRecordSizes } from '../../record/scan.js';
import type { Replicas } from '../replicas/replicas.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';
import { ProxyProducer } from './proxy-producer.js';
import { Waves } from './waves.js';
import { receiptFromWire, sequenceToWire } from './wire.js';
import { Write } from './write.js';

/** Clients are slowed while the node has this much of their data unanswered. */
const MAX_IN_FLIGHT_BYTES = 128 * MIB;

/** Longer than a leader lets a write wait, so this ends only a call that the leader never read. */
const FORWARD_TIMEOUT_MS = 15 * SECOND_MS;

/** Nearly every write has ended by then, and so never needs its caller's signal. */
const WATCH_AFTER_MS = 200;

export type Acks = 0 | 1 | -1;

export function checkAcks(acks: number | undefined = -1): Acks {
  if (acks !== 0 && acks !== 1 && acks !== -1) {
    throw new TowpathError('INVALID_ARGUMENT', `acks cannot be ${acks}. Use 0, 1 or -1.`);
  }

  return acks;
}

/** When a caller stops waiting. The signal is read only for a write that is slow. */
export interface Patience {
  readonly signal: AbortSignal;
  readonly deadlineMs?: number;
}

export interface OnBehalf {
  readonly acks: Acks;

  /** Whether it must keep its place among the writes that are under way beside it. */
  readonly isOrdered: boolean;

  /** Default: the write outlives its call. */
  readonly patience?: Patience | undefined;
}

export interface WritePathParts {
  readonly nodeId: NodeId;
  readonly metadata: Metadata;
  readonly replicas: Replicas;
  readonly routes: Routes;
  readonly calls: PeerCalls;
  readonly observeWrite: ((elapsedMs: number) => void) | undefined;
}

export class WritePath {
  /** For the work on clients' batches, of which many can fall due at once. */
  readonly turns: Turns;

  private readonly budget = new Budget(MAX_IN_FLIGHT_BYTES);
  private readonly waves: Waves;

  /** By partition and acks level, apart because a lost acks=1 write leaves a gap in its sender's sequence. */
  private readonly proxies = {
    leader: new Map<number, ProxyProducer>(),
    replicas: new Map<number, ProxyProducer>(),
  };
  private readonly unwatched = new Map<Write, Patience>();
  private watchTimer: Timer | undefined;
  private refusal: TowpathError | undefined;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly parts: WritePathParts,
  ) {
    this.turns = new Turns(env.clock);
    this.waves = new Waves(env.clock);
  }

  /** Whether a client's next batch must await `whenReady`. */
  get mustWait(): boolean {
    return this.budget.isSpent || this.turns.isOver;
  }

  /** Resolves in a turn that has time for a batch, and when the node has room for it. */
  async whenReady(signal: AbortSignal): Promise<void> {
    do {
      await this.budget.whenRoom(signal);
      await this.turns.next();
    } while (this.budget.isSpent);
  }

  /** One attempt, for a client that numbers its batches and retries them itself. */
  appendSequenced(
    target: Target,
    batch: PlacedBatch,
    sequence: Sequence,
    acks: Acks,
    completion: Completion<Receipt>,
  ): void {
    this.admit(batch, completion, (write) => this.attempt(target, batch, sequence, acks !== -1, write));
  }

  /** The same, for a client that finds the leader itself. It fails unless this replica leads. */
  appendHere(
    { appender }: Replica,
    batch: PlacedBatch,
    sequence: Sequence,
    acks: Acks,
    completion: Completion<Receipt>,
  ): void {
    this.admit(batch, completion, (write) => appender.append(batch, sequence, acks !== -1, write));
  }

  /** For any other client, this node is the idempotent producer, and retries. */
  appendOnBehalf(
    target: Target,
    batch: PlacedBatch,
    { acks, isOrdered, patience }: OnBehalf,
    completion: Completion<Receipt>,
  ): void {
    this.admit(batch, completion, (write) => {
      // Refused here, a batch leaves no gap in the sequence that this node shares among its clients.
      checkRecordSizes(batch, target.topic.settings.maxMessageBytes);
      write.proxy = this.proxyWithRoom(target, acks !== -1);
      write.proxy.budget.take(write.bytes);

      if (isOrdered) {
        write.proxy.addInOrder(write);
      } else {
        write.proxy.addToShare(write);
      }

      if (patience !== undefined && !write.isAnswered) {
        this.watchSoon(write, patience);
      }
    });
  }

  /** For the node's own records, such as dead letters. */
  appendOwn(target: Target, batch: PlacedBatch, signal?: AbortSignal): Promise<Receipt> {
    const appended = new Deferred<Receipt>();

    this.appendOnBehalf(
      target,
      batch,
      { acks: -1, isOrdered: true, patience: signal && { signal } },
      appended,
    );

    return appended.promise;
  }

  /** Refuses further writes, lets those in flight finish until the signal is aborted, and gives up on the rest. */
  async close(reason: TowpathError, signal: AbortSignal): Promise<void> {
    this.refusal = reason;
    await this.budget.whenIdle(signal).catch(() => {});
    this.watchTimer?.cancel();
    Object.values(this.proxies).forEach((proxies) => proxies.forEach((proxy) => proxy.abort(reason)));
  }

  private admit(batch: PlacedBatch, completion: Completion<Receipt>, begin: (write: Write) => void): void {
    if (this.refusal !== undefined) {
      return completion.reject(this.refusal);
    }

    const write = new Write(batch, this.env.clock.monotonicMs(), begin, completion, this.noteEnd);

    this.budget.take(write.bytes);
    this.waves.add(write, batch.bytes.length, write.startMs);
  }

  private readonly noteEnd = (write: Write, isWritten: boolean): void => {
    if (write.proxy !== undefined) {
      this.unwatched.delete(write);
      write.proxy.budget.release(write.bytes);
    }

    this.waves.noteEnd(write);
    this.budget.release(write.bytes);

    if (isWritten) {
      this.parts.observeWrite?.(this.env.clock.monotonicMs() - write.startMs);
    }
  };

  private watchSoon(write: Write, patience: Patience): void {
    if (write.proxy?.isFailing || (patience.deadlineMs ?? 0) < write.startMs + 2 * WATCH_AFTER_MS) {
      return watch(write, patience);
    }

    this.unwatched.set(write, patience);

    this.watchTimer ??= this.env.clock.after(WATCH_AFTER_MS, this.watchSlow);
  }

  /** A write is watched within twice the interval. */
  private readonly watchSlow = (): void => {
    const startedByMs = this.env.clock.monotonicMs() - WATCH_AFTER_MS;

    for (const [write, patience] of this.unwatched) {
      if (write.startMs <= startedByMs) {
        this.unwatched.delete(write);
        watch(write, patience);
      }
    }

    this.watchTimer =
      this.unwatched.size > 0 ? this.env.clock.after(WATCH_AFTER_MS, this.watchSlow) : undefined;
  };

  /** To throw is to reject. */
  private attempt(
    target: Target,
    placed: PlacedBatch,
    sequence: Sequence,
    leaderOnly: boolean,
    completion: Completion<Receipt>,
  ): void {
    const { nodeId, metadata, replicas, routes } = this.parts;
    const { state } = metadata;

    // A node of level 1 could still write an earlier attempt, and so a refusal would not be final.
    const batch = state.featureLevel >= FeatureLevel.two ? placed : { ...placed, partitionCount: 0 };
    const own = replicas.get(target.group);

    // A leader of level 1 would take such a batch for an ordinary one.
    if (batch.hasDirectives || sequence.transaction) {
      requireFeatureLevel(
        metadata,
        FeatureLevel.two,
        'An idempotency key, a time to be delivered or a transaction',
      );
    }

    if (own?.group.leader === nodeId) {
      own.appender.append(batch, sequence, leaderOnly, completion);
    } else {
      routes
        .onLeader(target, (leader) => this.forward(leader, target, batch, sequence, leaderOnly))
        .then(
          (receipt) => completion.resolve(receipt),
          (error: unknown) => completion.reject(TowpathError.from(error)),
        );
    }
  }

  private async forward(
    leader: NodeId,
    { group }: Target,
    batch: PlacedBatch,
    sequence: Sequence,
    leaderOnly: boolean,
  ): Promise<Receipt> {
    const request = {
      group: BigInt(group),
      batch: batch.bytes,
      sequence: sequenceToWire(sequence),
      leaderOnly,
      partitionCount: batch.partitionCount,
      transaction: sequence.transaction,
      facts: batch.encoding ? { ...batch, encoding: batch.encoding } : undefined,
    };
    const { appended } = await withTimeout(this.env.clock, FORWARD_TIMEOUT_MS, [], (signal) =>
      this.parts.calls.call(leader, 'append', request, signal).catch((error: unknown) => {
        throw signal.aborted
          ? new TowpathError('BUSY', `Node ${leader} is slow to take writes. Check its disk.`, {
              outcome: 'unknown',
            })
          : error;
      }),
    );

    return receiptFromWire(present(appended, 'an append has a result'));
  }

  private proxyWithRoom(target: Target, leaderOnly: boolean): ProxyProducer {
    const proxies = leaderOnly ? this.proxies.leader : this.proxies.replicas;
    const proxy = proxies.get(target.group) ?? this.addProxy(proxies, target, leaderOnly);

    if (proxy.isFailing && proxy.budget.isSpent) {
      throw new TowpathError(
        'BUSY',
        `${partitionName(target.topic.name, target.partition)} has too many writes waiting for it. Try again later.`,
      );
    }

    return proxy;
  }

  private addProxy(
    proxies: Map<number, ProxyProducer>,
    { group, partition, topic }: Target,
    leaderOnly: boolean,
  ): ProxyProducer {
    const { clock, random } = this.env;
    const { state } = this.parts.metadata;
    const sender = new IdempotentSender<PlacedBatch, Receipt>(
      clock,
      randomProducerId(random),
      (batch, sequence, completion) =>
        this.attempt(targetOf(state.latestOf(topic), partition), batch, sequence, leaderOnly, completion),
    );
    const proxy = new ProxyProducer(clock, topic.id, sender);

    // Dropping those of deleted topics here keeps their number within twice the cluster's partitions.
    if (proxies.size >= state.partitionCount) {
      proxies.forEach(({ topicId }, other) => state.isDeleted(topicId) && proxies.delete(other));
    }

    proxies.set(group, proxy);

    return proxy;
  }
}

function watch(write: Write, patience: Patience): void {
  if (!write.isAnswered) {
    write.stopListening = onAbort(patience.signal, (reason) => write.proxy?.withdraw(write, reason));
  }
}
