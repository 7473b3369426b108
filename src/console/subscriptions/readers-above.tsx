// The subscriptions that belong to a topic further up, and whose scope takes this one in.

import type { VNode } from 'preact';
import { isAtOrBelow, parentOf } from '../../base/topic-name.js';
import { Scope, SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatCount } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { loadProgress, type Progress } from './progress.js';
import { mayDescribe } from './rights.js';

const SHOWN_READERS = 25;
const PROGRESS_POLL_MS = 15_000;

/** A topic's own come before those of its descendants, so the list is read no further than that. */
async function loadOwn(topic: string, signal: AbortSignal): Promise<Subscription[]> {
  const own: Subscription[] = [];
  let pageToken = '';

  do {
    const page = await api.admin.listSubscriptions({ topic, pageToken }, { signal });

    own.push(...page.subscriptions.filter((one) => one.topic === topic));
    pageToken = page.subscriptions.at(-1)?.topic === topic ? page.nextPageToken : '';
  } while (pageToken !== '');

  return own;
}

export async function loadReadersAbove(name: string, signal: AbortSignal): Promise<Subscription[]> {
  const levels = name.split('.');
  const ancestors = levels.slice(1).map((_, place) => levels.slice(0, place + 1).join('.'));
  const lists = await Promise.all(ancestors.map((topic) => loadOwn(topic, signal)));
  const covers = ({ topic, settings }: Subscription): boolean =>
    settings?.scope === Scope.TREE || (settings?.scope === Scope.CHILDREN && topic === parentOf(name));

  return lists.flat().filter((one) => one.state !== SubscriptionState.EXPIRED && covers(one));
}

function unreadOf(progress: Progress | undefined): string {
  return progress ? `, ${progress.unanswered > 0 ? 'at least ' : ''}${formatCount(progress.lag)} unread` : '';
}

interface ReadersAboveProps {
  readonly name: string;
  readonly readers: readonly Subscription[];

  /** Counts what is unread below the topic too. Default: false. */
  readonly recursive?: boolean;
}

export function ReadersAbove({ name, readers, recursive = false }: ReadersAboveProps): VNode {
  const caller = useCaller();
  const shown = readers.slice(0, SHOWN_READERS);
  const described = shown.filter((one) => mayDescribe(caller, one));
  const counts = (topic: string): boolean => (recursive ? isAtOrBelow(topic, name) : topic === name);
  const progress = useData(
    (signal) => loadProgress(described, signal, counts),
    [name, recursive, ...described.map(({ id }) => id)],
    { pollMs: PROGRESS_POLL_MS },
  );

  return (
    <ul class="blockers" aria-label="Also read by">
      {shown.map((one) => (
        <li key={one.id}>
          <a href={links.subscription(one.topic, one.name)}>{one.name}</a>{' '}
          <span class="muted">
            on {one.topic}
            {unreadOf(progress.value?.get(one.id))}
          </span>
        </li>
      ))}
      {readers.length > shown.length && <li>and {formatCount(readers.length - shown.length)} more</li>}
    </ul>
  );
}
