// Brings back a partition of which no whole copy is left, with the best of what is.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { retry } from '../base/retry.js';
import { isReserved } from '../base/topic-name.js';
import type { Clock } from '../env/clock.js';
import {
  type AcceptLossRequest,
  type AcceptLossResponse,
  AcceptLossResponseSchema,
} from '../gen/towpath/v1/admin_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import { partitionName } from '../partition/replica.js';
import type { PeerCalls } from '../peer/calls.js';
import { seek } from './cursor.js';
import type { Routes } from './routes.js';
import { targetOf } from './target.js';

export interface AcceptLossParts {
  readonly clock: Clock;
  readonly metadata: Metadata;
  readonly routes: Routes;
  readonly calls: PeerCalls;
}

export async function acceptLoss(
  parts: AcceptLossParts,
  request: AcceptLossRequest,
  signal: AbortSignal,
): Promise<AcceptLossResponse> {
  const { clock, metadata, routes, calls } = parts;

  // A dead-letter topic goes by the name that the cluster's health report gives it.
  const internal = isReserved(request.topic) ? metadata.state.topicsByName.get(request.topic) : undefined;
  const target = targetOf(internal ?? (await metadata.topic(request.topic, signal)).topic, request.partition);
  const name = partitionName(target.topic.name, target.partition);
  const group = BigInt(target.group);

  const askAll = (accepts: boolean): Promise<{ isIncomplete: boolean; leader: number }[]> =>
    retry(clock, signal, () =>
      Promise.all(
        target.replicas.map((node) => calls.call(node, 'standing', { group, acceptsLoss: accepts }, signal)),
      ),
    );

  // Every replica must answer first: one that is away may hold all that the others have lost.
  const standings = await askAll(false);

  if (standings.some(({ leader }) => leader !== 0) || !standings.some(({ isIncomplete }) => isIncomplete)) {
    throw new TowpathError(
      'NOTHING_LOST',
      `${name} is not offline for want of a whole copy. There is nothing to accept.`,
    );
  }

  await askAll(true);

  const { sought } = await retry(clock, signal, async () => {
    await routes.onLeader(target, (leader) =>
      calls.call(leader, 'settle', { group, revision: target.topic.revision }, signal),
    );

    return seek(parts, target, undefined, signal);
  });

  return create(AcceptLossResponseSchema, { startOffset: sought.offset, endOffset: sought.endOffset });
}
