// What a member's node needs of the rest of the cluster.

import type { Permits } from '../../access/permits.js';
import type { GroupId, NodeId } from '../../base/ids.js';
import type { ReadBudget } from '../../base/read-budget.js';
import type { Env } from '../../env/env.js';
import type { ChangeRequest } from '../../gen/towpath/internal/v1/peer_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Replica } from '../../partition/replica.js';
import type { DeliveryTracer } from '../delivery-tracer.js';
import type { AtWindow } from '../window-calls.js';

export interface MemberParts extends Pick<Env, 'clock' | 'random' | 'logger'> {
  readonly nodeId: NodeId;
  readonly metadata: Metadata;
  readonly permits: Permits;
  readonly atWindow: AtWindow;
  readonly tracer: DeliveryTracer;
  readonly readBudget: ReadBudget;

  /** This node's replica of a partition, if one runs here. */
  readonly ownReplica: (group: GroupId) => Replica | undefined;

  /** Changes the metadata, and resolves once this node has seen the outcome. */
  readonly change: (change: ChangeRequest['change'], signal: AbortSignal) => Promise<unknown>;

  /** Aborted when the node shuts down. */
  readonly closed: AbortSignal;
}
