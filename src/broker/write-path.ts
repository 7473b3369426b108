// Takes a client's batch to its partition's leader, here or one hop away.

import { present } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import { type NodeId, randomProducerId, topicIdOf } from '../base/ids.js';
import { KIB, MIB } from '../base/units.js';
import type { Env } from '../env/env.js';
import type { AppendedBatch } from '../gen/towpath/v1/broker_pb.js';
import { type MetadataState, topicNotFound } from '../metadata/state.js';
import type { PeerCalls } from '../peer/calls.js';
import { IdempotentSender, type Sequence } from '../record/idempotent-sender.js';
import type { ScannedBatch } from '../record/scan.js';
import { Budget } from './budget.js';
import type { Replicas } from './replicas.js';
import { type Routes, type Target, targetOf } from './routes.js';
import { sequenceToWire } from './sequence-codec.js';

/** Clients are slowed while the node has this much of their data unanswered. */
const MAX_IN_FLIGHT_BYTES = 128 * MIB;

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
}

type Sender = IdempotentSender<ScannedBatch, AppendedBatch>;

export class WritePath {
  readonly budget = new Budget(MAX_IN_FLIGHT_BYTES);

  /** By partition and acks level, apart because a lost acks=1 write leaves a gap in its sender's sequence. */
  private readonly senders = new Map<string, { topicId: number; sender: Sender }>();
  private refusal: TowpathError | undefined;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly parts: WritePathParts,
  ) {}

  /** One attempt, for a client that numbers its batches and retries them itself. */
  appendSequenced(
    target: Target,
    batch: ScannedBatch,
    sequence: Sequence,
    acks: Acks,
  ): Promise<AppendedBatch> {
    return this.admit(batch, () => this.attempt(target, batch, sequence, acks !== -1));
  }

  /** For any other client, this node is the idempotent producer, and retries in order until the time is up. */
  appendOnBehalf(target: Target, batch: ScannedBatch, acks: Acks, timeoutMs: number): Promise<AppendedBatch> {
    return this.admit(batch, () => this.senderFor(target, acks !== -1).send(batch, timeoutMs));
  }

  /** Refuses further writes, lets those in flight finish until the signal is aborted, and gives up on the rest. */
  async close(reason: TowpathError, signal: AbortSignal): Promise<void> {
    this.refusal = reason;
    await this.budget.whenIdle(signal).catch(() => {});
    this.senders.forEach(({ sender }) => sender.abort(reason));
  }

  private admit(batch: ScannedBatch, append: () => Promise<AppendedBatch>): Promise<AppendedBatch> {
    if (this.refusal !== undefined) {
      return Promise.reject(this.refusal);
    }

    return this.budget.hold(batch.bytes.length + BATCH_OVERHEAD_BYTES, append());
  }

  private attempt(
    target: Target,
    batch: ScannedBatch,
    sequence: Sequence,
    leaderOnly: boolean,
  ): Promise<AppendedBatch> {
    const { nodeId, replicas, routes, calls } = this.parts;

    return routes.onLeader(target, async (leader) => {
      if (leader === nodeId) {
        return present(replicas.get(target.group), 'a leader has a replica').appender.append(
          batch,
          sequence,
          leaderOnly,
        );
      }

      const request = {
        group: BigInt(target.group),
        batch: batch.bytes,
        sequence: sequenceToWire(sequence),
        leaderOnly,
      };

      return present((await calls.call(leader, 'append', request)).appended, 'an append has a result');
    });
  }

  private senderFor({ group, partition, topic: { name } }: Target, leaderOnly: boolean): Sender {
    const { state } = this.parts;
    const key = `${group} ${leaderOnly}`;
    const topicId = topicIdOf(group);
    const existing = this.senders.get(key);

    if (existing !== undefined) {
      return existing.sender;
    }

    const sender: Sender = new IdempotentSender(
      this.env.clock,
      randomProducerId(this.env.random),
      async (batch, sequence) => {
        const topic = state.topicsById.get(topicId);

        if (topic === undefined) {
          throw topicNotFound(name);
        }

        return this.attempt(targetOf(topic, partition), batch, sequence, leaderOnly);
      },
    );

    // Dropping those of deleted topics here keeps their number within twice the cluster's partitions.
    for (const [otherKey, other] of this.senders) {
      if (state.isDeleted(other.topicId)) {
        this.senders.delete(otherKey);
      }
    }

    this.senders.set(key, { topicId, sender });

    return sender;
  }
}
