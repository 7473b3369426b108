// Finishes what a call or a crash has left undone. The metadata leader carries seeks to their partitions, removes the
// members of lost nodes, and follows the topic tree. Every node removes the members that it no longer serves.

import { create } from '@bufbuild/protobuf';
import { type NodeId, topicIdOf } from '../base/ids.js';
import { MINUTE_MS, SECOND_MS } from '../base/units.js';
import { DEFAULT_TIMEOUT_MS, withTimeout } from '../base/wait.js';
import { FinishedSeekSchema, MemberChangeSchema } from '../gen/towpath/internal/v1/peer_pb.js';
import type { Changes } from '../metadata/changes.js';
import { followMetadata } from '../metadata/follow.js';
import type { SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import type { MemberParts } from './member/parts.js';
import { inspectWindow } from './window-calls.js';

const PASS_INTERVAL_MS = SECOND_MS / 2;

/** Time for a client whose stream broke to come back and keep its partitions. */
const ABSENCE_GRACE_MS = 3 * SECOND_MS;

/** A subscription that is not durable waits this long for its first member. */
const FIRST_MEMBER_GRACE_MS = 10 * MINUTE_MS;

export interface ReconcilerParts extends MemberParts {
  readonly reaches: (node: NodeId) => boolean;
  readonly serves: (memberId: string) => boolean;
}

export class Reconciler {
  /** The names of the jobs under way. A subscription has at most one of each kind. */
  private readonly jobs = new Set<string>();

  /** Since when each member has been found absent in every pass. */
  private absences = new Map<string, number>();

  /** The ids of the subscriptions that have changed since this node, as the leader, last found nothing to do for them. */
  private readonly unchecked = new Set<number>();

  constructor(private readonly parts: ReconcilerParts) {}

  get isIdle(): boolean {
    return this.jobs.size === 0;
  }

  /** Runs until the node shuts down. */
  run(): Promise<void> {
    const { clock, metadata, closed } = this.parts;
    const onChange = ({ subscriptions }: Changes): void => subscriptions.forEach((id) => this.check(id));
    const pass = (): void => {
      this.removeAbsentMembers();

      if (this.leads) {
        this.unchecked.forEach((id) => this.check(id));
      }

      // An expiry changes nothing in the metadata, so those who follow it are woken to look at the time.
      metadata.group.changed.notify();
    };

    return followMetadata(
      clock,
      metadata,
      { onChange, interval: { ms: PASS_INTERVAL_MS, call: pass } },
      closed,
    );
  }

  private get leads(): boolean {
    return this.parts.metadata.group.decidingTerm !== undefined;
  }

  private removeAbsentMembers(): void {
    const { clock, metadata, nodeId, reaches, serves } = this.parts;
    const { leads, absences: earlier } = this;
    const nowMs = clock.monotonicMs();

    this.absences = new Map();

    for (const subscription of metadata.state.subscriptionsById.values()) {
      const absent = subscription.stored.members.filter(({ id, node }) =>
        node === nodeId ? !serves(id) : leads && !reaches(node),
      );

      absent.forEach(({ id }) => this.absences.set(id, earlier.get(id) ?? nowMs));

      const leavingIds = absent
        .map(({ id }) => id)
        .filter((id) => nowMs - (earlier.get(id) ?? nowMs) >= ABSENCE_GRACE_MS);

      if (leavingIds.length > 0) {
        this.changeMembers(subscription, leavingIds);
      }
    }
  }

  private check(id: number): void {
    const subscription = this.parts.metadata.state.subscriptionsById.get(id);

    if (subscription === undefined || (this.leads && this.tend(subscription))) {
      this.unchecked.delete(id);
    } else {
      this.unchecked.add(id);
    }
  }

  /** Starts what is due. Returns whether there is nothing to do until the subscription changes. */
  private tend(subscription: SubscriptionInfo): boolean {
    const { id, stored, settings, description } = subscription;
    const awaitsFirstMember = stored.members.length === 0 && !settings.durable;
    const needsChange = awaitsFirstMember
      ? this.parts.clock.wallMs() - Number(description.createTimeMs) >= FIRST_MEMBER_GRACE_MS
      : stored.members.length > 0 && !this.assignsEverySource(subscription);

    if (needsChange) {
      this.changeMembers(subscription, []);
    }

    if (stored.pendingSeek !== undefined) {
      this.start(`seek ${id} ${stored.seekNumber}`, (signal) => this.finishSeek(subscription, signal));
    }

    return !awaitsFirstMember && !needsChange && stored.pendingSeek === undefined;
  }

  private assignsEverySource(subscription: SubscriptionInfo): boolean {
    const { assignments } = subscription.stored;
    const sources = new Set(this.parts.metadata.state.sourcesOf(subscription));

    return (
      sources.size === assignments.length && assignments.every(({ group }) => sources.has(Number(group)))
    );
  }

  private changeMembers({ id }: SubscriptionInfo, leavingIds: string[]): void {
    const value = create(MemberChangeSchema, { subscriptionId: id, leavingIds });

    this.start(`changeMembers ${id}`, (signal) =>
      this.parts.change({ case: 'changeMembers', value }, signal),
    );
  }

  /** A window carries out a seek as soon as it learns of it, and an inspection returns once that is committed. */
  private async finishSeek({ id, stored }: SubscriptionInfo, signal: AbortSignal): Promise<void> {
    const { metadata, change } = this.parts;
    const groups = stored.pendingSeek?.steps.map(({ group }) => Number(group)) ?? [];
    const value = create(FinishedSeekSchema, { subscriptionId: id, seekNumber: stored.seekNumber });

    await Promise.all(
      groups
        .filter((group) => !metadata.state.isDeleted(topicIdOf(group)))
        .map((group) => inspectWindow(this.parts, id, group, signal)),
    );
    await change({ case: 'finishSeek', value }, signal);
  }

  /** A job that fails is started again by a later pass. */
  private start(name: string, job: (signal: AbortSignal) => Promise<unknown>): void {
    const { clock, logger, closed } = this.parts;

    if (!this.jobs.has(name)) {
      this.jobs.add(name);
      void withTimeout(clock, DEFAULT_TIMEOUT_MS, [closed], job)
        .catch((error: unknown) =>
          logger.debug({ job: name, err: error }, 'A subscription is not yet as it should be'),
        )
        .finally(() => this.jobs.delete(name));
    }
  }
}
