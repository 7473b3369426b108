// Builds a node from an Env, runs its background work, and shuts it down.

import { create } from '@bufbuild/protobuf';
import { Authenticator } from '../access/authenticator.js';
import { Permits } from '../access/permits.js';
import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import { sharedAbortController, withTimeout } from '../base/wait.js';
import type { Env } from '../env/env.js';
import { StoredNodeSchema } from '../gen/towpath/internal/v1/metadata_pb.js';
import { Metadata } from '../metadata/metadata.js';
import { PeerCalls } from '../peer/calls.js';
import { Mesh } from '../peer/mesh.js';
import { GroupHost } from '../replication/host.js';
import { scrub } from '../replication/scrub.js';
import { type Identity, writeIdentity } from '../storage/identity.js';
import { VoteStore } from '../storage/vote-store.js';
import { Audit, type AuditStore } from './audit.js';
import { type BrokerApi, createBrokerApi } from './broker-api.js';
import { DiskGuard } from './disk-guard.js';
import type { EventStore } from './event-store.js';
import { Journal } from './journal.js';
import { MetadataChanges } from './metadata-changes.js';
import { claimDirectory } from './node-identity.js';
import { peerHandlers } from './peer-handlers.js';
import { Replicas } from './replicas.js';
import { Routes } from './routes.js';
import { Subscriptions } from './subscriptions.js';
import { askPeers, type PeerMemory } from './term-recovery.js';
import { WritePath } from './write-path.js';

/** How long a shutdown waits for the writes in flight. */
const DRAIN_TIMEOUT_MS = 2000;

export interface NodeOptions {
  readonly nodeId: NodeId;

  /** The founding nodes' peer addresses, this node's among them. */
  readonly founders: ReadonlyMap<NodeId, string>;

  /** Where clients and peers are told to find this node. */
  readonly address: string;
  readonly peerAddress: string;

  /** Writes are refused below this much free space. Default: 256 MiB, or a tenth of the disk if that is less. */
  readonly minFreeBytes?: number;

  /** Keeps the events of topics whose logging is on. Default: none are kept. */
  readonly history?: EventStore;

  /** Default: none, and the audit log goes only to the node's own log. */
  readonly auditStore?: AuditStore;

  /** That of the user `admin`. With it, access control is on. Default: none, and anyone may do anything. */
  readonly adminPassword?: string;

  /** What nodes prove to each other. Default: none, and a node is who it says it is. */
  readonly clusterSecret?: string;
}

interface Foundations {
  readonly identity: { current: Identity };
  readonly mesh: Mesh;
  readonly host: GroupHost;
  readonly metadata: Metadata;
}

export class BrokerNode {
  readonly api: BrokerApi;
  readonly subscriptions: Subscriptions;

  private readonly replicas: Replicas;
  private readonly calls: PeerCalls;
  private readonly writes: WritePath;
  private readonly journal: Journal;
  private readonly changes: MetadataChanges;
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
    const { clock, logger, random, passwords } = env;
    const { nodeId, founders, adminPassword } = options;
    const { mesh, host, metadata } = foundations;
    const { state } = metadata;
    const calls = new PeerCalls(nodeId, mesh);
    const replicas = new Replicas(env, foundations.identity.current, host, metadata);
    const reaches = (node: NodeId): boolean => mesh.reaches(node);
    const routes = new Routes(nodeId, replicas, reaches);
    const writes = new WritePath(env, { nodeId, state, replicas, routes, calls });
    const permits = new Permits(state, adminPassword !== undefined);
    const basics = { clock, logger, nodeId, founders, metadata, state, permits, routes, calls, writes };
    const isLowOnDisk = (): boolean => mesh.isLowOnDisk(nodeId);
    const changes = new MetadataChanges(env, basics);
    const journal = new Journal(env, { ...basics, isLowOnDisk, store: options.history });
    const audit = new Audit(env, { ...basics, isLowOnDisk, store: options.auditStore });
    const authenticator =
      adminPassword === undefined ? undefined : new Authenticator(env, state.access, adminPassword);
    const parts = { ...basics, changes, journal, audit, authenticator, random, passwords };
    const subscriptions = new Subscriptions(env, {
      ...parts,
      replicas,
      reaches,
      closed: this.closed.signal,
    });
    const { windows, members, atWindow, targets } = subscriptions;
    const { directoryId } = foundations.identity.current;

    calls.serve(
      peerHandlers({ nodeId, directoryId, mesh, host, metadata, replicas, windows, journal, audit }),
    );
    this.subscriptions = subscriptions;
    this.replicas = replicas;
    this.calls = calls;
    this.writes = writes;
    this.journal = journal;
    this.changes = changes;
    this.api = createBrokerApi({ ...parts, members, atWindow, targets }, this.closed.signal);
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

  /** Hands over leadership, lets the writes in flight finish, and flushes. */
  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private async run(): Promise<void> {
    const { signal } = this.closed;
    const { mesh, host } = this.foundations;
    const diskGuard = new DiskGuard(this.env, mesh, this.options.minFreeBytes);

    await diskGuard.check();
    await this.replicas.load(signal);
    mesh.setAddresses(this.options.founders);
    mesh.start();
    this.journal.start();

    // Following the metadata also fails if its group stops.
    this.background = [
      this.replicas.follow(signal),
      this.replicas.repair(signal),
      this.replicas.sweep(signal),
      this.subscriptions.run(),
      diskGuard.watch(signal),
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
      id,
      address,
      peerAddress,
      directoryId: identity.current.directoryId,
    });

    await this.learnWhatIsLost(signal);
    await this.changes.make({ case: 'registerNode', value: node }, signal);

    const { clusterId } = metadata.state;

    if (identity.current.clusterId === '') {
      identity.current = { ...identity.current, clusterId };
      await writeIdentity(this.env.disk, identity.current);
    }

    this.env.logger.info({ clusterId }, 'Joined the cluster');
    this.replicas.reportUnclaimed();
    this.hasJoined = true;
    this.joining.resolve();
  }

  /** Catches up with the metadata, and makes up for lost votes or a new data directory on the way. */
  private async learnWhatIsLost(signal: AbortSignal): Promise<void> {
    const { nodeId, founders } = this.options;
    const { identity, mesh, host, metadata } = this.foundations;
    const peers = [...founders.keys()].filter((peer) => peer !== nodeId);
    const ask = (): Promise<PeerMemory> => askPeers(this.env, { mesh, calls: this.calls }, peers, signal);
    const isWiped = (node: NodeId, directoryId: string | undefined): boolean =>
      ![undefined, '', directoryId].includes(metadata.state.nodes.get(node)?.directoryId);
    const memory = host.votes.isComplete ? undefined : await ask();

    if (memory !== undefined) {
      await host.restoreTerms(memory.terms);
    }

    await metadata.becomeCurrent(signal);

    if (isWiped(nodeId, identity.current.directoryId)) {
      this.env.logger.warn({}, 'This node had another data directory before. Its replicas are fetched again');
      await this.replicas.markWiped(async () => {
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
    await this.journal.drain();
    await withTimeout(this.env.clock, DRAIN_TIMEOUT_MS, [], (signal) => this.writes.close(reason, signal));

    this.closed.abort(reason);
    mesh.close();
    await Promise.all(this.background);
    await this.journal.close();
    await host.close();
  }
}
