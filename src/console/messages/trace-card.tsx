// One message's events, in time order.

import type { ComponentChildren, VNode } from 'preact';
import { DeliveryOutcome, type MessageTrace, type TraceEvent } from '../../gen/towpath/v1/trace_pb.js';
import { useCaller } from '../data/caller.js';
import { formatSpan } from '../data/format.js';
import { links } from '../shell/links.js';
import { Button } from '../ui/button.js';
import { DELIVERY_TYPE_NAMES } from '../ui/message-viewer.js';
import { Badge, Card, Time, type Tone } from '../ui/page.js';
import { InlineBytes, VisibleText } from '../ui/visible-text.js';

export const OUTCOMES: Partial<Record<DeliveryOutcome, readonly [string, Tone]>> = {
  [DeliveryOutcome.DELIVERED]: ['Delivered', 'good'],
  [DeliveryOutcome.FAILED]: ['Failed', 'warn'],
  [DeliveryOutcome.DEAD_LETTERED]: ['Dead letter', 'bad'],
};

interface StepProps {
  readonly title: string;
  readonly tone: Tone;
  readonly timeMs: bigint;
  readonly children?: ComponentChildren;
}

function Step({ title, tone, timeMs, children }: StepProps): VNode {
  return (
    <li class={tone}>
      <div>
        <Badge tone={tone}>{title}</Badge>
      </div>
      <div>{children}</div>
      <span class="muted">
        <Time ms={timeMs} as="precise" />
      </span>
    </li>
  );
}

function EventStep({ event: { kind, timeMs, node } }: { event: TraceEvent }): VNode {
  if (kind.case === 'publish') {
    return (
      <Step title="Published" tone="info" timeMs={timeMs}>
        By <strong>{kind.value.principal}</strong>
        <span class="muted">
          {kind.value.clientAddress && ` · from ${kind.value.clientAddress}`} · node {node}
        </span>
      </Step>
    );
  }

  if (kind.case === undefined) {
    return <Step title="Unknown event" tone="neutral" timeMs={timeMs} />;
  }

  const { subscriptionTopic, subscription, type, attempt, outcome, status, error, delayMs } = kind.value;
  const [title, tone] = OUTCOMES[outcome] ?? ['Unknown outcome', 'neutral'];
  const notes = [
    DELIVERY_TYPE_NAMES[type],
    `attempt ${attempt}`,
    status && `status ${status}`,
    `after ${formatSpan(delayMs)}`,
    `node ${node}`,
  ];

  return (
    <Step title={title} tone={tone} timeMs={timeMs}>
      <a href={links.subscription(subscriptionTopic, subscription)}>{subscription}</a>
      <span class="muted"> · {notes.filter(Boolean).join(' · ')}</span>
      {error && (
        <div>
          <VisibleText text={error} />
        </div>
      )}
    </Step>
  );
}

export function TraceCard({ topic, message }: { topic: string; message: MessageTrace }): VNode {
  const { id, partition, offset, appendTimeMs, key, origin, events } = message;
  const hasPublish = events.some(({ kind }) => kind.case === 'publish');

  return (
    <Card
      title={`Message ${id}`}
      description={
        <>
          Partition {partition}, offset {String(offset)}
          {key && (
            <>
              , key <InlineBytes bytes={key} />
            </>
          )}
        </>
      }
      actions={
        useCaller().rightsOn(topic).subscribe && (
          <Button small href={links.message(topic, partition, offset)}>
            See the message
          </Button>
        )
      }
    >
      <ol class="steps">
        {!hasPublish && (
          <Step title={origin ? 'Forwarded' : 'Appended'} tone="info" timeMs={appendTimeMs}>
            {origin ? (
              <>
                From <a href={links.trace(origin.topic, origin.id)}>{origin.topic}</a>
              </>
            ) : (
              <span class="muted">Its publisher was not recorded.</span>
            )}
          </Step>
        )}
        {events.map((event) => (
          <EventStep event={event} />
        ))}
      </ol>
    </Card>
  );
}
