// Opens what all else in a node rests on: its identity, its clock, its votes and its replica of the metadata.

import { FeatureLevel } from '../base/feature-level.js';
import type { NodeId } from '../base/ids.js';
import { MIB } from '../base/units.js';
import type { Env } from '../env/env.js';
import { Metadata } from '../metadata/metadata.js';
import { Mesh } from '../peer/mesh.js';
import { GroupHost } from '../replication/host.js';
import { openNodeStorage } from '../replication/node-storage.js';
import type { Identity } from '../storage/identity.js';
import { ClusterClock } from './clock/cluster-clock.js';
import { addressesToJoin, askToJoin } from './cluster/ask-to-join.js';
import type { NodeOptions } from './node-options.js';
import { PeerBook } from './cluster/peer-book.js';
import { folderOf } from './replicas/replica-folders.js';

const DEFAULT_MOVE_BYTES_PER_SECOND = 100 * MIB;

export interface Foundations {
  readonly identity: { current: Identity };

  /** With their addresses, where this node was given them. */
  readonly founders: ReadonlyMap<NodeId, string>;

  /** Not started. */
  readonly mesh: Mesh;
  readonly clock: ClusterClock;
  readonly book: PeerBook;
  readonly host: GroupHost;
  readonly metadata: Metadata;
}

/** A node that is to join asks first, until it is answered or the signal is aborted. */
export async function openFoundations(
  env: Env,
  options: Omit<NodeOptions, 'nodeId' | 'address'>,
  stored: Identity,
  signal?: AbortSignal,
): Promise<Foundations> {
  const { peerAddress, moveBytesPerSecond = DEFAULT_MOVE_BYTES_PER_SECOND } = options;
  const { nodeId } = stored;
  const identity = { current: stored };
  const given = options.founders ?? new Map([[nodeId, peerAddress]]);
  const mesh = new Mesh(env, () => identity.current, {
    clusterSecret: options.clusterSecret,
    acceptedClusterSecret: options.acceptedClusterSecret,
    phaseIn: options.phaseIn,
    hasAccessControl: options.adminPassword !== undefined,
    supportedLevel: options.supportedLevel,
  });
  const clock = await ClusterClock.open(env, mesh, { nodeId, isTrusted: options.trustsClock ?? false });
  const storage = await openNodeStorage(env, folderOf);
  const { votes } = storage;
  const host = new GroupHost(env, { nodeId, moveBytesPerSecond }, mesh, storage);

  mesh.raiseFeatureLevel(stored.featureLevel ?? FeatureLevel.one);

  if ((stored.featureLevel ?? FeatureLevel.one) >= FeatureLevel.two) {
    host.reachLevelTwo();
  }

  try {
    const toJoin = addressesToJoin({ ...options, nodeId });
    const members =
      toJoin.length > 0 ? await askToJoin(env, { identity, mesh, votes, peerAddress }, toJoin, signal) : {};
    const founders = new Map(identity.current.founders.map((id) => [id, given.get(id) ?? '']));
    const metadata = await Metadata.open({ ...env, clock }, host, {
      nodeId,
      founders,
      isUp: (node) => mesh.reaches(node),
      levelOf: (node) => mesh.levelOf(node),
    });
    const book = new PeerBook(mesh, metadata, given);

    book.hear({ ...(metadata.state.nodes.size === 0 && identity.current.firstPeers), ...members });

    return { identity, founders, mesh, clock, book, host, metadata };
  } catch (error) {
    await host.close().catch(() => {});
    throw error;
  }
}
