// This node's share of running subscriptions: joins its windows, its members, its pushers and the reconciler to the cluster.

import { create } from '@bufbuild/protobuf';
import type { Permits } from '../access/permits.js';
import { present } from '../base/assert.js';
import { FeatureLevel } from '../base/feature-level.js';
import { type GroupId, type NodeId, partitionOf, topicIdOf } from '../base/ids.js';
import type { ReadBudget } from '../base/read-budget.js';
import { sleep } from '../base/wait.js';
import type { NodeEnv } from '../env/env.js';
import { WindowAddressSchema } from '../gen/towpath/internal/v1/window_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import type { Scheduler } from '../partition/table/scheduler.js';
import type { PeerCalls } from '../peer/calls.js';
import { Forwarder, type ForwardTargets } from '../push/forwarder.js';
import { Pushers } from '../push/pushers.js';
import { PushTargets } from '../push/targets.js';
import type { Accounts } from '../quota/accounts.js';
import { joinRecords, scanBatch } from '../record/scan.js';
import type { DeliveryTracer, DeliveryMeter } from '../subscription/delivery-tracer.js';
import { Leases } from '../subscription/lease/leases.js';
import { Members } from '../subscription/member/members.js';
import { Reconciler } from '../subscription/reconciler.js';
import type { Ownership } from '../subscription/window/ownership.js';
import type { AtWindow, WindowCalls } from '../subscription/window-calls.js';
import type { WriteLetters } from '../subscription/window/parts.js';
import { Windows } from '../subscription/window/windows.js';
import type { MetadataChanges } from './metadata-changes.js';
import type { Replicas } from './replicas/replicas.js';
import type { Routes } from './routes.js';
import { type Target, targetOf } from './target.js';
import type { WritePath } from './write/write-path.js';

export interface SubscriptionsParts {
  readonly nodeId: NodeId;
  readonly metadata: Metadata;
  readonly permits: Permits;
  readonly accounts: Accounts;
  readonly changes: MetadataChanges;
  readonly replicas: Replicas;
  readonly routes: Routes;
  readonly calls: PeerCalls;
  readonly writes: WritePath;
  readonly tracer: DeliveryTracer;
  readonly meters: DeliveryMeter;
  readonly readBudget: ReadBudget;
  readonly reaches: (node: NodeId) => boolean;

  /** Aborted when the node shuts down. */
  readonly closed: AbortSignal;
}

function windowCallsTo(node: NodeId, calls: PeerCalls): WindowCalls {
  return {
    hold: (request, signal) => calls.call(node, 'hold', request, signal),
    take: (request, signal) => calls.call(node, 'take', request, signal),
    reportOutcome: (request, signal) => calls.call(node, 'reportOutcome', request, signal),
    settleLease: (request, signal) => calls.call(node, 'settleLease', request, signal),
    inspect: (request, signal) => calls.call(node, 'inspect', request, signal),
    retryNow: (request, signal) => calls.call(node, 'retryNow', request, signal),
    awaitCursor: (request, signal) => calls.call(node, 'awaitCursor', request, signal),
    sift: (request, signal) => calls.call(node, 'sift', request, signal),
  };
}

export class Subscriptions {
  readonly windows: Windows;
  readonly members: Members;
  readonly leases: Leases;
  readonly pushTargets: PushTargets;
  readonly pushers: Pushers;
  private readonly reconciler: Reconciler;

  readonly atWindow: AtWindow = async (subscriptionId, group, work) => {
    const { metadata, routes, calls } = this.parts;
    const metadataIndex = BigInt(metadata.group.appliedIndex);
    const window = create(WindowAddressSchema, { group: BigInt(group), subscriptionId, metadataIndex });

    return routes.onLeader(this.targetOf(group), (leader) => work(windowCallsTo(leader, calls), window));
  };

  private readonly writeLetters: WriteLetters = async (subscription, partition, letters, signal) => {
    const { metadata, changes, writes } = this.parts;
    const { state } = metadata;

    if (state.deadLettersOf(subscription) === undefined) {
      await changes.make({ case: 'openDeadLetters', value: subscription.id }, signal);
    }

    const topic = present(
      state.deadLettersOf(state.latestOfSubscription(subscription)),
      'the topic has been made',
    );

    await writes.appendOwn(targetOf(topic, partition), scanBatch(joinRecords(letters)), signal);
  };

  private readonly forwardTargets: ForwardTargets = {
    append: async (group, batch, marks, signal) => {
      const { routes, calls } = this.parts;
      const { reached } = await routes.onLeader(this.targetOf(group), (leader) =>
        calls.call(leader, 'forward', { ...marks, batch, group: BigInt(group) }, signal),
      );

      return present(reached, 'a forward has a result');
    },

    findMark: async (group, like, signal) => {
      const { routes, calls } = this.parts;
      const { reached } = await routes.onLeader(this.targetOf(group), (leader) =>
        calls.call(leader, 'findMark', { like, group: BigInt(group) }, signal),
      );

      return reached;
    },
  };

  /** A node that is not told, or would not understand, learns of the overload from its own first refusal. */
  private readonly announceWait = (subscriptionId: number, waitMs: number): void => {
    const { nodeId, metadata, calls } = this.parts;
    const { featureLevel, nodes } = metadata.state;
    const others =
      featureLevel >= FeatureLevel.two ? [...nodes.keys()].filter((node) => node !== nodeId) : [];

    others.forEach(
      (node) => void calls.call(node, 'delayPushes', { subscriptionId, waitMs }).catch(() => {}),
    );
  };

  constructor(
    private readonly env: Pick<NodeEnv, 'clock' | 'random' | 'logger' | 'outbound'>,
    private readonly parts: SubscriptionsParts,
  ) {
    const { clock, random, logger } = env;
    const { nodeId, metadata, permits, changes, replicas, writes, tracer, meters, reaches, closed } = parts;
    const { readBudget } = parts;
    const { atWindow, writeLetters } = this;
    const change = changes.make.bind(changes);
    const ownReplica = replicas.get.bind(replicas);
    const leads = (group: GroupId): boolean => replicas.get(group)?.group.decidingTerm !== undefined;
    const memberParts = {
      clock,
      random,
      logger,
      nodeId,
      metadata,
      permits,
      atWindow,
      ownReplica,
      tracer,
      readBudget,
      change,
      closed,
    };

    this.windows = new Windows(
      { clock, random, logger },
      {
        metadata,
        permits,
        writeLetters,
        tracer,
        meters,
        closed,
        replicaOf: (group: GroupId) => replicas.running(group),
      },
    );
    this.members = new Members(memberParts);
    this.leases = new Leases(env, nodeId, metadata, this.windows, leads, closed);
    this.reconciler = new Reconciler({ ...memberParts, reaches, serves: (id) => this.members.has(id) });
    this.pushTargets = new PushTargets(env, metadata.state, async (topic, batch, signal) => {
      await writes.appendOwn(targetOf(metadata.state.existingTopic(topic), 0), scanBatch(batch), signal);
    });
    this.pushers = new Pushers(env, {
      metadata,
      tracer,
      readBudget,
      windows: this.windows,
      targets: this.pushTargets,
      forwarder: new Forwarder(clock, permits, this.forwardTargets),
      accountOf: (subscription) => parts.accounts.of(permits.ofCreator(subscription).principal),
      announceWait: this.announceWait,
      leads,
    });
  }

  /** Runs until the node shuts down. */
  async run(): Promise<void> {
    const { closed } = this.parts;

    await Promise.all([this.windows.follow(closed), this.pushers.run(closed), this.reconciler.run()]);
  }

  /**
   * For a clock that a test moves. Waits until all that is due has entered its topic, and all that can be delivered has been
   * settled for a while. Returns the wall time at which the next scheduled message falls due, or the next retry for a
   * connected member. It sees only this node.
   */
  async untilQuiet(quietMs: number, signal: AbortSignal): Promise<number> {
    const { windows, members, reconciler, pushers } = this;
    const waitEndOf = ({ window }: Ownership): number | undefined =>
      pushers.waitEndTimeMs(window.parts.subscription().id);
    const isBusy = (ownership: Ownership): boolean =>
      waitEndOf(ownership) === undefined ? ownership.hasWork : ownership.window.outCount > 0;
    const schedulers = (): Scheduler[] => this.parts.replicas.all().map(({ scheduler }) => scheduler);
    const scheduledMs = (): number =>
      schedulers().reduce((soonest, { nextDueMs }) => Math.min(soonest, nextDueMs), Infinity);

    schedulers().forEach((scheduler) => scheduler.wake());
    pushers.pass();
    windows.all.forEach(({ window }) => window.changed.notify());

    for (let quietForMs = 0; quietForMs <= quietMs;) {
      await sleep(this.env.clock, 1, signal);

      const isQuiet =
        scheduledMs() > this.env.clock.wallMs() &&
        members.areIdle &&
        reconciler.isIdle &&
        !windows.all.some(isBusy);

      quietForMs = isQuiet ? quietForMs + 1 : 0;
    }

    return windows.all
      .filter(({ isHeld, window }) => isHeld && window.isActive)
      .reduce(
        (soonest, ownership) =>
          Math.min(soonest, waitEndOf(ownership) ?? ownership.window.ordering.nextDueTimeMs),
        scheduledMs(),
      );
  }

  private targetOf(group: GroupId): Target {
    const id = topicIdOf(group);

    return targetOf(this.parts.metadata.state.latestOf({ id, name: `#${id}` }), partitionOf(group));
  }
}
