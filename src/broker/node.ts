// Builds a node from an Env, runs its background work, and shuts it down.

import { create } from '@bufbuild/protobuf';
import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import { sharedAbortController, withTimeout } from '../base/wait.js';
import type { Env } from '../env/env.js';
import { type Ban, type StoredNode, StoredNodeSchema } from '../gen/towpath/internal/v1/metadata_pb.js';
import { scrub } from '../replication/scrub.js';
import { writeIdentity } from '../storage/identity.js';
import { endMoves } from './cluster/arrivals.js';
import { warnOfAnonymousAgents } from './anonymous-agents.js';
import { assemble, type Assembly } from './assembly.js';
import type { Core } from './core.js';
import type { NodeOptions } from './node-options.js';
import type { BrokerApi } from './rpc/broker-api.js';
import { type Foundations, openFoundations } from './foundations.js';
import type { Readings } from './monitor/readings.js';
import { claimDirectory } from './cluster/node-identity.js';
import { learnWhatIsLost } from './cluster/rejoining.js';
import { sweep } from './replicas/sweep.js';
import type { Subscriptions } from './subscriptions.js';
import { welcome } from './cluster/welcome.js';

/** How long a shutdown waits for the writes in flight. */
const DRAIN_TIMEOUT_MS = 2000;

export class BrokerNode {
  readonly api: BrokerApi;
  readonly core: Core;
  readonly subscriptions: Subscriptions;

  private readonly parts: Assembly;
  private readonly closed = sharedAbortController();
  private readonly failure = new Deferred<Error>();
  private readonly joining = new Deferred();
  private readonly removal = new Deferred();
  private background: Promise<void>[] = [];
  private hasJoined = false;
  private closing: Promise<void> | undefined;

  private constructor(
    private readonly env: Env,
    private readonly options: NodeOptions,
    private readonly foundations: Foundations,
  ) {
    this.parts = assemble(env, options, foundations, this.closed.signal);
    this.core = this.parts.core;
    this.api = this.core.api;
    this.subscriptions = this.parts.subscriptions;
  }

  /** Resolves once the node has opened what it had. It then looks for its peers. The signal ends a wait to join. */
  static async start(env: Env, options: NodeOptions, signal?: AbortSignal): Promise<BrokerNode> {
    const foundations = await openFoundations(env, options, await claimDirectory(env, options), signal);

    try {
      const node = new BrokerNode(env, options, foundations);

      await node.run();

      return node;
    } catch (error) {
      await foundations.host.close().catch(() => {});
      throw error;
    }
  }

  /** Resolves if the node learns that it has been removed from the cluster. It should then be closed. */
  get removed(): Promise<void> {
    return this.removal.promise;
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
    const { clock, identity, mesh, book, host, metadata } = this.foundations;
    const { diskGuard, recorder, changes, audit } = this.parts;
    const { nodeId, peerAddress } = this.options;

    await diskGuard.check();
    await audit.keeper?.load();
    await this.parts.replicas.load(signal);
    mesh.welcome = (hello) =>
      welcome(
        {
          clock,
          metadata,
          changes,
          book,
          identity,
          votes: host.votes,
          ownAddress: { [nodeId]: peerAddress },
        },
        hello,
        signal,
      );
    mesh.start();
    void mesh.banned.then((ban) => this.obey(ban));
    this.parts.tracer.start();

    // Following the metadata also fails if its group stops.
    this.background = [
      clock.run(this.parts.replicas.newestAppendTimeMs, signal),
      this.parts.replicas.follow(signal),
      this.parts.replicas.repair(signal),
      sweep(clock, metadata, this.parts.replicas, this.core.transactions, signal),
      this.subscriptions.run(),
      diskGuard.watch(signal),
      recorder.run(signal),
      this.parts.usage.run(signal),
      audit.keeper?.run(signal) ?? Promise.resolve(),
      scrub(clock, () => host.all, signal),
      endMoves(this.env, { host, metadata, changes, reaches: (node) => mesh.reaches(node) }, signal),
      book.follow(identity.current, signal).then((ban) => this.obey(ban)),
      this.join(signal),
      this.core.gate.permits.stage === 'optional'
        ? warnOfAnonymousAgents(this.env, metadata.state, signal)
        : Promise.resolve(),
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
    const { identity, mesh, book, host, metadata } = this.foundations;
    const { calls, replicas } = this.parts;
    const node = create(StoredNodeSchema, {
      ...this.options.endpoints,
      ...this.options.site,
      id,
      address,
      peerAddress,
      directoryId: identity.current.directoryId,
    });

    await learnWhatIsLost(
      this.env,
      { nodeId: id, mesh, book, host, metadata, calls, replicas },
      identity.current,
      signal,
    );
    book.forgetReported();
    await replicas.startCreating(signal);

    if (!(await this.register(node, signal))) {
      return;
    }

    const { clusterId } = metadata.state;

    await this.updateIdentity();
    this.env.logger.info({ clusterId }, 'Joined the cluster');
    replicas.reportUnclaimed();
    this.hasJoined = true;
    this.joining.resolve();

    for (;;) {
      await metadata.group.until(() => this.isIdentityOutdated, signal);
      await this.updateIdentity();
      this.env.logger.info({ featureLevel: metadata.state.featureLevel }, 'The feature level has risen');

      // A leader of the release before may have dropped what it did not know.
      if (metadata.state.sites.of(id).machine !== node.machine) {
        await this.register(node, signal);
      }
    }
  }

  /** Resolves with false if the node has been removed. */
  private async register(node: StoredNode, signal: AbortSignal): Promise<boolean> {
    try {
      await this.parts.changes.make({ case: 'registerNode', value: node }, signal);

      return true;
    } catch (error) {
      if (TowpathError.from(error).reason !== 'NODE_NOT_FOUND') {
        throw error;
      }

      this.removal.resolve();

      return false;
    }
  }

  private get isIdentityOutdated(): boolean {
    const { clusterId, featureLevel = FeatureLevel.one } = this.foundations.identity.current;

    return clusterId === '' || featureLevel < this.foundations.metadata.state.featureLevel;
  }

  private async updateIdentity(): Promise<void> {
    const { identity, metadata } = this.foundations;
    const { clusterId, featureLevel } = metadata.state;

    if (this.isIdentityOutdated) {
      identity.current = { ...identity.current, clusterId, featureLevel };
      await writeIdentity(this.env.disk, identity.current);
    }

    if (featureLevel >= FeatureLevel.two) {
      this.foundations.host.reachLevelTwo();
    }
  }

  private obey({ isReplaced }: Ban): void {
    if (isReplaced) {
      this.failure.resolve(
        new TowpathError(
          'CANNOT_START',
          `Node ${this.options.nodeId} has gone on with another data directory since it last ran on this one. ` +
            'Start it on that, or on an empty one. What only this one holds can be copied from its partitions folder.',
        ),
      );
    } else {
      this.removal.resolve();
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
    await this.parts.tracer.drain();
    await withTimeout(this.env.clock, DRAIN_TIMEOUT_MS, [], (signal) =>
      this.parts.writes.close(reason, signal),
    );

    this.closed.abort(reason);
    mesh.close();
    await Promise.all(this.background);
    await this.parts.tracer.close();
    await this.parts.recorder.close();
    await host.close();
  }
}
