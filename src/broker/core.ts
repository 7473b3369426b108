// What a node offers to the adapter of another protocol. Each of that adapter's handlers names the few that it uses.

import type { NodeId } from '../base/ids.js';
import type { ReadBudget } from '../base/read-budget.js';
import type { NodeEnv } from '../env/env.js';
import type { Metadata } from '../metadata/metadata.js';
import type { ConsumerGroups } from './consumer-groups.js';
import type { Gate } from './gate.js';
import type { Leaders } from './leaders.js';
import type { Meters } from './monitor/meters.js';
import type { Replicas } from './replicas/replicas.js';
import type { BrokerApi } from './rpc/broker-api.js';
import type { Tracer } from './trace/tracer.js';
import type { Transactions } from './transactions.js';
import type { WritePath } from './write/write-path.js';

export interface Core extends Pick<NodeEnv, 'clock' | 'random' | 'logger'> {
  readonly nodeId: NodeId;
  readonly metadata: Metadata;
  readonly reaches: (node: NodeId) => boolean;
  readonly leaders: Leaders;
  readonly gate: Gate;
  readonly writes: WritePath;
  readonly replicas: Replicas;
  readonly readBudget: ReadBudget;
  readonly groups: ConsumerGroups;
  readonly transactions: Transactions;
  readonly tracer: Tracer;
  readonly meters: Meters;

  /** For administration, which is then checked and audited as any other call is. */
  readonly api: BrokerApi;

  /** Aborted when the node shuts down. */
  readonly closed: AbortSignal;
}
