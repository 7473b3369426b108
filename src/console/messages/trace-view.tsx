// Finds messages by id or by key, and says what happened to each.

import type { VNode } from 'preact';
import { parseMessageId } from '../../base/message-id.js';
import { Absence, type TraceMessageResponse } from '../../gen/towpath/v1/trace_pb.js';
import { api } from '../data/api.js';
import { numbered, plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { setQuery, useQuery } from '../shell/router.js';
import { SelectField, TextField } from '../ui/fields.js';
import { Form, required, useForm } from '../ui/form.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Card, Notice } from '../ui/page.js';
import { TraceCard } from './trace-card.js';

interface Sought {
  readonly id: string;
  readonly messageKey: string;
}

function TraceForm({ id, messageKey, onSame }: Sought & { onSame: () => unknown }): VNode {
  const form = useForm(
    { by: messageKey ? 'key' : 'id', text: id || messageKey },
    {
      check: {
        text(text, { by }) {
          required(text);

          if (by === 'id' && parseMessageId(text.trim()) === undefined) {
            throw new Error('An id looks like 9f3c21d07a5e_4-0-17.');
          }
        },
      },

      submit({ by, text }) {
        const before = location.href;

        setQuery(by === 'id' ? { id: text.trim(), key: '' } : { id: '', key: text });

        if (location.href === before) {
          onSame();
        }
      },
    },
  );

  return (
    <Form form={form}>
      <div class="filters" role="search">
        <SelectField
          {...form.field('by')}
          label="Find by"
          options={[
            ['id', 'Message id'],
            ['key', 'Key'],
          ]}
        />
        <TextField {...form.field('text')} label={form.values.by === 'id' ? 'Message id' : 'Key'} />
        <div class="row">
          <button type="submit" class="button">
            Trace
          </button>
        </div>
      </div>
    </Form>
  );
}

/** Each reason why the trace may not be the whole story. */
function caveatsOf(trace: TraceMessageResponse): string[] {
  const { missingNodes, missingPartitions, droppedEvents } = trace;

  return [
    trace.absence === Absence.COMPACTED && 'Compaction has removed this message.',
    trace.absence === Absence.ABORTED && "This message's transaction was aborted, so no reader gets it.",
    trace.absence === Absence.UNCOMMITTED && 'This message waits for an open transaction.',
    !trace.logging && "The topic's logging is off, and events are recorded only while it is on.",
    trace.scanTruncated && 'The search stopped at its bound, so older messages may have this key too.',
    trace.eventsTruncated && 'There are more events than are shown.',
    trace.eventsRemoved && "A node's history was trimmed, or began after these messages.",
    missingNodes.length > 0 &&
      `Events may be missing, because ${numbered('node', missingNodes)} did not answer.`,
    missingPartitions.length > 0 &&
      `Messages may be missing, because ${numbered('partition', missingPartitions)} could not be read.`,
    droppedEvents > 0 && `The nodes have failed to keep ${plural(droppedEvents, 'event')}, of any topic.`,
  ].filter((caveat) => caveat !== false);
}

function Traces({ topic, trace }: { topic: string; trace: TraceMessageResponse }): VNode {
  const caveats = caveatsOf(trace);

  return (
    <>
      {caveats.length > 0 && <Notice tone="warn">{caveats.join(' ')}</Notice>}
      {trace.messages.length === 0 && (
        <Card flush>
          <Empty icon="search" title="No such message">
            It may have aged out, or be in another topic.
          </Empty>
        </Card>
      )}
      {trace.messages.toReversed().map((message) => (
        <TraceCard key={message.id} topic={topic} message={message} />
      ))}
    </>
  );
}

export function TraceView({ topic }: { topic: string }): VNode {
  const id = useQuery('id');
  const key = useQuery('key');
  const by = id
    ? ({ case: 'id', value: id } as const)
    : ({ case: 'key', value: new TextEncoder().encode(key) } as const);

  // A search by key scans the log, which is too much to repeat unasked.
  const data = useData(
    async (signal) => (id || key ? api.admin.traceMessage({ topic, by }, { signal }) : null),
    [topic, id, key],
    {
      pollMs: id ? 3000 : 0,
    },
  );

  return (
    <>
      <Card>
        <TraceForm key={`${id} ${key}`} id={id} messageKey={key} onSame={data.reload} />
      </Card>
      <Loaded data={data}>
        {(trace) =>
          trace ? (
            <Traces topic={topic} trace={trace} />
          ) : (
            <Empty icon="search" title="Follow a message">
              Give its id or its key, to see who published it and what each subscription did with it.
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
