// The leases that this node has given on the partitions that it leads. A caller that pulls joins no group, so any number
// can come and go without a change to the metadata. A lease lives only here: after a failover, its records go out again.

import { create } from '@bufbuild/protobuf';
import { present } from '../../base/assert.js';
import { type GroupId, type NodeId, randomId } from '../../base/ids.js';
import { RangeSet } from '../../base/range-set.js';
import { linkSignals, onAbort, throwIfAborted } from '../../base/wait.js';
import type { Timer } from '../../env/clock.js';
import type { Env } from '../../env/env.js';
import * as wire from '../../gen/towpath/internal/v1/lease_pb.js';
import { Disposition, Quarantine } from '../../gen/towpath/internal/v1/window_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { bytesOfBatches } from '../../record/select.js';
import type { Ownership } from '../window/ownership.js';
import type { Windows } from '../window/windows.js';
import { Lease, type OnReturned } from './lease.js';

/** For one subscription. Past it, pulls get nothing from this node until a lease has ended. */
const MAX_LEASES = 10_000;

/** A receipt that comes later still is judged only by whether its record is settled. */
const MAX_REMEMBERED_RETURNS = 50_000;

interface Given {
  readonly lease: Lease;
  readonly deadline: Timer;
}

export class Leases {
  /** By subscription id, and then by their own. */
  private readonly given = new Map<number, Map<string, Given>>();

  /** The records that went back without an ack, by lease and partition, the oldest first. */
  private readonly returned = new Map<string, RangeSet>();

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly nodeId: NodeId,
    private readonly metadata: Metadata,
    private readonly windows: Windows,
    private readonly leads: (group: GroupId) => boolean,

    /** Aborted when the node shuts down. */
    closed: AbortSignal,
  ) {
    onAbort(closed, () =>
      this.given.forEach((siblings) => siblings.forEach(({ deadline }) => deadline.cancel())),
    );
  }

  async probe(
    request: wire.ProbeLeasesRequest,
    signal: AbortSignal,
  ): Promise<{ readyNode: NodeId; ledCount: number }> {
    await this.reach(request.metadataIndex, signal);

    const led = this.windowsOf(request.subscriptionId);
    const hasRoom = (this.given.get(request.subscriptionId)?.size ?? 0) < MAX_LEASES;
    const isReady = hasRoom && led.some(({ window }) => window.nextOffset(Infinity) !== undefined);

    if (isReady || !request.waits || !hasRoom || led.length === 0) {
      return { readyNode: isReady ? this.nodeId : 0, ledCount: led.length };
    }

    const { scope, release } = linkSignals([signal]);

    await Promise.race(led.map((ownership) => ownership.wait(undefined, Infinity, scope.signal))).finally(
      release,
    );

    return { readyNode: this.nodeId, ledCount: led.length };
  }

  async lease(request: wire.LeaseRequest, signal: AbortSignal): Promise<wire.LeaseResponse> {
    const { subscriptionId, isFirst } = request;
    const ready = this.inRandomTurn(this.windowsOf(subscriptionId)).filter(
      (each) => quarantineAhead(each) !== undefined,
    );

    // It goes first, or it would wait for as long as any other partition has records.
    const quarantined = isFirst ? ready.find(quarantineAhead) : undefined;
    const isQuarantined = quarantined !== undefined;
    const lease = new Lease(randomId(this.env.random), request.isShared && !isQuarantined, this.noteReturned);
    const response = create(wire.LeaseResponseSchema, { isQuarantined });
    const credit = {
      maxRecords: isQuarantined ? 1 : request.maxRecords,
      maxBytes: request.maxBytes,
      maxQuarantine: isQuarantined ? Quarantine.EXCLUSIVE : Quarantine.UNSPECIFIED,
      endOffset: Infinity,
      ownEndOffset: 0,
    };

    try {
      for (const ownership of quarantined ? [quarantined] : ready) {
        while (credit.maxRecords > 0 && credit.maxBytes > 0) {
          const picked = await ownership.takeForLease(credit, signal);

          if (picked === undefined) {
            break;
          }

          response.deliveries.push(lease.add(ownership, picked));
          credit.maxRecords -= picked.offsets.size;
          credit.maxBytes -= bytesOfBatches(picked.batches);
        }
      }

      throwIfAborted(signal);
    } catch (error) {
      lease.release();
      throw error;
    }

    this.watch(subscriptionId, lease);

    return response;
  }

  /** An ack can be repeated, also after a failover: it succeeds for a settled record, unless that had gone back first. */
  async settle(
    request: wire.SettleLeaseRequest,
    signal: AbortSignal,
  ): Promise<{ recalledOffsets: bigint[] }> {
    const { group, subscriptionId, metadataIndex } = present(request.window, 'a call names its window');

    await this.reach(metadataIndex, signal);

    const ownership = this.windows.ownershipOf(Number(group), subscriptionId);
    const { ledger } = ownership.window.parts;
    const { lease } = this.given.get(subscriptionId)?.get(request.leaseId) ?? {};
    const offsets = new RangeSet(
      request.offsets.map((offset) => ({ start: Number(offset), end: Number(offset) + 1 })),
    );
    const held = lease?.settle(ownership, offsets, request);
    const returned = this.returned.get(`${request.leaseId} ${group}`);
    const counts = (offset: number): boolean =>
      request.disposition === Disposition.ACKED
        ? ledger.progress.settled.has(offset) && !returned?.has(offset)
        : held?.has(offset) === true;
    const recalledOffsets = request.offsets.filter((offset) => !counts(Number(offset)));

    if (lease?.unsettledCount === 0) {
      this.forget(subscriptionId, lease);
    }

    await ledger.commit();

    return { recalledOffsets };
  }

  private readonly noteReturned: OnReturned = (leaseId, group, offsets) => {
    const key = `${leaseId} ${group}`;
    const all = this.returned.get(key) ?? new RangeSet();
    const [oldest = key] = this.returned.keys();

    all.addAll(offsets);
    this.returned.set(key, all);

    if (this.returned.size > MAX_REMEMBERED_RETURNS) {
      this.returned.delete(oldest);
    }
  };

  private reach(metadataIndex: bigint, signal: AbortSignal): Promise<void> {
    const { group } = this.metadata;

    return group.until(() => group.appliedIndex >= metadataIndex, signal);
  }

  private windowsOf(subscriptionId: number): Ownership[] {
    const { state } = this.metadata;
    const subscription = state.subscriptionsById.get(subscriptionId);

    return subscription !== undefined
      ? state
          .sourcesOf(subscription)
          .filter(this.leads)
          .map((group) => this.windows.ownershipOf(group, subscriptionId))
      : [];
  }

  /** No partition starves behind those before it. */
  private inRandomTurn(windows: readonly Ownership[]): Ownership[] {
    const first = this.env.random.below(windows.length || 1);

    return [...windows.slice(first), ...windows.slice(0, first)];
  }

  private watch(subscriptionId: number, lease: Lease): void {
    const deadlineMs = this.metadata.state.subscriptionsById.get(subscriptionId)?.settings.ackDeadlineMs;

    if (deadlineMs !== undefined && lease.unsettledCount > 0) {
      const siblings = this.given.get(subscriptionId) ?? new Map<string, Given>();
      const deadline = this.env.clock.after(deadlineMs, () => {
        this.forget(subscriptionId, lease);
        lease.expire(deadlineMs);
      });

      this.given.set(subscriptionId, siblings.set(lease.id, { lease, deadline }));
    }
  }

  private forget(subscriptionId: number, { id }: Lease): void {
    const siblings = this.given.get(subscriptionId);

    siblings?.get(id)?.deadline.cancel();
    siblings?.delete(id);

    if (siblings?.size === 0) {
      this.given.delete(subscriptionId);
    }
  }
}

/** That of the window's next delivery, if it may have one. */
function quarantineAhead({ window }: Ownership): Quarantine | undefined {
  const offset = window.nextOffset(Infinity);

  return offset === undefined ? undefined : window.quarantineOf(offset);
}
