// Takes a client's batch to its partition's leader, here or one hop away.

import { present } from '../../base/assert.js';
import { completeWith, Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { type NodeId, randomProducerId } from '../../base/ids.js';
import { Turns } from '../../base/turns.js';
import { KIB, MIB, SECOND_MS } from '../../base/units.js';
import { withTimeout } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { AppendedBatch } from '../../gen/towpath/v1/broker_pb.js';
import type { MetadataState } from '../../metadata/state.js';
import { partitionName } from '../../partition/replica.js';
import type { PeerCalls } from '../../peer/calls.js';
import { IdempotentSender, type Sequence } from '../../record/idempotent-sender.js';
import type { PlacedBatch } from '../../record/placed-batch.js';
import { checkRecordSizes } from '../../record/scan.js';
import type { Replicas } from '../replicas/replicas.js';
import type { Routes } from '../routes.js';
import { type Target, targetOf } from '../target.js';
import { Budget } from './budget.js';
import { sequenceToWire } from './sequence-codec.js';

/** Clients are slowed while the node has this much of their data unanswered. */
const MAX_IN_FLIGHT_BYTES = 128 * MIB;

/** A partition that is failing gets only this much of that, so that it cannot hold up the others. */
const MAX_STUCK_BYTES = 16 * MIB;

/** The same for every client, so that no batch is given up while a later one still depends on it. */
const ON_BEHALF_TIMEOUT_MS = 30 * SECOND_MS;

/** Longer than a leader lets a write wait, so this ends only a call that the leader never read. */
const FORWARD_TIMEOUT_MS = 15 * SECOND_MS;

/** About what a batch in flight takes beside its bytes. */
export const BATCH_OVERHEAD_BYTES = 2 * KIB;

export type Acks = 0 | 1 | -1;

export function checkAcks(acks: number | undefined = -1): Acks {
  if (acks !== 0 && acks !== 1 && acks !== -1) {
    throw new TowpathError('INVALID_ARGUMENT', `acks cannot be ${acks}. Use 0, 1 or -1.`);
  }

  return acks;
}

export interface WritePathParts {
  readonly nodeId: NodeId;
  readonly state: MetadataState;
  readonly replicas: Replicas;
  readonly routes: Routes;
  readonly calls: PeerCalls;
  readonly observeWrite: ((elapsedMs: number) => void) | undefined;
}

/** This node as the producer of one partition. */
interface Lane {
  readonly topicId: number;
  readonly sender: IdempotentSender<PlacedBatch, AppendedBatch>;
  readonly budget: Budget;
}

function costOf(batch: PlacedBatch): number {
  return batch.bytes.length + BATCH_OVERHEAD_BYTES;
}

export class WritePath {
  readonly budget = new Budget(MAX_IN_FLIGHT_BYTES);

  /** For the work on clients' batches, of which many can fall due at once. */
  readonly turns: Turns;

  /** By partition and acks level, apart because a lost acks=1 write leaves a gap in its sender's sequence. */
  private readonly lanes = new Map<string, Lane>();
  private refusal: TowpathError | undefined;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly parts: WritePathParts,
  ) {
    this.turns = new Turns(env.clock);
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
  ): Promise<AppendedBatch> {
    return this.admit(batch, () => this.attempt(target, batch, sequence, acks !== -1));
  }

  /** For any other client, this node is the idempotent producer, and retries in order. */
  async appendOnBehalf(
    target: Target,
    batch: PlacedBatch,
    acks: Acks,
    signal?: AbortSignal,
  ): Promise<AppendedBatch> {
    const { sender, budget } = this.laneFor(target, acks !== -1);

    // Refused here, a batch leaves no gap in the sequence that this node shares among its clients.
    checkRecordSizes(batch, target.topic.settings.maxMessageBytes);

    if (sender.isFailing && budget.isSpent) {
      throw new TowpathError(
        'BUSY',
        `${partitionName(target.topic.name, target.partition)} has too many writes waiting for it. Try again later.`,
      );
    }

    return this.admit(batch, () => {
      const appended = new Deferred<AppendedBatch>();

      sender.send(batch, { timeoutMs: ON_BEHALF_TIMEOUT_MS, signal }, appended);

      return budget.hold(costOf(batch), appended.promise);
    });
  }

  /** Refuses further writes, lets those in flight finish until the signal is aborted, and gives up on the rest. */
  async close(reason: TowpathError, signal: AbortSignal): Promise<void> {
    this.refusal = reason;
    await this.budget.whenIdle(signal).catch(() => {});
    this.lanes.forEach(({ sender }) => sender.abort(reason));
  }

  private admit(batch: PlacedBatch, append: () => Promise<AppendedBatch>): Promise<AppendedBatch> {
    if (this.refusal !== undefined) {
      return Promise.reject(this.refusal);
    }

    const { clock } = this.env;
    const startMs = clock.monotonicMs();
    const appended = this.budget.hold(costOf(batch), append());

    appended.then(
      () => this.parts.observeWrite?.(clock.monotonicMs() - startMs),
      () => {},
    );

    return appended;
  }

  private attempt(
    target: Target,
    batch: PlacedBatch,
    sequence: Sequence,
    leaderOnly: boolean,
  ): Promise<AppendedBatch> {
    const { nodeId, state, replicas, routes, calls } = this.parts;

    // A node of level 1 could still write an earlier attempt, and so a refusal would not be final.
    const partitionCount = state.featureLevel >= FeatureLevel.two ? (batch.partitionCount ?? 0) : 0;

    return routes.onLeader(target, async (leader) => {
      if (leader === nodeId) {
        return present(replicas.get(target.group), 'a leader has a replica').appender.append(
          { ...batch, partitionCount },
          sequence,
          leaderOnly,
        );
      }

      const request = {
        group: BigInt(target.group),
        batch: batch.bytes,
        sequence: sequenceToWire(sequence),
        leaderOnly,
        partitionCount,
      };

      const { appended } = await withTimeout(this.env.clock, FORWARD_TIMEOUT_MS, [], (signal) =>
        calls.call(leader, 'append', request, signal).catch((error: unknown) => {
          throw signal.aborted
            ? new TowpathError('BUSY', `Node ${leader} is slow to take writes. Check its disk.`, {
                outcome: 'unknown',
              })
            : error;
        }),
      );

      return present(appended, 'an append has a result');
    });
  }

  private laneFor({ group, partition, topic }: Target, leaderOnly: boolean): Lane {
    const { state } = this.parts;
    const key = `${group} ${leaderOnly}`;
    const existing = this.lanes.get(key);

    if (existing !== undefined) {
      return existing;
    }

    const lane: Lane = {
      topicId: topic.id,
      budget: new Budget(MAX_STUCK_BYTES),
      sender: new IdempotentSender(
        this.env.clock,
        randomProducerId(this.env.random),
        (batch, sequence, completion) =>
          completeWith(
            this.attempt(targetOf(state.latestOf(topic), partition), batch, sequence, leaderOnly),
            completion,
          ),
      ),
    };

    // Dropping those of deleted topics here keeps their number within twice the cluster's partitions.
    for (const [otherKey, other] of this.lanes) {
      if (state.isDeleted(other.topicId)) {
        this.lanes.delete(otherKey);
      }
    }

    this.lanes.set(key, lane);

    return lane;
  }
}
