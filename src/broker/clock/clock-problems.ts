// What `cluster health` says of the nodes' clocks.

import type { MessageInitShape } from '@bufbuild/protobuf';
import { DAY_MS, formatDuration, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../base/units.js';
import type { ProblemSchema } from '../../gen/towpath/v1/cluster_pb.js';
import type { ClusterClock } from './cluster-clock.js';
import { JUMP_HOLD_MS } from './steady-time.js';

function roughly(differenceMs: number): string {
  const sizeMs = Math.abs(differenceMs);
  const unitMs = [DAY_MS, HOUR_MS, MINUTE_MS].find((unit) => sizeMs >= 2 * unit) ?? SECOND_MS;

  return `about ${formatDuration(Math.round(sizeMs / unitMs) * unitMs)}`;
}

export function clockProblems(
  { skews, heldJumpMs }: ClusterClock,
  nodeId: number,
): MessageInitShape<typeof ProblemSchema>[] {
  const skewed = [...skews].map(([node, skewMs]) => ({
    kind: 'CLOCK_SKEWED',
    node,
    message: `The clock of node ${node} is ${roughly(skewMs)} ${skewMs > 0 ? 'ahead of' : 'behind'} the cluster's. Set it right.`,
  }));

  if (heldJumpMs === undefined) {
    return skewed;
  }

  const message =
    `The clock of node ${nodeId} has jumped ${roughly(heldJumpMs)} ${heldJumpMs > 0 ? 'ahead' : 'back'}, and no majority contradicts it. ` +
    `If that is wrong, set it right: retention goes by it once it has lasted ${formatDuration(JUMP_HOLD_MS)}.`;

  return [...skewed, { kind: 'CLOCK_JUMPED', node: nodeId, message }];
}
