// What a node is started with, beside its environment.

import type { NodeId } from '../base/ids.js';
import type { PhaseIn } from '../base/protection.js';
import type { StoredNode } from '../gen/towpath/internal/v1/metadata_pb.js';
import type { Site } from '../metadata/cluster/sites.js';
import type { AuditStore } from './audit/keeper.js';
import type { AnonymousObserver } from './gate.js';
import type { FigureStore } from './monitor/figures.js';
import type { EventStore } from './trace/event-store.js';

export interface NodeOptions {
  readonly nodeId: NodeId;

  /** The founding nodes' peer addresses. Default: a new data directory founds a cluster alone. */
  readonly founders?: ReadonlyMap<NodeId, string>;

  /** A running node's peer address, through which a new data directory joins instead. */
  readonly join?: string;

  /** Without `join`, a node that is not among the founders joins through any of them. Default: false. */
  readonly joinFounders?: boolean;

  /** For all that this node copies to new replicas. Default: 100 MiB. */
  readonly moveBytesPerSecond?: number;

  /** Where clients and peers are told to find this node. */
  readonly address: string;
  readonly peerAddress: string;

  /** The same for its HTTP port, and for clients outside its network. Default: none. */
  readonly endpoints?: Pick<StoredNode, 'url' | 'publicAddress' | 'publicUrl' | 'tls'>;

  /** Default: it names neither its zone nor its machine. */
  readonly site?: Site;

  /** Writes are refused below this much free space. Default: 256 MiB, or a tenth of the disk if that is less. */
  readonly minFreeBytes?: number;

  /** Keeps the events of topics whose logging is on. Default: none are kept. */
  readonly eventStore?: EventStore;

  /** Default: none, and the audit log goes only to the node's own log. */
  readonly auditStore?: AuditStore;

  /** Default: none, and charts are empty. */
  readonly figureStore?: FigureStore;

  /** Told how long each acknowledged batch took. */
  readonly observeWrite?: (elapsedMs: number) => void;

  /** That of the user `admin`. With it, access control is on. Default: none, and anyone may do anything. */
  readonly adminPassword?: string;

  /** What nodes prove to each other. Default: none, and a node is who it says it is. */
  readonly clusterSecret?: string;

  /** A second one that other nodes may prove, while the secret is rotated. Default: none. */
  readonly acceptedClusterSecret?: string;

  /** The protections that are on their way between off and on. Default: none. */
  readonly phaseIn?: PhaseIn;
  readonly observeAnonymous?: AnonymousObserver;

  /** The highest feature level that the node offers, by which it can stand in for an older release. Default: the latest. */
  readonly supportedLevel?: number;

  /** Believes the wall clock at once when it jumps, for a test that moves it. Default: false. */
  readonly trustsClock?: boolean;
}
