// Finds a subscription's messages for a pull, on whichever nodes lead its partitions. Waiting takes nothing, so a caller
// that gives up leaves no message behind:
//
//   1. Every node that has a replica is asked whether it has anything.
//   2. Those that have are asked for a lease, one after another, until the pull is full.

import { Deferred } from '../../base/deferred.js';
import type { NodeId } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
import { abortable, Condition, throwIfAborted, withTimeout } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { RawPulledDelivery } from '../../gen/towpath/internal/v1/raw_pb.js';
import { holdersOf } from '../../metadata/cluster/placement.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { SubscriptionInfo } from '../../metadata/subscriptions/subscription-info.js';
import type { PeerCalls, RequestInitOf } from '../../peer/calls.js';
import { bytesOfBatches } from '../../record/select.js';
import type { EveryNode } from '../every-node.js';

/** A pull goes on without a node that is slower. */
const PROBE_TIMEOUT_MS = SECOND_MS / 2;

/** A wait begins again this often, and so meets new leaders, topics and grants. */
const WAIT_SLICE_MS = SECOND_MS / 2;

export interface Probed {
  /** The nodes that may have something now. */
  readonly ready: readonly NodeId[];

  /** Whether the leader of every partition has answered. */
  readonly isWhole: boolean;
}

export interface Wanted {
  readonly maxRecords: number;
  readonly maxBytes: number;
}

export class Finder {
  /** The subscriptions for which a pull waits on the nodes. Others wait here, so that a message does not wake them all. */
  private readonly awaited = new Set<number>();
  private readonly turnEnded = new Condition();

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly metadata: Metadata,
    private readonly calls: PeerCalls,
    private readonly everyNode: EveryNode,
  ) {}

  async probe(subscription: SubscriptionInfo, signal: AbortSignal): Promise<Probed> {
    const request = this.probeOf(subscription, false);
    const nodes = this.nodesOf(subscription);
    const { answers } = await this.everyNode.ask('probeLeases', request, PROBE_TIMEOUT_MS, signal, nodes);

    const ledCount = answers.reduce((total, answer) => total + answer.ledCount, 0);

    return {
      ready: answers.flatMap(({ readyNode }) => readyNode || []),
      isWhole: ledCount >= this.metadata.state.sourcesOf(subscription).length,
    };
  }

  /** It may come back empty all the same: another caller was quicker, or a filter has passed over what there was. */
  async lease(
    { id }: SubscriptionInfo,
    ready: readonly NodeId[],
    wanted: Wanted,
    signal: AbortSignal,
  ): Promise<RawPulledDelivery[]> {
    const first = this.env.random.below(ready.length);
    const isShared = ready.length > 1 && wanted.maxRecords > 1;
    const taken: RawPulledDelivery[] = [];
    let { maxRecords, maxBytes } = wanted;

    for (const node of [...ready.slice(first), ...ready.slice(0, first)]) {
      const request = { subscriptionId: id, maxRecords, maxBytes, isFirst: taken.length === 0, isShared };
      const { deliveries = [], isQuarantined } =
        (await this.calls.call(node, 'lease', request, signal).catch(() => {})) ?? {};

      for (const delivery of deliveries) {
        taken.push(delivery);
        maxRecords -= delivery.receipts.length;
        maxBytes -= bytesOfBatches(delivery.batches);
      }

      if (isQuarantined || maxRecords <= 0 || maxBytes <= 0) {
        break;
      }
    }

    return taken;
  }

  /**
   * Waits, for a short while at most, until there may be something, and then calls `take`. No other pull waits on the
   * nodes until that has ended.
   */
  async whenReady<T>(
    subscription: SubscriptionInfo,
    maxWaitMs: number,
    signal: AbortSignal,
    take: () => Promise<T>,
  ): Promise<T | undefined> {
    const { id } = subscription;
    let hasTurn = false;

    const wait = async (limit: AbortSignal): Promise<boolean> => {
      while (this.awaited.has(id)) {
        await this.turnEnded.until(() => !this.awaited.has(id), limit);
      }

      this.awaited.add(id);
      hasTurn = true;

      return this.untilAnyIsReady(subscription, limit);
    };

    try {
      const isReady = await withTimeout(
        this.env.clock,
        Math.min(maxWaitMs, WAIT_SLICE_MS),
        [signal],
        wait,
      ).catch(() => throwIfAborted(signal));

      return isReady ? await take() : undefined;
    } finally {
      if (hasTurn) {
        this.awaited.delete(id);
        this.turnEnded.notify();
      }
    }
  }

  /** A node that fails, or leads nothing, leaves the wait to the others. */
  private async untilAnyIsReady(subscription: SubscriptionInfo, signal: AbortSignal): Promise<true> {
    const ready = new Deferred<true>();

    for (const node of this.nodesOf(subscription)) {
      this.calls
        .call(node, 'probeLeases', this.probeOf(subscription, true), signal)
        .then(({ readyNode }) => readyNode && ready.resolve(true))
        .catch(() => {});
    }

    return abortable(ready.promise, signal);
  }

  private probeOf({ id }: SubscriptionInfo, waits: boolean): RequestInitOf<'probeLeases'> {
    return { subscriptionId: id, metadataIndex: BigInt(this.metadata.group.appliedIndex), waits };
  }

  private nodesOf(subscription: SubscriptionInfo): NodeId[] {
    const { state } = this.metadata;
    const placements = state.sourcesOf(subscription).flatMap((group) => state.placementOf(group) ?? []);

    return [...new Set(placements.flatMap(holdersOf))];
  }
}
