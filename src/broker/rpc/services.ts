// What Towpath's own protocol is built from. Only `broker-api.ts` and `handlers.ts` see all of it. They give each
// handler the few that it names.

import type { Authenticator } from '../../access/authenticator.js';
import type { NodeId } from '../../base/ids.js';
import type { ReadBudget } from '../../base/read-budget.js';
import type { Env } from '../../env/env.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Unpacker } from '../../partition/unpacker.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { Audit } from '../audit/audit.js';
import type { ClusterClock } from '../clock/cluster-clock.js';
import type { ConsumerGroups } from '../consumer-groups.js';
import type { EveryNode } from '../every-node.js';
import type { Gate } from '../gate.js';
import type { MetadataChanges } from '../metadata-changes.js';
import type { Meters } from '../monitor/meters.js';
import type { PartitionCalls } from '../partition-calls.js';
import type { ReadPath } from '../read/read-path.js';
import type { Routes } from '../routes.js';
import type { Subscriptions } from '../subscriptions.js';
import type { Tracer } from '../trace/tracer.js';
import type { Transactions } from '../transactions.js';
import type { WritePath } from '../write/write-path.js';

export interface Services extends Pick<Env, 'random' | 'passwords' | 'logger'> {
  readonly clock: ClusterClock;

  // The core, which every protocol shares.
  readonly gate: Gate;
  readonly writes: WritePath;
  readonly reads: ReadPath;
  readonly readBudget: ReadBudget;
  readonly subscriptions: Subscriptions;
  readonly groups: ConsumerGroups;
  readonly transactions: Transactions;
  readonly unpacker: Unpacker;

  // The cluster.
  readonly nodeId: NodeId;
  readonly founders: ReadonlyMap<NodeId, string>;
  readonly metadata: Metadata;
  readonly changes: MetadataChanges;
  readonly routes: Routes;
  readonly calls: PeerCalls;
  readonly partitionCalls: PartitionCalls;
  readonly everyNode: EveryNode;
  readonly reaches: (node: NodeId) => boolean;

  /** Absent while access control is off. */
  readonly authenticator: Authenticator | undefined;
  readonly audit: Audit;
  readonly tracer: Tracer;
  readonly meters: Meters;
}
