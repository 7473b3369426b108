// What the broker itself writes into a topic: the subscriptions that forward to it, and the topics that log to it.

import type { VNode } from 'preact';
import { isAtOrBelow } from '../../base/topic-name.js';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import { api, listAll } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatCount } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { Loaded } from '../ui/loaded.js';

const SHOWN_WRITERS = 100;
const PAGE_SIZE = 500;

interface Writer {
  readonly topic: string;
  readonly target: string;

  /** Absent for a topic's log. */
  readonly subscription?: string;
}

/** No call lists by target, so this reads every subscription and topic that the caller may see. */
async function loadWriters(root: string, signal: AbortSignal): Promise<Writer[]> {
  const [forwards, logs] = await Promise.all([
    listAll(
      (pageToken) => api.admin.listSubscriptions({ pageSize: PAGE_SIZE, pageToken }, { signal }),
      ({ subscriptions }) =>
        subscriptions
          .filter(({ state }) => state !== SubscriptionState.EXPIRED)
          .map(({ topic, name, settings }) => ({
            topic,
            subscription: name,
            target: settings?.toTopic ?? '',
          })),
    ),
    listAll(
      (pageToken) => api.admin.listTopics({ pageSize: PAGE_SIZE, pageToken }, { signal }),
      ({ topics }) => topics.map(({ name, settings }) => ({ topic: name, target: settings?.logTopic ?? '' })),
    ),
  ]);

  return [...forwards, ...logs].filter(({ target }) => isAtOrBelow(target, root));
}

function lineOf({ topic, subscription, target }: Writer): VNode {
  return subscription === undefined ? (
    <li>
      <a href={links.topic(topic)}>{topic}</a> <span class="muted">has {target} as its log topic</span>
    </li>
  ) : (
    <li>
      <a href={links.subscription(topic, subscription)}>{subscription}</a>{' '}
      <span class="muted">
        on {topic} forwards to {target}
      </span>
    </li>
  );
}

/** Those that a delete of `name` would leave without their target. */
export function BrokenWriters({ name, recursive }: { name: string; recursive: boolean }): VNode {
  const { admin } = useCaller();
  const data = useData((signal) => loadWriters(name, signal), [name], { pollMs: 0 });
  const isDeleted = (topic: string): boolean => (recursive ? isAtOrBelow(topic, name) : topic === name);

  return (
    <Loaded data={data}>
      {(writers) => {
        const broken = writers.filter(({ topic, target }) => isDeleted(target) && !isDeleted(topic));

        return (
          <>
            {broken.length > 0 && (
              <div class="field">
                <span class="label">Written to by</span>
                <ul class="blockers" aria-label="Written to by">
                  {broken.slice(0, SHOWN_WRITERS).map(lineOf)}
                  {broken.length > SHOWN_WRITERS && (
                    <li>and {formatCount(broken.length - SHOWN_WRITERS)} more</li>
                  )}
                </ul>
                <span class="text-warn">
                  These stop working once their target is gone. Give them another first.
                </span>
              </div>
            )}
            {!admin && (
              <p class="muted">Forwards and logs from topics that you may not see are not listed here.</p>
            )}
          </>
        );
      }}
    </Loaded>
  );
}
