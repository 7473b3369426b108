// Publishes for a thin client, which names a topic and leaves partitions, sequences and retries to the node.

import { Deferred } from '../../base/deferred.js';
import { TowpathError } from '../../base/error.js';
import { FeatureLevel } from '../../base/feature-level.js';
import { isCompacted } from '../../base/retention.js';
import { Limiter } from '../../base/scheduling.js';
import { normalizeTopicName } from '../../base/topic-name.js';
import { SECOND_MS } from '../../base/units.js';
import { abortable, onAbort, throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { TopicInfo } from '../../metadata/state.js';
import type { Receipt } from '../../partition/receipt.js';
import { IdempotentSender } from '../../record/idempotent-sender.js';
import { checkKeys } from '../../record/keyless.js';
import { isCountChange, type PlacedBatch } from '../../record/placed-batch.js';
import { checkBatchSize, checkRecordSizes, joinRecords } from '../../record/scan.js';
import { fieldLength } from '../../record/wire.js';
import type { Caller } from '../gate.js';
import { type Target, targetOf } from '../target.js';
import type { Tracer } from '../trace/tracer.js';
import { RETRY_TIMEOUT_MS } from './proxy-producer.js';
import { countAfter, type Layout, placeRecords, type Publication, type Share } from './placing.js';
import type { Patience, WritePath } from './write-path.js';

/** Keeps the response under 4 MiB, and the work for each record short. */
const MAX_RECORDS = 10_000;

/** Long enough for a flood to make way, and short enough to tell a client that the node's writes are stuck. */
const MAX_ROOM_WAIT_MS = 5 * SECOND_MS;

/** What became of the records that went to one partition. */
export interface ShareOutcome extends Pick<Share, 'partition' | 'places'> {
  readonly outcome: Receipt | TowpathError;
}

interface Job {
  readonly publication: Publication;
  readonly caller: Caller;

  /** Absent at acks 0, where the write outlives the call. */
  readonly patience: Patience | undefined;
}

interface Plan {
  readonly layout: Layout;
  readonly shares: readonly Share[];
}

export class Publisher {
  /** Keeps publications in call order while some of them wait for the metadata or for room. */
  private readonly line = new Limiter(1);
  private waitingCount = 0;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'logger'>,
    private readonly metadata: Metadata,
    private readonly writes: WritePath,
    private readonly tracer: Tracer,
  ) {}

  /** It fails only if every record does. At acks 0 it resolves with nothing, once the records are in line. */
  async publish(publication: Publication, caller: Caller, patience: Patience): Promise<ShareOutcome[]> {
    const job = { publication, caller, patience: publication.acks === 0 ? undefined : patience };

    checkBounds(publication);

    const guess = this.writes.mustWait ? undefined : this.planUnasked(job);
    const written =
      guess && this.waitingCount === 0
        ? this.write(job, guess)
        : (await this.writeInTurn(job, guess, patience)).written;

    if (publication.acks === 0) {
      return [];
    }

    const outcomes = await written;
    const failures = outcomes
      .map(({ outcome }) => outcome)
      .filter((outcome) => outcome instanceof TowpathError);

    if (failures.length < outcomes.length) {
      return outcomes;
    }

    // The topic that this node knew was deleted a moment ago, and there may be another of its name.
    if (
      guess &&
      failures.every(({ reason, outcome }) => reason === 'TOPIC_NOT_FOUND' && outcome === 'not-written')
    ) {
      return this.publish(publication, caller, patience);
    }

    throw failures.find(({ outcome }) => outcome === 'unknown') ?? failures[0];
  }

  /** Resolves once the records are in line. The outcome is wrapped, so that the next in turn does not wait for it. */
  private async writeInTurn(
    job: Job,
    guess: Plan | undefined,
    { signal }: Patience,
  ): Promise<{ written: Promise<ShareOutcome[]> }> {
    const planned = Promise.resolve(guess ?? this.planConfirmed(job, signal));

    // It may fail before its turn.
    planned.catch(() => {});
    this.waitingCount += 1;

    try {
      const turn = this.line.run(async () => {
        const plan = await planned;

        throwIfAborted(signal);

        return { written: this.write(job, plan) };
      });

      return await abortable(turn, signal);
    } finally {
      this.waitingCount -= 1;
    }
  }

  /** Goes by what the node knows, if that is fresh and refuses nothing. A refusal must rest on what a quorum says. */
  private planUnasked(job: Job): Plan | undefined {
    const { metadata } = this;
    const topic = metadata.state.topicsByName.get(normalizeTopicName(job.publication.topic));

    try {
      // Below level 2 no leader would check the count.
      const isUsable = topic && metadata.state.featureLevel >= FeatureLevel.two && metadata.isFresh();
      const plan = isUsable ? this.plan(job, topic, false) : undefined;

      // A write that nobody awaits would be overtaken by its client's next one while it was placed again.
      return job.publication.acks === 0 && plan?.shares[0]?.batch.partitionCount ? undefined : plan;
    } catch {
      return undefined;
    }
  }

  private async planConfirmed(job: Job, signal: AbortSignal): Promise<Plan> {
    const { publication } = job;
    const { topic, isStale } = await this.metadata.topic(publication.topic, signal, [
      publication.partition ?? 0,
    ]);
    const plan = await this.writes.turns.run(() => this.plan(job, topic, !isStale));

    if (this.writes.mustWait) {
      await withTimeout(this.env.clock, MAX_ROOM_WAIT_MS, [signal], (limit) =>
        this.writes.whenReady(limit),
      ).catch(() => {
        throw new TowpathError('BUSY', 'The node has too many writes in flight. Try again, more slowly.');
      });
    }

    return plan;
  }

  /** Everything that the request itself can get wrong is found before any partition is written to. */
  private plan(job: Job, topic: TopicInfo, isConfirmed: boolean): Plan {
    const { publication, caller } = job;
    const layout = { topic, isConfirmed, count: countAfter(0, publication, topic) };
    const plan = this.place(job, [...publication.records.keys()], layout);

    for (const { batch, partition } of plan.shares) {
      caller.permit.checkBatch(topic.name, batch.bytes);
      checkRecordSizes(batch, topic.settings.maxMessageBytes);
      targetOf(topic, partition);
    }

    if (isCompacted(topic.settings) && plan.shares.some(({ batch }) => batch.hasKeyless)) {
      checkKeys(topic.name, joinRecords(publication.records));
    }

    return plan;
  }

  private place({ publication, caller }: Job, places: readonly number[], layout: Layout): Plan {
    const placer = { callerId: caller.principal.id, random: this.env.random };

    return { layout, shares: placeRecords(publication, places, layout, placer) };
  }

  /** The records take their places in line before this returns. It never rejects. */
  private async write(job: Job, { layout, shares }: Plan): Promise<ShareOutcome[]> {
    const outcomes = await Promise.all(shares.map((share) => this.writeShare(job, layout, share)));

    return outcomes.flat();
  }

  private async writeShare(job: Job, layout: Layout, share: Share): Promise<ShareOutcome[]> {
    const { partition, places, batch } = share;
    const target = targetOf(layout.topic, partition);

    try {
      const outcome = await this.append(job, target, share);

      if (layout.topic.settings.logging) {
        this.tracer.notePublish(job.caller, target.group, outcome, batch.recordCount);
      }

      return [{ partition, places, outcome }];
    } catch (error) {
      return isCountChange(error)
        ? this.placeAgain(job, layout, share)
        : this.fail(job, share, TowpathError.from(error));
    }
  }

  /** Each refused share goes on by itself, so that its batches are the same in every repeat, whatever else fails. */
  private async placeAgain(job: Job, refused: Layout, share: Share): Promise<ShareOutcome[]> {
    const { metadata } = this;
    let { topic, isConfirmed } = refused;

    try {
      if (refused.count === topic.placements.length) {
        await withTimeout(this.env.clock, RETRY_TIMEOUT_MS, [job.patience?.signal], (limit) =>
          metadata.becomeCurrent(limit),
        );
        topic = metadata.state.latestOf(topic);
        isConfirmed = true;
      }
    } catch (error) {
      return this.fail(job, share, TowpathError.from(error).withOutcome('not-written'));
    }

    const count = countAfter(refused.count, job.publication, topic);

    return this.write(job, this.place(job, share.places, { topic, isConfirmed, count }));
  }

  private fail({ publication }: Job, { partition, places }: Share, error: TowpathError): ShareOutcome[] {
    const level = publication.acks === 0 ? 'warn' : 'debug';

    this.env.logger[level]({ topic: publication.topic, reason: error.message }, 'A write failed');

    return [{ partition, places, outcome: inRequest(error, places) }];
  }

  private append(
    { publication: { acks }, patience }: Job,
    target: Target,
    { batch, producerId }: Share,
  ): Promise<Receipt> {
    const appended = new Deferred<Receipt>();

    if (producerId === undefined) {
      // A client that awaits no answers can rely only on the order of its calls.
      this.writes.appendOnBehalf(target, batch, { acks, isOrdered: acks === 0, patience }, appended);

      return appended.promise;
    }

    const sender = new IdempotentSender<PlacedBatch, Receipt>(
      this.env.clock,
      producerId,
      (_, sequence, completion) => this.writes.appendSequenced(target, batch, sequence, acks, completion),
    );

    sender.send(batch, { timeoutMs: RETRY_TIMEOUT_MS }, appended);

    const stopListening = onAbort(patience?.signal, (reason) => sender.withdraw(batch, reason));

    return appended.promise.finally(() => {
      stopListening();
      sender.release();
    });
  }
}

function checkBounds({ records }: Publication): void {
  if (records.length > MAX_RECORDS) {
    throw new TowpathError(
      'BATCH_TOO_LARGE',
      `Publish takes at most ${MAX_RECORDS} records, not ${records.length}. Send fewer at a time, or use Produce.`,
    );
  }

  checkBatchSize(records.reduce((total, { length }) => total + fieldLength(length), 0));
}

/** A partition knows only its own share of the records, and the client counts through them all. */
function inRequest(error: TowpathError, places: readonly number[]): TowpathError {
  const { reason, message, outcome, refusedRecords } = error;

  return refusedRecords.length === 0
    ? error
    : new TowpathError(reason, message, {
        outcome,
        refusedRecords: refusedRecords.map((place) => places[place] as number),
      });
}
