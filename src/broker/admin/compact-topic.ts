// The admin call that compacts a topic now, on every replica.

import { quote, TowpathError } from '../../base/error.js';
import { isCompacted } from '../../base/retention.js';
import { retry } from '../../base/retry.js';
import type { Clock } from '../../env/clock.js';
import { holdersOf } from '../../metadata/cluster/placement.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { Handlers } from '../rpc/handler.js';
import { type Target, targetsOf } from '../target.js';
import { mapTargets } from './fan-out.js';

export function compactionHandlers(
  clock: Clock,
  metadata: Metadata,
  calls: PeerCalls,
): Handlers<'compactTopic'> {
  const { state } = metadata;

  /** The replicas are looked up for each attempt, since a move may have taken one away. */
  const askReplicas = (
    { topic, group }: Target,
    step: { now: true } | { marks: true },
    signal: AbortSignal,
  ): Promise<unknown> =>
    retry(clock, signal, async () => {
      checkIsCompacted(state.latestOf(topic));

      const placement = state.placementOf(group);
      const nodes = placement === undefined ? [] : holdersOf(placement);
      const outcomes = await Promise.allSettled(
        nodes.map((node) => calls.call(node, 'compact', { ...step, group: BigInt(group) }, signal)),
      );
      const failure = outcomes.find((outcome) => outcome.status === 'rejected');

      if (failure !== undefined) {
        throw failure.reason;
      }
    });

  return {
    async compactTopic({ name }, { signal }) {
      const { topic } = await metadata.topic(name, signal);

      state.checkIsOpen();

      await mapTargets(targetsOf(topic), async (target) => {
        await askReplicas(target, { now: true }, signal);
        await askReplicas(target, { marks: true }, signal);
      });
    },
  };
}

function checkIsCompacted({ name, settings }: Target['topic']): void {
  if (!isCompacted(settings)) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `Topic ${quote(name)} is not compacted. To keep only each key's latest message, alter it with "--cleanup compact".`,
    );
  }
}
