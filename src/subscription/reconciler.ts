// Finishes what a call or a crash has left undone. The metadata leader carries seeks to their partitions, removes the
// members of lost nodes, and follows the topic tree. Every node removes the members that it no longer serves.

import { create } from '@bufbuild/protobuf';
import { type NodeId, topicIdOf } from '../base/ids.js';
import { MINUTE_MS, SECOND_MS } from '../base/units.js';
import { DEFAULT_TIMEOUT_MS, withTimeout } from '../base/wait.js';
import { FinishedSeekSchema, MemberChangeSchema } from '../gen/towpath/internal/v1/peer_pb.js';
import type { SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import { followMetadata } from './follow-metadata.js';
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
  /** At most one of each kind for a subscription. */
  private readonly jobs = new Set<string>();

  /** Since when each member has been found absent in every pass. */
  private absences = new Map<string, number>();

  /** The topics' version against which a subscription's assignments were found to be right. */
  private readonly checked = new WeakMap<SubscriptionInfo, number>();

  constructor(private readonly parts: ReconcilerParts) {}

  get isIdle(): boolean {
    return this.jobs.size === 0;
  }

  /** Runs until the node shuts down. */
  run(): Promise<void> {
    const { clock, metadata, closed } = this.parts;
    const follower = {
      intervalMs: PASS_INTERVAL_MS,
      onChange: () => this.pass(),

      // An expiry changes nothing in the metadata, so those who follow it are woken to look at the time.
      onInterval: () => {
        this.pass();
        metadata.group.changed.notify();
      },
    };

    return followMetadata(clock, metadata, follower, closed);
  }

  private pass(): void {
    const { clock, metadata, nodeId, reaches, serves } = this.parts;
    const leads = metadata.group.decidingTerm !== undefined;
    const nowMs = clock.monotonicMs();
    const earlier = this.absences;

    this.absences = new Map();

    for (const subscription of metadata.state.subscriptionsById.values()) {
      const { members, pendingSeek } = subscription.stored;
      const absent = members.filter(({ id, node }) =>
        node === nodeId ? !serves(id) : leads && !reaches(node),
      );

      absent.forEach(({ id }) => this.absences.set(id, earlier.get(id) ?? nowMs));

      const leavingIds = absent
        .map(({ id }) => id)
        .filter((id) => nowMs - (earlier.get(id) ?? nowMs) >= ABSENCE_GRACE_MS);

      if (leavingIds.length > 0 || (leads && this.needsReassignment(subscription))) {
        const value = create(MemberChangeSchema, { subscriptionId: subscription.id, leavingIds });

        this.start(`changeMembers ${subscription.id}`, (signal) =>
          this.parts.change({ case: 'changeMembers', value }, signal),
        );
      }

      if (leads && pendingSeek !== undefined) {
        this.start(`seek ${subscription.id} ${subscription.stored.seekNumber}`, (signal) =>
          this.finishSeek(subscription, signal),
        );
      }
    }
  }

  private needsReassignment(subscription: SubscriptionInfo): boolean {
    const { clock, metadata } = this.parts;
    const { state } = metadata;
    const { stored, settings, description } = subscription;

    if (stored.members.length === 0) {
      return !settings.durable && clock.wallMs() - Number(description.createTimeMs) >= FIRST_MEMBER_GRACE_MS;
    }

    if (this.checked.get(subscription) === state.topicsVersion) {
      return false;
    }

    const sources = new Set(state.sourcesOf(subscription));
    const isRight =
      sources.size === stored.assignments.length &&
      stored.assignments.every(({ group }) => sources.has(Number(group)));

    if (isRight) {
      this.checked.set(subscription, state.topicsVersion);
    }

    return !isRight;
  }

  /** A window makes its seek as soon as it learns of it, and an inspection returns once that is committed. */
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
