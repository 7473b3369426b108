// While access control is optional, what was set up without credentials runs unchecked. This says what of it would stop
// once it runs as the application that owns its topic.

import { Permits } from '../access/permits.js';
import { SECOND_MS } from '../base/units.js';
import { sleep } from '../base/wait.js';
import type { Env } from '../env/env.js';
import { ANONYMOUS } from '../metadata/access/access-state.js';
import type { MetadataState } from '../metadata/state.js';

const CHECK_INTERVAL_MS = 5 * SECOND_MS;

interface Obstacle {
  readonly topic: string;
  readonly subscription?: string;
  readonly logTopic?: string;
  readonly reason: string | undefined;
}

function obstaclesIn(state: MetadataState): Obstacle[] {
  const enforced = new Permits(state, 'on');
  const subscriptions = [...state.subscriptionsById.values()]
    .filter(({ stored }) => stored.creatorId === ANONYMOUS.id)
    .map((info) => ({
      topic: info.topic,
      subscription: info.name,
      reason: enforced.whyBlocked(info, info.topic),
    }));
  const logs = [...state.topicsByName.values()]
    .filter(({ stored, settings }) => stored.loggerId === ANONYMOUS.id && settings.logTopic !== '')
    .map((info) => ({
      topic: info.name,
      logTopic: info.settings.logTopic,
      reason: enforced.whyNotLogged(info),
    }));

  return [...subscriptions, ...logs].filter(({ reason }) => reason !== undefined);
}

/** Logs each when it is first found, and says when none is left. */
export async function warnOfAnonymousAgents(
  { clock, logger }: Pick<Env, 'clock' | 'logger'>,
  state: MetadataState,
  signal: AbortSignal,
): Promise<never> {
  let logged = new Set<string>();

  for (;;) {
    const found = new Map(obstaclesIn(state).map((obstacle) => [JSON.stringify(obstacle), obstacle]));

    for (const [key, obstacle] of found) {
      if (!logged.has(key)) {
        logger.warn(
          { ...obstacle },
          'A subscription or a log topic will stop once access control is required',
        );
      }
    }

    if (found.size === 0 && logged.size > 0) {
      logger.info({}, 'Every subscription and log topic now has the grants that it will need');
    }

    logged = new Set(found.keys());
    await sleep(clock, CHECK_INTERVAL_MS, signal);
  }
}
