// Makes quotas hold for the cluster as a whole: each node tells the others what its clients have sent and read, how many
// connections they have, and the sizes of the partitions that it leads. Nothing is sent while there is no quota.
//
// A report that is lost is not made up for, so nodes that cannot reach each other each allow the whole of a rate.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { type GroupId, type NodeId, topicIdOf } from '../base/ids.js';
import { msUntilBeat, sleep } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { ShareUsageRequest, TrafficSchema } from '../gen/towpath/internal/v1/quota_pb.js';
import { isApplication } from '../metadata/access/access-state.js';
import type { Metadata } from '../metadata/metadata.js';
import type { CallHandlers, PeerCalls } from '../peer/calls.js';
import type { Mesh } from '../peer/mesh.js';
import type { Account } from '../quota/account.js';
import type { Accounts } from '../quota/accounts.js';
import { holdingsOf } from '../quota/storage.js';
import { eachLimit, type Limits } from '../settings/quota.js';
import type { Replicas } from './replicas/replicas.js';

const REPORT_INTERVAL_MS = 250;

/** Sizes take a look at every replica, and so go only in every few reports. */
const REPORTS_PER_SURVEY = 4;

export interface UsageParts {
  readonly nodeId: NodeId;
  readonly metadata: Metadata;
  readonly accounts: Accounts;
  readonly replicas: Replicas;
  readonly mesh: Mesh;
  readonly calls: PeerCalls;
}

/** This node's share, so that the nodes' add up. */
export interface Usage {
  readonly applicationId: number;
  readonly account: Account;
  readonly used: Limits;
}

export class UsageExchange {
  /** Each partition's, as a leader last said. So none counts twice when its leader changes, or drops out when it has none. */
  private readonly sizes = new Map<GroupId, number>();

  readonly peerHandlers: Pick<CallHandlers, 'shareUsage' | 'findUsage'> = {
    shareUsage: async (report) => {
      this.receive(report);

      return {};
    },

    findUsage: async () => ({
      applications: Object.fromEntries(
        this.usage().map(({ applicationId, used }) => [
          applicationId,
          eachLimit((name) => BigInt(used[name])),
        ]),
      ),
    }),
  };

  constructor(
    private readonly clock: Clock,
    private readonly parts: UsageParts,
  ) {}

  /** Of every application. */
  usage(): Usage[] {
    const { metadata, accounts } = this.parts;
    const holdings = holdingsOf(metadata.state, this.ledSizes());

    return [...metadata.state.access.principalsById.values()].filter(isApplication).map((application) => {
      const account = accounts.of(application);
      const { storage = 0, partitions = 0 } = holdings.get(application.id) ?? {};
      const used = {
        publishRate: Math.round(account.publishRate.recentRate),
        readRate: Math.round(account.readRate.recentRate),
        storage,
        partitions,
        connections: account.connections.size,
      };

      return { applicationId: application.id, account, used };
    });
  }

  /** Runs until the signal is aborted. */
  async run(signal: AbortSignal): Promise<void> {
    const { group, state } = this.parts.metadata;
    const hasQuotas = (): boolean => state.access.quotaHolders.size > 0;

    for (;;) {
      await group.until(hasQuotas, signal);

      for (let count = 0; hasQuotas(); count += 1) {
        this.report(count % REPORTS_PER_SURVEY === 0 ? this.ledSizes() : undefined);
        await sleep(this.clock, msUntilBeat(this.clock, REPORT_INTERVAL_MS), signal);
      }

      this.sizes.clear();
    }
  }

  private ledSizes(): Map<GroupId, number> {
    const led = this.parts.replicas.all().filter(({ group }) => group.decidingTerm !== undefined);

    return new Map(led.map(({ group, logBytes }) => [group.id, logBytes]));
  }

  private report(sizes: ReadonlyMap<GroupId, number> | undefined): void {
    const { nodeId: node, accounts, mesh, calls } = this.parts;
    const applications = [...accounts.byId].flatMap(([id, account]) => trafficOf(id, account));
    const partitionBytes = Object.fromEntries(
      [...(sizes ?? [])].map(([group, size]) => [group, BigInt(size)]),
    );

    for (const peer of mesh.linked) {
      calls.call(peer, 'shareUsage', { node, applications, partitionBytes }).catch(() => {});
    }

    for (const { peerConnections } of accounts.byId.values()) {
      peerConnections.forEach((_, peer) => mesh.reaches(peer) || peerConnections.delete(peer));
    }

    if (sizes !== undefined) {
      sizes.forEach((size, group) => this.sizes.set(group, size));
      this.addUpStorage();
    }
  }

  private receive({ node, applications, partitionBytes }: ShareUsageRequest): void {
    const { accounts } = this.parts;

    accounts.byId.forEach(({ peerConnections }) => peerConnections.delete(node));

    for (const { applicationId: id, publishedBytes, readBytes, connections } of applications) {
      const account = accounts.of({ id });

      account.publishRate.chargeForPeer(Number(publishedBytes));
      account.readRate.chargeForPeer(Number(readBytes));
      account.peerConnections.set(node, connections);
    }

    Object.entries(partitionBytes).forEach(([group, size]) => this.sizes.set(Number(group), Number(size)));
  }

  private addUpStorage(): void {
    const { metadata, accounts } = this.parts;
    const { state } = metadata;
    const holdings = holdingsOf(state, this.sizes);

    for (const id of new Set([...holdings.keys(), ...accounts.byId.keys()])) {
      accounts.of({ id }).storedBytes = holdings.get(id)?.storage ?? 0;
    }

    this.sizes.forEach((_, group) => state.isDeleted(topicIdOf(group)) && this.sizes.delete(group));
  }
}

function trafficOf(applicationId: number, account: Account): MessageInitShape<typeof TrafficSchema>[] {
  const published = account.publishRate.takeUnshared();
  const read = account.readRate.takeUnshared();
  const { size: connections } = account.connections;

  return published + read + connections === 0
    ? []
    : [{ applicationId, publishedBytes: BigInt(published), readBytes: BigInt(read), connections }];
}
