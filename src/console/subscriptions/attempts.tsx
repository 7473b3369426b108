// A subscription's latest deliveries, as the nodes recorded them.

import type { VNode } from 'preact';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import type { DeliveryAttempt, DeliveryEvent, ListAttemptsResponse } from '../../gen/towpath/v1/trace_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatCount, formatSpan, numbered, plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { OUTCOMES } from '../messages/trace-card.js';
import { links } from '../shell/links.js';
import { setQuery, useQuery } from '../shell/router.js';
import { mayTrace } from '../topics/rights.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Badge, Card, None, Notice, Time } from '../ui/page.js';
import { type Column, Table } from '../ui/table.js';
import { Segments } from '../ui/tabs.js';
import { VisibleText } from '../ui/visible-text.js';
import { Place } from './labels.js';

const LIMIT = 50;
const NAMED_TOPICS = 10;

type Row = Omit<DeliveryAttempt, 'event'> & { readonly timeMs: bigint; readonly delivery: DeliveryEvent };

function rowsOf({ attempts }: ListAttemptsResponse): Row[] {
  return attempts.flatMap(({ event, ...message }) =>
    event?.kind.case === 'delivery' ? { ...message, timeMs: event.timeMs, delivery: event.kind.value } : [],
  );
}

function outcomeCell({ delivery }: Row): VNode {
  const [text, tone] = OUTCOMES[delivery.outcome] ?? ['Unknown', 'neutral'];

  return <Badge tone={tone}>{text}</Badge>;
}

function resultCell({ delivery: { error, status } }: Row): VNode {
  if (error !== '') {
    return (
      <span title={error}>
        <VisibleText text={error} />
      </span>
    );
  }

  return <None>{status ? `Status ${status}` : '–'}</None>;
}

function TraceLink({ topic, id }: Row): VNode | null {
  return mayTrace(useCaller(), topic) && topic !== '' ? (
    <a href={links.trace(topic, id)} aria-label={`Trace of ${id}`}>
      Trace
    </a>
  ) : null;
}

const COLUMNS: readonly Column<Row>[] = [
  { title: 'Time', cell: ({ timeMs }) => <Time ms={timeMs} as="precise" /> },
  { title: 'Outcome', cell: outcomeCell },
  { title: 'Message', cell: (row) => <Place {...row} /> },
  { title: 'Attempt', kind: 'number', cell: ({ delivery }) => delivery.attempt },
  { title: 'Delay', kind: 'number', cell: ({ delivery }) => formatSpan(delivery.delayMs) },
  { title: 'Result', kind: 'fill', cell: resultCell },
  { title: 'Trace', kind: 'actions', cell: (row) => <TraceLink {...row} /> },
];

/** Each name leads to where logging is switched on, for those who may do that. */
function UnloggedTopics({ unloggedTopics, unloggedTopicCount }: ListAttemptsResponse): VNode {
  const caller = useCaller();
  const named = unloggedTopics.slice(0, NAMED_TOPICS);

  return (
    <Notice tone="warn">
      Logging is off for{' '}
      {named.map((topic, place) => (
        <span key={topic}>
          {place > 0 && ', '}
          <a href={links.topic(topic, caller.rightsOn(topic).manage ? 'edit' : '')}>{topic}</a>
        </span>
      ))}
      {unloggedTopicCount > named.length && ` and ${formatCount(unloggedTopicCount - named.length)} more`}, so
      attempts there are not recorded, even if they fail.
    </Notice>
  );
}

/** It must not say that nothing has failed where a failure would not be seen. */
function NoAttempts({ answer, failedOnly }: { answer: ListAttemptsResponse; failedOnly: boolean }): VNode {
  const { logging, unloggedTopicCount, missingNodes, droppedEvents } = answer;

  return logging && unloggedTopicCount === 0 && missingNodes.length === 0 && droppedEvents === 0n ? (
    <Empty icon="list" title={failedOnly ? 'No failures' : 'No attempts yet'}>
      They appear here as messages are delivered.
    </Empty>
  ) : (
    <Empty icon="list" title="Nothing is recorded">
      Attempts are recorded only for topics that have logging on. The summary shows what is failing now in any
      topic.
    </Empty>
  );
}

export function Attempts({ subscription: { topic, name } }: { subscription: Subscription }): VNode {
  const failedOnly = useQuery('only') === 'failed';
  const data = useData(
    (signal) => api.admin.listAttempts({ topic, name, failedOnly, limit: LIMIT }, { signal }),
    [topic, name, failedOnly],
  );
  const filter = (
    <Segments
      label="Show"
      options={{ all: 'All', failed: 'Failures' }}
      value={failedOnly ? 'failed' : 'all'}
      onChange={(only) => setQuery({ only: only === 'all' ? '' : only })}
    />
  );

  return (
    <Card
      title="Latest attempts"
      description={`The newest ${LIMIT}. The delay counts from the message's append.`}
      actions={filter}
      flush
    >
      <Loaded data={data}>
        {(answer) => (
          <>
            {answer.missingNodes.length > 0 && (
              <Notice tone="warn">
                Attempts may be missing, because {numbered('node', answer.missingNodes)} did not answer.
              </Notice>
            )}
            {answer.droppedEvents > 0 && (
              <Notice tone="warn">
                The nodes have failed to keep {plural(answer.droppedEvents, 'event')}, so some may be missing.
              </Notice>
            )}
            {answer.unloggedTopicCount > 0 && <UnloggedTopics {...answer} />}
            <Table
              label="Attempts"
              columns={COLUMNS}
              rows={rowsOf(answer)}
              keyOf={({ id, timeMs, delivery }) => `${id} ${timeMs} ${delivery.attempt} ${delivery.outcome}`}
              empty={<NoAttempts {...{ answer, failedOnly }} />}
            />
          </>
        )}
      </Loaded>
    </Card>
  );
}
