// The windows that this node runs, for the partitions that it leads. Each is opened when it is first asked for, and
// kept until the term ends or its subscription is deleted.

import { create } from '@bufbuild/protobuf';
import { storableError } from '../../masking/error-text.js';
import type { Permits } from '../../access/permits.js';
import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import { type GroupId, partitionOf } from '../../base/ids.js';
import { Limiter } from '../../base/scheduling.js';
import { isReserved } from '../../base/topic-name.js';
import { SECOND_MS } from '../../base/units.js';
import { linkSignals, throwIfAborted } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import * as wire from '../../gen/towpath/internal/v1/window_pb.js';
import { type Follower, followMetadata } from '../../metadata/follow.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import type { Replica } from '../../partition/replica.js';
import { inspect } from './inspect.js';
import type { DeliveryTracer, DeliveryMeter } from '../delivery-tracer.js';
import { sift } from '../dead-letters/sift.js';
import { Ownership } from './ownership.js';
import { retryNow } from './retry-now.js';
import { Window } from './window.js';
import type { WriteLetters } from './parts.js';

export interface WindowsParts {
  readonly metadata: Metadata;
  readonly permits: Permits;

  /** This node's replica of a partition. Throws unless it is running. */
  readonly replicaOf: (group: GroupId) => Replica;
  readonly writeLetters: WriteLetters;
  readonly tracer: DeliveryTracer;
  readonly meters: DeliveryMeter;

  /** Aborted when the node shuts down. */
  readonly closed: AbortSignal;
}

interface OpenWindow {
  readonly ownership: Ownership;
  readonly sifts: Limiter;

  /** The subscription and the version of the topics that the window last followed. */
  subscription: SubscriptionInfo;
  topicsVersion: number;
  close(reason: TowpathError): void;
}

const REVIEW_INTERVAL_MS = SECOND_MS;
const DELETED = new TowpathError('SUBSCRIPTION_NOT_FOUND', 'The subscription has been deleted.');

export class Windows {
  /** By subscription id, and then by partition. */
  private readonly open = new Map<number, Map<GroupId, OpenWindow>>();

  /** The same windows, by their partition. */
  private readonly watched = new Map<Replica, Set<OpenWindow>>();

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'logger'>,
    private readonly parts: WindowsParts,
  ) {}

  get all(): Ownership[] {
    return [...this.open.values()].flatMap((windows) =>
      [...windows.values()].map(({ ownership }) => ownership),
    );
  }

  /** Opens the window if need be. Throws unless this node leads the partition. */
  ownershipOf(group: GroupId, subscriptionId: number): Ownership {
    return this.current(group, subscriptionId).ownership;
  }

  /** Keeps the windows in step with the metadata until the signal is aborted. */
  follow(signal: AbortSignal): Promise<void> {
    const follower: Follower = {
      onChange: ({ subscriptions }) =>
        subscriptions.forEach((id) => this.open.get(id)?.forEach((window) => this.refresh(window))),
      interval: { ms: REVIEW_INTERVAL_MS, call: () => this.review() },
    };

    return followMetadata(this.env.clock, this.parts.metadata, follower, signal);
  }

  async hold({ window, holdId, epoch }: wire.HoldRequest, signal: AbortSignal): Promise<wire.HoldResponse> {
    await this.at(window, signal, ({ ownership }) => ownership.hold(holdId, Number(epoch), signal));

    return create(wire.HoldResponseSchema);
  }

  take(request: wire.TakeRequest, signal: AbortSignal): Promise<wire.TakeResponse> {
    const { holdId, maxRecords, maxBytes, maxQuarantine } = request;
    const endOffset = Number(request.endOffset ?? Infinity);

    return this.at(request.window, signal, async ({ ownership }) => {
      if (maxRecords === 0) {
        return create(wire.TakeResponseSchema, {
          quarantine: await ownership.wait(holdId, endOffset, signal),
        });
      }

      const taken = await ownership.take(
        holdId,
        { maxRecords, maxBytes, maxQuarantine, endOffset, ownEndOffset: Number(request.ownEndOffset) },
        signal,
      );

      return create(
        wire.TakeResponseSchema,
        taken && {
          ...taken,
          recordCount: taken.offsets.size,
          firstOffset: BigInt(taken.offsets.first ?? 0),
          order: ownership.window.rules.order,
        },
      );
    });
  }

  async reportOutcome(
    request: wire.ReportOutcomeRequest,
    signal: AbortSignal,
  ): Promise<wire.ReportOutcomeResponse> {
    const disposition = await this.at(request.window, signal, ({ ownership }) =>
      ownership.report(request.holdId, request),
    );

    return create(wire.ReportOutcomeResponseSchema, { disposition });
  }

  inspect({ window, seekOffset }: wire.InspectRequest, signal: AbortSignal): Promise<wire.InspectResponse> {
    return this.at(window, signal, ({ ownership }) => inspect(ownership.window, seekOffset, signal));
  }

  async retryNow({ window }: wire.RetryNowRequest, signal: AbortSignal): Promise<wire.RetryNowResponse> {
    const count = await this.at(window, signal, ({ ownership }) => retryNow(ownership.window, signal));

    return create(wire.RetryNowResponseSchema, { count });
  }

  async awaitCursor(
    request: wire.AwaitCursorRequest,
    signal: AbortSignal,
  ): Promise<wire.AwaitCursorResponse> {
    await this.at(request.window, signal, async ({ ownership: { window } }) => {
      const { ledger, closed } = window.parts;

      await window.changed.until(() => {
        throwIfAborted(closed);

        return ledger.progress.cursor >= request.offset;
      }, signal);
      await ledger.commit();
    });

    return create(wire.AwaitCursorResponseSchema);
  }

  sift(request: wire.SiftRequest, signal: AbortSignal): Promise<wire.SiftResponse> {
    return this.at(request.window, signal, ({ ownership, sifts }) =>
      sifts.run(() => sift(ownership.window.parts, request, signal)),
    );
  }

  /** Calls that give the same address begin their work in the order made. */
  private async at<T>(
    address: wire.WindowAddress | undefined,
    signal: AbortSignal,
    work: (window: OpenWindow) => Promise<T>,
  ): Promise<T> {
    const { group, subscriptionId, metadataIndex } = present(address, 'a call names its window');
    const metadataGroup = this.parts.metadata.group;

    await metadataGroup.until(() => metadataGroup.appliedIndex >= metadataIndex, signal);

    return work(this.current(Number(group), subscriptionId));
  }

  private current(group: GroupId, subscriptionId: number): OpenWindow {
    const known = this.open.get(subscriptionId)?.get(group);

    if (known !== undefined) {
      this.refresh(known);
    }

    return this.open.get(subscriptionId)?.get(group) ?? this.openWindow(group, subscriptionId);
  }

  private review(): void {
    for (const { window } of this.all) {
      if (window.parts.ledger.progress.retries.size > 0) {
        // A read that fails stops the replica, which closes the window.
        window.reviewRetries().catch(() => {});
      }
    }
  }

  private refresh(window: OpenWindow): void {
    const { ledger, replica } = window.ownership.window.parts;
    const { subscriptionsById, topicsVersion } = this.parts.metadata.state;
    const latest = subscriptionsById.get(window.subscription.id);

    if (latest === undefined || !ledger.isCurrent) {
      window.close(latest === undefined ? DELETED : replica.group.notLeading());
    } else if (latest !== window.subscription || topicsVersion !== window.topicsVersion) {
      window.subscription = latest;
      window.topicsVersion = topicsVersion;
      window.ownership.follow();
    }
  }

  private openWindow(group: GroupId, subscriptionId: number): OpenWindow {
    const { metadata, permits, replicaOf, writeLetters, tracer, meters, closed } = this.parts;
    const subscription = metadata.state.subscriptionsById.get(subscriptionId);

    if (subscription === undefined) {
      throw DELETED;
    }

    metadata.state.checkIsOpen();

    const replica = replicaOf(group);
    const ledger = replica.openLedger(subscriptionId);
    const topic = replica.topic().name;
    const { scope, release } = linkSignals([closed]);
    const siblings = this.open.get(subscriptionId) ?? new Map<GroupId, OpenWindow>();
    const opened: Omit<OpenWindow, 'ownership'> = {
      subscription,
      topicsVersion: metadata.state.topicsVersion,
      sifts: new Limiter(1),
      close: (reason) => {
        if (siblings.get(group) === opened) {
          siblings.delete(group);

          if (siblings.size === 0) {
            this.open.delete(subscriptionId);
          }

          this.watched.get(replica)?.delete(whole);
          scope.abort(reason);
          release();
          ledger.close(reason);
          window.changed.notify();
        }
      },
    };
    const window = new Window({
      ...this.env,
      logger: this.env.logger.child({
        topic,
        partition: partitionOf(group),
        subscription: subscription.name,
      }),
      group,
      replica,
      ledger,
      holdsLetters: isReserved(topic),
      subscription: () => opened.subscription,
      whyBlocked: () => permits.whyBlocked(opened.subscription, isReserved(topic) ? undefined : topic),
      whyLetterBlocked: (origin, record) => permits.whyLetterBlocked(opened.subscription, origin, record),
      storableError: (origin, error) => storableError(metadata.state, origin, error),
      writeLetters,
      tracer,
      meters,
      closed: scope.signal,
    });
    const whole: OpenWindow = Object.assign(opened, { ownership: new Ownership(window) });

    this.open.set(subscriptionId, siblings.set(group, whole));
    whole.ownership.follow();
    this.watch(replica, whole);

    return whole;
  }

  /** Wakes a partition's windows when its last stable offset moves, and closes them when the term ends. */
  private watch(replica: Replica, added: OpenWindow): void {
    const { group, reader } = replica;
    const known = this.watched.get(replica);

    if (known !== undefined) {
      known.add(added);

      return;
    }

    const windows = new Set([added]);
    let { endOffset } = reader;
    let { decidingTerm } = group;

    // Most entries of a partition with many subscriptions may be their progress, which wakes none of them.
    const areAllClosed = (): boolean => {
      if (reader.endOffset !== endOffset || group.decidingTerm !== decidingTerm) {
        ({ endOffset } = reader);
        ({ decidingTerm } = group);
        windows.forEach((window) => this.refresh(window));
        windows.forEach(({ ownership }) => ownership.window.changed.notify());
      }

      return windows.size === 0 && this.watched.delete(replica);
    };

    this.watched.set(replica, windows);
    group.until(areAllClosed, this.parts.closed).catch(() => {
      windows.forEach((window) => window.close(group.notLeading()));
      this.watched.delete(replica);
    });
  }
}
