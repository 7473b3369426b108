// How a subscription is doing, and how it is set up.

import type { VNode } from 'preact';
import { HOUR_MS } from '../../base/units.js';
import type { Section } from '../../settings/table.js';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { Member, Subscription, SubscriptionPartition } from '../../gen/towpath/v1/subscription_pb.js';
import { formatCount, formatSpan, plural } from '../data/format.js';
import { links } from '../shell/links.js';
import { DELIVERY_TYPE_NAMES, Tags } from '../ui/message-viewer.js';
import { Card, Facts, None, Notice, type Stat, Stats, Time } from '../ui/page.js';
import { factsOf } from '../ui/setting-fields.js';
import { VisibleText } from '../ui/visible-text.js';
import { Expiry, Target } from './labels.js';
import { progressOf } from './progress.js';
import { Members, partitionName, Partitions, StuckMessages } from './progress-tables.js';
import { FORMAT_NAMES, ORDER_NAMES, RETRY_NAMES, SCOPE_NAMES, settingsFor } from './subscription-fields.js';
import { valuesOf } from './subscription-values.js';

const MAX_OBSTACLES = 3;

interface SummaryProps {
  readonly subscription: Subscription;
  readonly members: readonly Member[];
  readonly partitions: readonly SubscriptionPartition[];
}

function statsOf({ subscription: { topic, name }, partitions }: SummaryProps): Stat[] {
  const { lag, lagMs, inFlight, retrying, deadLettered, missed, retentionLeftMs, unanswered } =
    progressOf(partitions);

  return [
    {
      label: 'Lag',
      value: `${unanswered > 0 ? '≥ ' : ''}${formatCount(lag)}`,
      note:
        unanswered > 0 ? `Without ${plural(unanswered, 'partition')}` : `${formatCount(inFlight)} in flight`,
      tone: unanswered > 0 ? 'warn' : undefined,
    },
    { label: 'Oldest unsettled', value: lag > 0 ? formatSpan(lagMs) : <None /> },
    { label: 'Waiting for a retry', value: formatCount(retrying), tone: retrying > 0 ? 'warn' : undefined },
    {
      label: 'Given up so far',
      value: formatCount(deadLettered),
      note: deadLettered > 0 && (
        <a href={links.subscription(topic, name, 'dead-letters')}>See the dead letters</a>
      ),
    },
    {
      label: 'Until unread ones age out',
      value: retentionLeftMs === undefined ? <None /> : formatSpan(retentionLeftMs),
      note: missed > 0 && <span class="text-bad">{plural(missed, 'message')} missed</span>,
      tone: retentionLeftMs !== undefined && retentionLeftMs < HOUR_MS ? 'warn' : undefined,
    },
  ];
}

/** Each reason once, however many partitions give it. */
function Obstacles({ partitions }: SummaryProps): VNode | null {
  const held = partitions.filter(({ obstacle }) => obstacle !== '');
  const reasons = [...new Set(held.map(({ obstacle }) => obstacle))];

  const lineOf = (reason: string): VNode => {
    const [first, ...others] = held.filter(({ obstacle }) => obstacle === reason);
    const where =
      first && others.length === 0 ? partitionName(first) : plural(others.length + 1, 'partition');

    return (
      <p key={reason}>
        <strong>Messages wait in {where}.</strong> <VisibleText text={reason} />
      </p>
    );
  };

  return reasons.length === 0 ? null : (
    <Notice tone="warn">
      {reasons.slice(0, MAX_OBSTACLES).map(lineOf)}
      {reasons.length > MAX_OBSTACLES && <p>And {plural(reasons.length - MAX_OBSTACLES, 'more reason')}.</p>}
    </Notice>
  );
}

function Lapse({ subscription: { expireTimeMs = 0n } }: SummaryProps): VNode {
  return (
    <Notice tone="warn">
      <strong>
        It expired at <Time ms={expireTimeMs} />.
      </strong>{' '}
      Messages published since then will be skipped, although they count in its lag. Those from before are
      delivered once it is renewed.
    </Notice>
  );
}

function Settings({ subscription }: SummaryProps): VNode {
  const { topic, type, settings, creator, createTimeMs, expireTimeMs } = subscription;
  const values = valuesOf(subscription);
  const shown = {
    scope: SCOPE_NAMES[values.scope],
    filterTag: <Tags tags={values.filterTag ? [values.filterTag] : []} />,
    format: FORMAT_NAMES[values.format],
    ratePerSecond: values.ratePerSecond ? `${values.ratePerSecond} a second` : undefined,
    order: ORDER_NAMES[values.order],
    retry: values.retry === 'list' ? `After ${values.delays}` : RETRY_NAMES[values.retry],

    // These are shown as the target and the state.
    url: false,
    toTopic: false,
    mail: false,
    paused: false,
  };
  const factsIn = (...sections: Section[]): object =>
    factsOf(
      settingsFor(values).filter(({ form }) => sections.includes(form.section)),
      values,
      shown,
    );

  return (
    <Card title="Settings">
      <div class="columns">
        <Facts
          facts={{
            Topic: <a href={links.topic(topic)}>{topic}</a>,
            ...factsIn('source', 'lifetime'),
            Expires: <Expiry expireTimeMs={expireTimeMs} />,
            Created: (
              <>
                <Time ms={createTimeMs} />
                {creator && ` by ${creator}`}
              </>
            ),
          }}
        />
        <Facts
          facts={{
            Delivery: DELIVERY_TYPE_NAMES[type],
            Target: type !== DeliveryType.PULL && <Target settings={settings} />,
            ...factsIn('delivery'),
            ...factsIn('failures'),
          }}
        />
      </div>
    </Card>
  );
}

export function SubscriptionSummary(props: SummaryProps): VNode {
  const { subscription, members, partitions } = props;
  const isPull = subscription.type === DeliveryType.PULL;

  return (
    <>
      {subscription.state === SubscriptionState.EXPIRED ? <Lapse {...props} /> : <Obstacles {...props} />}
      <Stats stats={statsOf(props)} />
      <StuckMessages partitions={partitions} />
      <Partitions partitions={partitions} members={isPull ? members : undefined} />
      {isPull && <Members {...props} />}
      <Settings {...props} />
    </>
  );
}
