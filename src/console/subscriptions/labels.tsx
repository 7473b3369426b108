// How a subscription's state, target and messages are named, wherever they appear.

import type { VNode } from 'preact';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { useCaller } from '../data/caller.js';
import { links } from '../shell/links.js';
import { Badge, None, Time, type Tone } from '../ui/page.js';
import { VisibleText } from '../ui/visible-text.js';

const STATES: Partial<Record<SubscriptionState, readonly [string, Tone]>> = {
  [SubscriptionState.ACTIVE]: ['Active', 'good'],
  [SubscriptionState.PAUSED]: ['Paused', 'warn'],
  [SubscriptionState.EXPIRED]: ['Expired', 'bad'],
};

export const SUBSCRIPTIONS_CRUMB = { label: 'Subscriptions', href: '/subscriptions' };

export function StateBadge({ state }: Pick<Subscription, 'state'>): VNode {
  const [text, tone] = STATES[state] ?? ['Unknown', 'neutral'];

  return <Badge tone={tone}>{text}</Badge>;
}

export function Target({ settings }: Pick<Subscription, 'settings'>): VNode {
  const { url, toTopic, mail = '' } = settings ?? {};

  return toTopic ? <a href={links.topic(toTopic)}>{toTopic}</a> : <VisibleText text={url || mail} />;
}

export function Expiry({ expireTimeMs }: Pick<Subscription, 'expireTimeMs'>): VNode {
  return expireTimeMs === undefined ? <None>Never</None> : <Time ms={expireTimeMs} as="relative" />;
}

interface PlaceProps {
  /** Empty where it is not known. */
  readonly topic: string;
  readonly partition: number;
  readonly offset: bigint;
}

/** Where a message is, with a link to it for those who may read it. */
export function Place({ topic, partition, offset }: PlaceProps): VNode {
  const caller = useCaller();
  const text = `${topic} ${partition}:${offset}`;
  const title = `Partition ${partition}, offset ${offset}`;

  return topic !== '' && caller.rightsOn(topic).subscribe ? (
    <a href={links.message(topic, partition, offset)} title={title}>
      {text}
    </a>
  ) : (
    <span title={title}>{text}</span>
  );
}
