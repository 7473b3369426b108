// A subscription's dead letters, to read, redrive and purge: one at a time, or all that the filter lets through.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type {
  DeadLetter,
  DeadLetterFilter,
  ListDeadLettersResponse,
  Subscription,
} from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { MessageId } from '../messages/message-id.js';
import { setQuery, useQuery } from '../shell/router.js';
import { Button, IconButton } from '../ui/button.js';
import { confirm } from '../ui/dialog.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { RecordViewer } from '../ui/message-viewer.js';
import { Card, None, Time } from '../ui/page.js';
import { Pager } from '../ui/pager.js';
import { SearchBox } from '../ui/search-box.js';
import type { Submission } from '../ui/submission.js';
import { type Column, Opener, Table } from '../ui/table.js';
import { attempt, toast } from '../ui/toast.js';
import { KeyCell, VisibleText } from '../ui/visible-text.js';
import { Place } from './labels.js';
import { mayControl } from './rights.js';

const PAGE_SIZE = 25;
const MAX_EMPTY_PAGES = 10;
const POLL_MS = 10_000;
const BULK_TIMEOUT_MS = 120_000;

interface Selection {
  readonly topic: string;
  readonly name: string;
  readonly filter: Partial<Pick<DeadLetterFilter, 'ids' | 'key' | 'beforeTimeMs'>>;
}

type Chosen = Selection & { readonly shown: readonly DeadLetter[] };

/** One call looks at a bounded stretch, so a page may be empty although letters follow. */
async function loadPage(
  selection: Selection,
  pageToken: string,
  signal: AbortSignal,
): Promise<ListDeadLettersResponse> {
  const load = (token: string): Promise<ListDeadLettersResponse> =>
    api.admin.listDeadLetters({ ...selection, pageSize: PAGE_SIZE, pageToken: token }, { signal });
  let page = await load(pageToken);

  for (
    let count = 0;
    count < MAX_EMPTY_PAGES && page.deadLetters.length === 0 && page.nextPageToken !== '';
    count += 1
  ) {
    page = await load(page.nextPageToken);
  }

  return page;
}

/**
 * A repeat leaves alone what has been given up since the first attempt, such as a redriven letter that failed again. The
 * letters on show count as earlier, whatever the browser's clock says.
 */
function asFirstAsked({ shown, ...selection }: Chosen, { isRepeat, startMs }: Submission): Selection {
  const beforeTimeMs = BigInt(Math.max(startMs, ...shown.map(({ deadTimeMs }) => Number(deadTimeMs) + 1)));

  return isRepeat ? { ...selection, filter: { beforeTimeMs, ...selection.filter } } : selection;
}

async function redrive(selection: Selection, onChanged: () => Promise<void>): Promise<void> {
  const { count } = await api.admin.redriveDeadLetters(selection, { timeoutMs: BULK_TIMEOUT_MS });

  await onChanged();
  toast(`Queued ${plural(count, 'dead letter')} for delivery.`);
}

function confirmRedrive(chosen: Chosen, which: string, onChanged: () => Promise<void>): void {
  confirm({
    title: `Redrive ${which}?`,
    body: `They go to ${chosen.name} again with fresh attempts, in order among themselves but not with newer messages.`,
    action: 'Redrive',
    run: (submission) => redrive(asFirstAsked(chosen, submission), onChanged),
  });
}

function confirmPurge(chosen: Chosen, which: string, onChanged: () => Promise<void>): void {
  confirm({
    title: `Purge ${which}?`,
    body: 'What is purged can no longer be read here or redriven. This cannot be undone.',
    action: 'Purge',
    danger: true,

    async run(submission) {
      const selection = asFirstAsked(chosen, submission);
      const { count } = await api.admin.purgeDeadLetters(selection, { timeoutMs: BULK_TIMEOUT_MS });

      await onChanged();
      toast(`Purged ${plural(count, 'dead letter')}.`);
    },
  });
}

function errorOf({ lastError }: DeadLetter): VNode {
  return lastError ? <VisibleText text={lastError} /> : <None />;
}

function LetterDetail({ letter }: { letter: DeadLetter }): VNode | null {
  const { id, topic, record, appendTimeMs, attempts } = letter;
  const facts = {
    Id: <MessageId topic={topic} id={id} />,
    Appended: <Time ms={appendTimeMs} as="precise" />,
    Attempts: attempts,
    'Last error': errorOf(letter),
  };

  return record ? <RecordViewer record={record} facts={facts} /> : null;
}

/** A failover can leave two letters for one message. */
function keyOf({ id, deadTimeMs }: DeadLetter): string {
  return `${id} ${deadTimeMs}`;
}

interface LetterTableProps {
  readonly subscription: Subscription;
  readonly letters: readonly DeadLetter[];
  readonly empty: VNode;
  readonly onChanged: () => Promise<void>;
}

function LetterTable({ subscription, letters, empty, onChanged }: LetterTableProps): VNode {
  const { topic, name } = subscription;
  const isInCharge = mayControl(useCaller(), subscription);
  const [openKey, setOpenKey] = useState<string>();

  const openerCell = (letter: DeadLetter): VNode => {
    const isOpen = keyOf(letter) === openKey;

    return (
      <Opener
        label={`Dead letter ${letter.id}`}
        isOpen={isOpen}
        onToggle={() => setOpenKey(isOpen ? undefined : keyOf(letter))}
      >
        <Time ms={letter.deadTimeMs} />
      </Opener>
    );
  };

  const actionsCell = ({ id, deadTimeMs }: DeadLetter): VNode => {
    // A redriven message that fails again is a later letter with the same id.
    const selection = { topic, name, filter: { ids: [id], beforeTimeMs: deadTimeMs + 1n } };

    return (
      <span class="row-actions">
        <IconButton
          icon="send"
          label={`Redrive ${id}`}
          onClick={() => attempt(() => redrive(selection, onChanged))}
        />
        <IconButton
          icon="trash"
          label={`Purge ${id}`}
          onClick={() => confirmPurge({ ...selection, shown: [] }, 'this dead letter', onChanged)}
        />
      </span>
    );
  };

  const columns: Column<DeadLetter>[] = [
    { title: 'Given up', cell: openerCell },
    { title: 'Key', cell: ({ record }) => <KeyCell bytes={record?.key} /> },
    { title: 'Message', cell: (letter) => <Place {...letter} /> },
    { title: 'Attempts', kind: 'number', cell: ({ attempts }) => attempts },
    { title: 'Last error', kind: 'fill', cell: errorOf },
    { title: 'Actions', kind: 'actions', cell: (letter) => isInCharge && actionsCell(letter) },
  ];

  return (
    <Table
      label="Dead letters"
      {...{ columns, keyOf, empty }}
      rows={letters}
      detailOf={(letter) => keyOf(letter) === openKey && <LetterDetail letter={letter} />}
    />
  );
}

export function DeadLetters({ subscription }: { subscription: Subscription }): VNode {
  const { topic, name } = subscription;
  const caller = useCaller();
  const key = useQuery('key');
  const pageToken = useQuery('page');
  const selection = { topic, name, filter: key === '' ? {} : { key: new TextEncoder().encode(key) } };
  const data = useData((signal) => loadPage(selection, pageToken, signal), [topic, name, key, pageToken], {
    pollMs: POLL_MS,
  });
  const which = key === '' ? 'all dead letters' : `all dead letters with the key ${key}`;
  const chosen = { ...selection, shown: data.value?.deadLetters ?? [] };
  const disabled = !data.value?.deadLetters.length && 'There are none';

  const backToFirstPage = async (): Promise<void> => (pageToken === '' ? data.reload() : setQuery({}));

  const empty =
    key === '' && pageToken === '' ? (
      <Empty icon="good" title="No dead letters">
        A message whose retries run out is kept here for 14 days.
      </Empty>
    ) : (
      <Empty icon="search" title="No dead letters found">
        {key ? 'The whole key must match.' : 'Those of this page have gone.'}
      </Empty>
    );

  return (
    <Card flush>
      <div class="toolbar">
        <SearchBox label="Find by key" name="key" />
        <span class="grow" />
        {mayControl(caller, subscription) && (
          <div class="row">
            <Button
              icon="send"
              disabled={disabled}
              onClick={() => confirmRedrive(chosen, which, backToFirstPage)}
            >
              {key ? 'Redrive these' : 'Redrive all'}
            </Button>
            <Button
              kind="danger"
              disabled={disabled}
              onClick={() => confirmPurge(chosen, which, backToFirstPage)}
            >
              {key ? 'Purge these' : 'Purge all'}
            </Button>
          </div>
        )}
      </div>
      <Loaded data={data}>
        {({ deadLetters, nextPageToken }) => (
          <>
            <LetterTable
              subscription={subscription}
              letters={deadLetters}
              empty={empty}
              onChanged={data.reload}
            />
            <Pager rows={deadLetters} next={nextPageToken}>
              {deadLetters.length > 0 && 'Oldest first'}
            </Pager>
          </>
        )}
      </Loaded>
    </Card>
  );
}
