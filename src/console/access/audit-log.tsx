// Changes and denials, newest first, narrowed by caller, outcome and age.

import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { parseDuration } from '../../base/units.js';
import {
  type AuditEntry,
  AuditOutcome,
  type ListAuditEntriesResponse,
} from '../../gen/towpath/v1/access_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatTime, numbered, plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { setQuery, useQuery } from '../shell/router.js';
import { Button } from '../ui/button.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { MessageViewer } from '../ui/message-viewer.js';
import { Badge, Card, Facts, None, Notice, Page, Time, type Tone } from '../ui/page.js';
import { Pager } from '../ui/pager.js';
import { SearchBox } from '../ui/search-box.js';
import { type Column, Opener, Table } from '../ui/table.js';
import { Segments } from '../ui/tabs.js';
import { HELD_NOTE, type OpenRow, useOpenRow } from '../ui/use-open-row.js';
import { VisibleText } from '../ui/visible-text.js';
import { ClosedPage } from './principals.js';

const PAGE_SIZE = 50;
const POLL_MS = 10_000;

/** By their names in the URL. */
const AGES = { '': 'Any time', '1h': '1 h', '24h': '24 h', '7d': '7 d' };
const OUTCOME_NAMES = { '': 'All', done: 'Done', denied: 'Denied', unknown: 'Unknown' };
const OUTCOMES = {
  '': AuditOutcome.UNSPECIFIED,
  done: AuditOutcome.DONE,
  denied: AuditOutcome.DENIED,
  unknown: AuditOutcome.UNKNOWN,
};

const BADGES: Partial<Record<AuditOutcome, readonly [string, Tone]>> = {
  [AuditOutcome.DONE]: ['Done', 'good'],
  [AuditOutcome.DENIED]: ['Denied', 'bad'],
};

/** A value that is not among the choices counts as none. */
function useChoice<Choice extends string>(name: string, choices: Record<Choice | '', unknown>): Choice | '' {
  const asked = useQuery(name);

  return Object.hasOwn(choices, asked) ? (asked as Choice) : '';
}

function OutcomeBadge({ outcome }: Pick<AuditEntry, 'outcome'>): VNode {
  const [text, tone] = BADGES[outcome] ?? ['Unknown', 'warn'];

  return <Badge tone={tone}>{text}</Badge>;
}

function EntryDetail({ entry }: { entry: AuditEntry }): VNode {
  const { principal, admin, clientAddress, node, timeMs, outcome, detail, skipped } = entry;
  const bytes = useMemo(() => new TextEncoder().encode(detail), [detail]);

  return (
    <div class="record">
      {outcome === AuditOutcome.DENIED ? (
        <Notice tone="warn">
          <VisibleText text={detail} />
        </Notice>
      ) : (
        <MessageViewer bytes={bytes} />
      )}
      <Facts
        facts={{
          Caller: (
            <>
              <VisibleText text={principal} />
              {admin && <span class="muted">, as an admin</span>}
            </>
          ),
          From: clientAddress || <None>Not known</None>,
          'Taken by': `Node ${node}`,
          Time: <Time ms={timeMs} as="precise" />,
          Outcome: outcome === AuditOutcome.UNKNOWN && 'The call failed, and the change may have been made.',
          'Left out':
            skipped > 0 && `${plural(skipped, 'denial')} just before this one, which came too fast.`,
        }}
      />
    </div>
  );
}

interface EntryTableProps extends OpenRow {
  readonly entries: readonly AuditEntry[];
  readonly empty: VNode;
}

function EntryTable({ entries, empty, openId, toggle }: EntryTableProps): VNode {
  const openerCell = ({ id, timeMs, action }: AuditEntry): VNode => {
    const [date, clock] = formatTime(timeMs).split(' ');

    return (
      <Opener label={`Details of ${action} at ${clock}`} isOpen={id === openId} onToggle={() => toggle(id)}>
        <time>
          <span class="muted">{date} </span>
          {clock}
        </time>
      </Opener>
    );
  };

  const columns: Column<AuditEntry>[] = [
    { title: 'Time', cell: openerCell },
    { title: 'Caller', cell: ({ principal }) => <VisibleText text={principal} /> },
    { title: 'Action', cell: ({ action }) => action },
    { title: 'Outcome', cell: ({ outcome }) => <OutcomeBadge outcome={outcome} /> },
    {
      title: 'Detail',
      kind: 'fill',
      cell: ({ detail }) =>
        detail !== '{}' && (
          <span class="mono muted">
            <VisibleText text={detail} />
          </span>
        ),
    },
  ];

  return (
    <Table
      label="Audit log"
      columns={columns}
      rows={entries}
      keyOf={({ id }) => id}
      empty={empty}
      detailOf={(entry) => entry.id === openId && <EntryDetail entry={entry} />}
    />
  );
}

function Entries(): VNode {
  const principal = useQuery('principal');
  const pageToken = useQuery('page');
  const outcome = useChoice('outcome', OUTCOMES);
  const age = useChoice('within', AGES);

  const load = (signal: AbortSignal): Promise<ListAuditEntriesResponse> => {
    const sinceTimeMs = BigInt(age === '' ? 0 : Date.now() - parseDuration(age));

    return api.access.listAuditEntries(
      { principal, outcome: OUTCOMES[outcome], sinceTimeMs, pageSize: PAGE_SIZE, pageToken },
      { signal },
    );
  };

  const inputs = [principal, outcome, age, pageToken];
  const { data, openId, toggle } = useOpenRow(useData(load, inputs, { keep: true, pollMs: POLL_MS }), inputs);
  const empty = inputs.some(Boolean) ? (
    <Empty icon="search" title="No entries found" action={<Button href="/audit">Show all</Button>}>
      {principal && "The caller's whole name must match."}
    </Empty>
  ) : (
    <Empty icon="list" title="Nothing has happened yet">
      Each change and each denial will be listed here.
    </Empty>
  );

  return (
    <Page
      title="Audit log"
      description="Each change and each denial, newest first. Passwords and secrets are left out."
    >
      <Card flush>
        <div class="toolbar">
          <SearchBox label="Find by caller" name="principal" />
          <span class="grow minor" />
          <Segments
            label="Outcome"
            options={OUTCOME_NAMES}
            value={outcome}
            onChange={(next) => setQuery({ outcome: next })}
          />
          <Segments label="Within" options={AGES} value={age} onChange={(within) => setQuery({ within })} />
        </div>
        <Loaded data={data}>
          {({ entries, nextPageToken, missingNodes }) => (
            <>
              {missingNodes.length > 0 && (
                <Notice tone="warn">
                  Entries may be missing, because {numbered('node', missingNodes)} did not answer.
                </Notice>
              )}
              <EntryTable {...{ entries, empty, openId, toggle }} />
              <Pager next={nextPageToken}>{openId !== undefined && HELD_NOTE}</Pager>
            </>
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

export function AuditLog(): VNode {
  return useCaller().admin ? <Entries /> : <ClosedPage title="Audit log" takes="admin" />;
}
