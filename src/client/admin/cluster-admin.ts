// Looking at the cluster, and changing its nodes.

import { create } from '@bufbuild/protobuf';
import { randomId } from '../../base/ids.js';
import { checkTopicName, isReserved } from '../../base/topic-name.js';
import { AcceptLossRequestSchema } from '../../gen/towpath/v1/admin_pb.js';
import * as wire from '../../gen/towpath/v1/cluster_pb.js';
import { methods } from '../../protocol/methods.js';
import { type ClusterDescription, movesFromWire, type PartitionMove } from './cluster.js';
import { viewCluster } from './cluster-view.js';
import { CALL_RULES, type CallOptions, checkOptions, checkValue, RULES, wholeNumber } from '../options.js';
import { GroupAdmin } from './group-admin.js';

const NODE_ID = wholeNumber(1, 2 ** 32 - 1);

export interface RebalanceOptions extends CallOptions {
  /** Only says what would move. Default: false. */
  readonly dryRun?: boolean | undefined;
}

export interface DrainNodeOptions extends CallOptions {
  /** Makes a node that is draining or leaving active again. Default: false. */
  readonly cancel?: boolean | undefined;
}

export interface RemoveNodeOptions extends CallOptions {
  /** Gives up a node that is switched off, with all that only it holds. Nothing waits for it then. Default: false. */
  readonly dead?: boolean | undefined;
}

/** A call that starts moves resolves with them once they are saved. `describeCluster` shows how far they are. */
export class ClusterAdmin extends GroupAdmin {
  /**
   * Brings back a partition that is offline because no replica has a whole copy, with the most that any has left.
   * Every node must be up, or removed as dead. Offsets from `endOffset` on will be used again.
   */
  async acceptLoss(
    topic: string,
    partition: number,
    options?: CallOptions,
  ): Promise<{ readonly startOffset: number; readonly endOffset: number }> {
    checkValue('partition', partition, RULES.partition);
    checkOptions('acceptLoss', options, CALL_RULES);

    const name = typeof topic === 'string' && isReserved(topic) ? topic : checkTopicName(topic);
    const request = create(AcceptLossRequestSchema, { topic: name, partition });
    const { startOffset, endOffset } = await this.router.call(methods.acceptLoss, request, options);

    return { startOffset: Number(startOffset), endOffset: Number(endOffset) };
  }

  /** The cluster as a node with a quorum sees it. If none of the servers has one, as the one that reaches most does. */
  async describeCluster(options?: CallOptions): Promise<ClusterDescription> {
    checkOptions('describeCluster', options, CALL_RULES);

    return viewCluster(this.router, options);
  }

  /** Spreads replicas and leaders evenly over the active nodes that are up. */
  async rebalanceCluster(options?: RebalanceOptions): Promise<PartitionMove[]> {
    checkOptions('rebalanceCluster', options, { ...CALL_RULES, dryRun: RULES.flag });

    const request = create(wire.RebalanceClusterRequestSchema, { dryRun: options?.dryRun });

    return movesFromWire(await this.router.call(methods.rebalanceCluster, request, options));
  }

  /** Moves every replica off a node, which gets no new ones. */
  async drainNode(id: number, options?: DrainNodeOptions): Promise<PartitionMove[]> {
    checkValue('id', id, NODE_ID);
    checkOptions('drainNode', options, { ...CALL_RULES, cancel: RULES.flag });

    const request = create(wire.DrainNodeRequestSchema, { id, cancel: options?.cancel });

    return movesFromWire(await this.router.call(methods.drainNode, request, options));
  }

  /** Drains a node, which may be down, and then takes it out of the cluster for good. */
  async removeNode(id: number, options?: RemoveNodeOptions): Promise<PartitionMove[]> {
    checkValue('id', id, NODE_ID);
    checkOptions('removeNode', options, { ...CALL_RULES, dead: RULES.flag });

    const request = create(wire.RemoveNodeRequestSchema, {
      id,
      dead: options?.dead,
      requestId: randomId(this.random),
    });

    return movesFromWire(await this.router.call(methods.removeNode, request, options));
  }
}
