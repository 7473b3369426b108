// Builds a node from an Env, runs its background work, and shuts it down.

import { create } from '@bufbuild/protobuf';
import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { sharedAbortController, withTimeout } from '../base/wait.js';
import type { Env } from '../env/env.js';
import { StoredNodeSchema } from '../gen/towpath/internal/v1/metadata_pb.js';
import { Metadata } from '../metadata/metadata.js';
import { Mesh } from '../peer/mesh.js';
import { GroupHost } from '../replication/host.js';
import { scrub } from '../replication/scrub.js';
import { writeIdentity } from '../storage/identity.js';
import { VoteStore } from '../storage/vote-store.js';
import { assemble, type Assembly, type Foundations, type NodeOptions } from './assembly.js';
import type { BrokerApi } from './broker-api.js';
import type { Readings } from './monitor/readings.js';
import { claimDirectory } from './node-identity.js';
import type { Subscriptions } from './subscriptions.js';
import { askPeers, type PeerMemory } from './term-recovery.js';

/** How long a shutdown waits for the writes in flight. */
const DRAIN_TIMEOUT_MS = 2000;

export class BrokerNode {
  readonly api: BrokerApi;
  readonly subscriptions: Subscriptions;

  private readonly parts: Assembly;
  private readonly closed = sharedAbortController();
  private readonly failure = new Deferred<Error>();
  private readonly joining = new Deferred();
  private background: Promise<void>[] = [];
  private hasJoined = false;
  private closing: Promise<void> | undefined;

  private constructor(
    private readonly env: Env,
    private readonly options: NodeOptions,
    private readonly foundations: Foundations,
  ) {
    this.parts = assemble(env, options, foundations, this.closed.signal);
    this.api = this.parts.api;
    this.subscriptions = this.parts.subscriptions;
  }

  /** Resolves once the node has opened what it had. It then looks for its peers. */
  static async start(env: Env, given: NodeOptions): Promise<BrokerNode> {
    const { nodeId } = given;
    const founders = new Map([...given.founders].sort(([left], [right]) => left - right));
    const identity = { current: await claimDirectory(env, nodeId, [...founders.keys()]) };
    const mesh = new Mesh(env, () => identity.current, {
      clusterSecret: given.clusterSecret,
      hasAccessControl: given.adminPassword !== undefined,
    });
    const host = new GroupHost(env, nodeId, mesh, await VoteStore.open(env.disk, env.bootId));

    try {
      const metadata = await Metadata.open(env, host, {
        nodeId,
        founders,
        isUp: (node) => mesh.reaches(node),
      });
      const node = new BrokerNode(env, { ...given, founders }, { identity, mesh, host, metadata });

      await node.run();

      return node;
    } catch (error) {
      await host.close().catch(() => {});
      throw error;
    }
  }

  /** Resolves if the node meets a fault that it cannot go on from. */
  get failed(): Promise<Error> {
    return this.failure.promise;
  }

  /** Resolves once the metadata has this node's addresses, which takes a quorum. */
  get joined(): Promise<void> {
    return this.joining.promise;
  }

  /** Whether the node has joined, is not closing, and knows a leader of the metadata, which takes a quorum. */
  get isReady(): boolean {
    return (
      this.hasJoined && this.closing === undefined && this.foundations.metadata.group.leader !== undefined
    );
  }

  takeReadings(): Promise<Readings> {
    return this.parts.takeReadings();
  }

  /** Hands over leadership, lets the writes in flight finish, and flushes. */
  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private async run(): Promise<void> {
    const { signal } = this.closed;
    const { mesh, host } = this.foundations;
    const { diskGuard, recorder } = this.parts;

    await diskGuard.check();
    await this.parts.replicas.load(signal);
    mesh.setAddresses(this.options.founders);
    mesh.start();
    this.parts.journal.start();

    // Following the metadata also fails if its group stops.
    this.background = [
      this.parts.replicas.follow(signal),
      this.parts.replicas.repair(signal),
      this.parts.replicas.sweep(signal),
      this.subscriptions.run(),
      diskGuard.watch(signal),
      recorder.run(signal),
      scrub(this.env.clock, () => host.all, signal),
      this.join(signal),
    ].map((work) =>
      work.catch((error: unknown) => {
        if (!signal.aborted) {
          this.failure.resolve(TowpathError.from(error));
        }
      }),
    );
  }

  private async join(signal: AbortSignal): Promise<void> {
    const { nodeId: id, address, peerAddress } = this.options;
    const { identity, metadata } = this.foundations;
    const node = create(StoredNodeSchema, {
      ...this.options.endpoints,
      id,
      address,
      peerAddress,
      directoryId: identity.current.directoryId,
    });

    await this.learnWhatIsLost(signal);
    await this.parts.changes.make({ case: 'registerNode', value: node }, signal);

    const { clusterId } = metadata.state;

    if (identity.current.clusterId === '') {
      identity.current = { ...identity.current, clusterId };
      await writeIdentity(this.env.disk, identity.current);
    }

    this.env.logger.info({ clusterId }, 'Joined the cluster');
    this.parts.replicas.reportUnclaimed();
    this.hasJoined = true;
    this.joining.resolve();
  }

  /** Catches up with the metadata, and makes up for lost votes or a new data directory on the way. */
  private async learnWhatIsLost(signal: AbortSignal): Promise<void> {
    const { nodeId, founders } = this.options;
    const { identity, mesh, host, metadata } = this.foundations;
    const peers = [...founders.keys()].filter((peer) => peer !== nodeId);
    const ask = (): Promise<PeerMemory> =>
      askPeers(this.env, { mesh, calls: this.parts.calls }, peers, signal);
    const isWiped = (node: NodeId, directoryId: string | undefined): boolean =>
      ![undefined, '', directoryId].includes(metadata.state.nodes.get(node)?.directoryId);
    const memory = host.votes.isComplete ? undefined : await ask();

    if (memory !== undefined) {
      await host.restoreTerms(memory.terms);
    }

    await metadata.becomeCurrent(signal);

    if (isWiped(nodeId, identity.current.directoryId)) {
      this.env.logger.warn({}, 'This node had another data directory before. Its replicas are fetched again');
      await this.parts.replicas.markWiped(async () => {
        const { directories } = memory ?? (await ask());

        return peers.filter((peer) => isWiped(peer, directories.get(peer)));
      });
    }
  }

  private async shutDown(): Promise<void> {
    const { mesh, host } = this.foundations;
    const reason = new TowpathError(
      'UNAVAILABLE',
      `Node ${this.options.nodeId} is shutting down. Use another node.`,
    );

    // Writes that are held up by the hand-over follow the leadership to its new node, so the hand-over comes first.
    await host.handOverAll();
    await this.parts.journal.drain();
    await withTimeout(this.env.clock, DRAIN_TIMEOUT_MS, [], (signal) =>
      this.parts.writes.close(reason, signal),
    );

    this.closed.abort(reason);
    mesh.close();
    await Promise.all(this.background);
    await this.parts.journal.close();
    await this.parts.recorder.close();
    await host.close();
  }
}
