// Brings one assigned partition's deliveries to a member, from whichever node leads it. When anything goes wrong, it
// lets its hold go and asks for a new one, and the window gives out again whatever was not settled.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { type GroupId, randomId } from '../../base/ids.js';
import { RangeSet } from '../../base/range-set.js';
import { retryDelayMs } from '../../base/retry.js';
import { abortable, Condition, linkSignals, sharedAbortController, sleep } from '../../base/wait.js';
import {
  Quarantine,
  type TakeResponse,
  TakeResponseSchema,
  Disposition,
} from '../../gen/towpath/internal/v1/window_pb.js';
import { type AssignedPartition, Order } from '../../gen/towpath/v1/broker_pb.js';
import type { SentDelivery, InFlight, MemberHold } from './in-flight.js';
import type { MemberParts } from './parts.js';
import { RecordSlice } from '../../partition/record-slice.js';
import type { WindowAddress, WindowCalls } from '../window-calls.js';

export interface FeedPlan {
  readonly subscriptionId: number;
  readonly group: GroupId;
  readonly source: AssignedPartition;
  readonly maxRecords: number;

  /** The offset that the feed stops before, if there is one. */
  readonly endOffset: bigint | undefined;
}

export class Feed {
  /** Whether the feed waits for the window to have records, and not for the member to have room. */
  isWaiting = false;

  private readonly revoked = sharedAbortController();
  private failures = 0;

  /** False once this node's replica could not serve a delivery. The leader then reads the next, and sees why. */
  private mayReadOwn = true;

  constructor(
    private readonly parts: MemberParts,
    private readonly inFlight: InFlight,
    private readonly plan: FeedPlan,
    private readonly stopped: AbortSignal,
  ) {
    void this.run();
  }

  /** The feed takes no more, and lets its hold go once all that it brought is settled. */
  revoke(): void {
    this.revoked.abort();
  }

  private async run(): Promise<void> {
    const { clock, atWindow } = this.parts;
    const { subscriptionId, group } = this.plan;

    while (!this.revoked.signal.aborted && !this.stopped.aborted) {
      try {
        await atWindow(subscriptionId, group, (calls, window) => this.hold(calls, window));
      } catch {
        await sleep(clock, retryDelayMs(++this.failures), this.stopped).catch(() => {});
      }
    }
  }

  private async hold(calls: WindowCalls, window: WindowAddress): Promise<void> {
    const { source } = this.plan;
    const holdId = randomId(this.parts.random);
    const { scope, release } = linkSignals([this.stopped]);
    const lose = (error: unknown): void => scope.abort(TowpathError.from(error));
    const answered = new Condition();
    let unanswered = 0;

    // A report outlives the hold, which may well pass on while its last ack is being committed.
    const hold: MemberHold = {
      source,
      report: (outcome) => {
        const answer = calls.reportOutcome({ ...outcome, window, holdId }, this.stopped);

        unanswered += 1;
        void answer.catch(lose).finally(() => {
          unanswered -= 1;
          answered.notify();
        });

        return answer;
      },
    };

    calls.hold({ window, holdId, epoch: source.epoch }, scope.signal).catch(lose);

    try {
      await this.pump(calls, { window, holdId }, hold, scope.signal);
      await answered.until(() => unanswered === 0 && !this.inFlight.hasAnyOf(hold), scope.signal);
    } finally {
      release();
      this.inFlight.recallAllOf(hold);
    }
  }

  /** Returns once the feed is revoked. Room is taken only when there is something to fill it with. */
  private async pump(
    calls: WindowCalls,
    address: { readonly window: WindowAddress; readonly holdId: string },
    hold: MemberHold,
    signal: AbortSignal,
  ): Promise<void> {
    const { endOffset } = this.plan;
    const { scope, release } = linkSignals([signal, this.revoked.signal]);

    try {
      // Behind a backlog there is no need to wait, and each call that is saved counts.
      for (let hasBacklog = false; ;) {
        this.isWaiting = !hasBacklog;

        const quarantine: Quarantine = hasBacklog
          ? Quarantine.UNSPECIFIED
          : (await calls.take({ ...address, endOffset }, scope.signal)).quarantine;

        this.isWaiting = false;
        this.failures = 0;

        // A take is not cancelled by a revocation, or the window would count as out what never arrived.
        const delivered: SentDelivery | undefined = await this.inFlight.fill(
          hold,
          quarantine,
          scope.signal,
          (maxBytes) =>
            this.take(calls, { ...address, endOffset, maxBytes, maxQuarantine: quarantine }, hold, signal),
        );

        hasBacklog =
          delivered !== undefined &&
          delivered.taken.hasMore &&
          delivered.taken.quarantine === Quarantine.UNSPECIFIED;
        await abortable(
          Promise.resolve(delivered?.taken.order === Order.PARTITION ? delivered.done : delivered?.sent),
          scope.signal,
        );
      }
    } catch (error) {
      if (!this.revoked.signal.aborted) {
        throw error;
      }
    } finally {
      this.isWaiting = false;
      release();
    }
  }

  /** The window may leave the reading to this node's replica. What then does not fit one delivery is given back. */
  private async take(
    calls: WindowCalls,
    request: {
      window: WindowAddress;
      holdId: string;
      endOffset: bigint | undefined;
      maxBytes: number;
      maxQuarantine: Quarantine;
    },
    hold: MemberHold,
    signal: AbortSignal,
  ): Promise<TakeResponse> {
    const { group, maxRecords } = this.plan;
    const replica = this.mayReadOwn ? this.parts.ownReplica(group) : undefined;
    const ownEndOffset = replica?.group.standing === 'sound' ? BigInt(replica.reader.endOffset) : 0n;
    const taken = await calls.take({ ...request, maxRecords, ownEndOffset }, signal);

    if (replica === undefined || taken.delivery === 0 || taken.batches.length > 0) {
      this.mayReadOwn = true;

      return taken;
    }

    const offset = Number(taken.firstOffset);
    const bounds = { offset, endOffset: offset + taken.recordCount, maxBytes: request.maxBytes };
    const slice = await RecordSlice.read(replica.reader, bounds, signal);

    // This replica may have been compacted before the leader's. Only the leader settles gaps.
    const recordCount = slice.start === offset ? (slice.gaps.first ?? slice.end) - offset : 0;

    if (recordCount < taken.recordCount) {
      const records = [{ start: recordCount, end: taken.recordCount }];

      hold.report({ delivery: taken.delivery, records, disposition: Disposition.RELEASED }).catch(() => {});
    }

    this.mayReadOwn = recordCount > 0;

    return this.mayReadOwn
      ? { ...taken, batches: slice.select(RangeSet.of(offset, offset + recordCount)), recordCount }
      : create(TakeResponseSchema);
  }
}
