// Who may publish to a topic and subscribe to it: a grid for its managers, and for others their own rights.

import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import { UnenforcedNotice } from '../access/unenforced.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatCount } from '../data/format.js';
import { inConsoleWords } from '../data/refusal.js';
import { useData } from '../data/use-data.js';
import { hrefOf, useQuery } from '../shell/router.js';
import { IconButton } from '../ui/button.js';
import { confirm } from '../ui/dialog.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Tags } from '../ui/message-viewer.js';
import { Badge, Card, Facts, None, Notice } from '../ui/page.js';
import { Pager, usePageOf } from '../ui/pager.js';
import { SearchBox } from '../ui/search-box.js';
import { type Column, Table } from '../ui/table.js';
import { attempt, toast } from '../ui/toast.js';
import { GrantDialog } from './grant-dialog.js';
import {
  type GrantRow,
  type GrantsBelow,
  loadGrantRows,
  loadGrantsBelow,
  type Right,
  setRight,
} from './grant-rows.js';
import { RightBadges } from './rights.js';

const PAGE_SIZE = 50;
const SHOWN_BELOW = 3;

interface Grid {
  readonly topic: Topic;
  readonly mayChange: boolean;
  readonly reload: () => Promise<void>;
  readonly edit: (row: GrantRow) => void;

  /** Makes a change after those before it, since each reads the grant that the last one wrote. */
  readonly inTurn: (change: () => Promise<void>) => Promise<void>;
}

/** Names the subtopics that a change did not reach. */
function exceptionsOf({ grants, isComplete }: GrantsBelow, right: Right, isGiven: boolean): string {
  const names = grants
    .filter(({ rights }) => (rights?.[right] ?? false) !== isGiven)
    .map(({ topic }) => topic);
  const more = names.length > SHOWN_BELOW || !isComplete ? ' and others' : '';

  if (names.length === 0) {
    return isComplete ? '' : ' Its own grants on subtopics still count there.';
  }

  return ` Its own grants still ${isGiven ? 'forbid' : 'allow'} that on ${names.slice(0, SHOWN_BELOW).join(', ')}${more}.`;
}

async function changeRight(
  topic: string,
  { name, grantee }: GrantRow,
  right: Right,
  isGiven: boolean,
): Promise<void> {
  const exceptions = exceptionsOf(await loadGrantsBelow(topic, { grantee }), right, isGiven);

  await setRight(topic, grantee, right, isGiven);

  // A right that was meant to go, and did not go everywhere, must not fade from view.
  toast(
    `${name} may ${isGiven ? 'now' : 'no longer'} ${right} to ${topic}.${exceptions}`,
    exceptions && !isGiven ? 'bad' : 'good',
  );
}

function RightBox({ row, right, grid }: { row: GrantRow; right: Right; grid: Grid }): VNode {
  const { name, rights, source, isAdmin } = row;
  const [wanted, setWanted] = useState<{ isGiven: boolean }>();
  const tags = rights[`${right}Tags`];
  const change = (isGiven: boolean): Promise<void> =>
    grid.inTurn(() => changeRight(grid.topic.name, row, right, isGiven).finally(grid.reload));

  const onClick = (event: MouseEvent & { currentTarget: HTMLInputElement }): void => {
    const wish = { isGiven: event.currentTarget.checked };

    if (!wish.isGiven && tags.length > 0) {
      event.preventDefault();
      confirm({
        title: `Take ${right} from ${name}?`,
        body: `Its limit to the tags ${tags.join(', ')} goes too. Ticking the box again would allow every message.`,
        action: 'Take it',
        run: () => change(false),
      });
    } else {
      setWanted(wish);
      void attempt(() => change(wish.isGiven)).then(() =>
        setWanted((latest) => (latest === wish ? undefined : latest)),
      );
    }
  };

  return (
    <span class="right-box">
      <input
        type="checkbox"
        class={source === grid.topic.name ? undefined : 'inherited'}
        aria-label={`The ${row.key} may ${right}`}
        checked={wanted?.isGiven ?? rights[right]}
        disabled={isAdmin || !grid.mayChange}
        onClick={onClick}
      />
      {tags.length > 0 && <Tags tags={tags} />}
    </span>
  );
}

function askToRemove({ name, grantee }: GrantRow, { topic, reload }: Grid): void {
  confirm({
    title: `Remove the grant of ${name}?`,
    body: `Its nearest grant above ${topic.name}, if it has one, then counts here. That may allow more, or less.`,
    action: 'Remove',
    danger: true,

    async run({ requestId }) {
      await api.access.removeGrant({ topic: topic.name, grantee, requestId });
      await reload();
      toast(`Removed the grant of ${name}.`);
    },
  });
}

function sourceOf({ isAdmin, source }: GrantRow, topic: string): VNode | string {
  return source === topic ? (
    'Set here'
  ) : (
    <None>{isAdmin ? 'Built in' : source ? `Inherited from ${source}` : 'None'}</None>
  );
}

function belowCell({ below }: GrantRow): VNode {
  return below.length === 0 ? (
    <None />
  ) : (
    <>
      {below.slice(0, SHOWN_BELOW).map(({ topic, rights }) => (
        <div key={topic} class="row">
          <a href={hrefOf(['topics'], { prefix: topic })}>{topic}</a>
          <RightBadges rights={rights} />
        </div>
      ))}
      {below.length > SHOWN_BELOW && <None>{`and ${formatCount(below.length - SHOWN_BELOW)} more`}</None>}
    </>
  );
}

function columnsOf(grid: Grid): Column<GrantRow>[] {
  const { topic, mayChange, edit } = grid;

  return [
    {
      title: 'Name',
      cell: ({ name, key, grantee }) => (
        <>
          <strong>{name}</strong>{' '}
          {key === `application ${topic.application}` && <Badge tone="info">Owner</Badge>}
          <div class="muted grantee-kind">{grantee.kind.case === 'role' ? 'Role' : 'Application'}</div>
        </>
      ),
    },
    { title: 'Publish', cell: (row) => <RightBox row={row} right="publish" grid={grid} /> },
    { title: 'Subscribe', cell: (row) => <RightBox row={row} right="subscribe" grid={grid} /> },
    { title: 'Manage', cell: ({ rights }) => (rights.manage ? 'Yes' : <None />) },
    { title: 'Grant', cell: (row) => sourceOf(row, topic.name) },
    { title: 'Own grants below', kind: 'wrap', cell: belowCell },
    {
      title: 'Actions',
      kind: 'actions',
      cell: (row) =>
        mayChange &&
        !row.isAdmin && (
          <span class="row-actions">
            {row.source === topic.name && (
              <IconButton
                icon="trash"
                label={`Remove the grant of the ${row.key}`}
                onClick={() => askToRemove(row, grid)}
              />
            )}
            <IconButton icon="edit" label={`Edit the grant of the ${row.key}`} onClick={() => edit(row)} />
          </span>
        ),
    },
  ];
}

function GrantGrid({ topic }: { topic: Topic }): VNode {
  const mayChange = useCaller().managesTree(topic.name);
  const data = useData((signal) => loadGrantRows(topic.name, signal), [topic.name], { pollMs: 15_000 });
  const [edited, edit] = useState<GrantRow>();
  const last = useRef(Promise.resolve());
  const inTurn: Grid['inTurn'] = (change) => (last.current = last.current.then(change, change));
  const prefix = useQuery('prefix');
  const matching = data.value?.rows.filter(({ name }) => name.startsWith(prefix)) ?? [];
  const { rows, next } = usePageOf(matching, PAGE_SIZE);
  const description = mayChange
    ? 'A box takes effect at once, here and below, except where its holder has a grant of its own below. A grey tick is inherited; changing it sets a grant here.'
    : 'Changing these takes a manage grant on all the subtopics too.';

  return (
    <Card
      flush
      title="Roles and applications"
      description={description}
      actions={<SearchBox label="Search by prefix" />}
    >
      <Loaded data={data}>
        {({ isComplete }) => (
          <>
            {!isComplete && (
              <Notice tone="warn">
                There are too many grants below this topic to show. The page of a role or an application has
                all of its own.
              </Notice>
            )}
            <Table
              label="Permissions"
              columns={columnsOf({ topic, mayChange, reload: data.reload, edit, inTurn })}
              rows={rows}
              keyOf={({ key }) => key}
              empty={<Empty icon="search" title="No role or application has this prefix" />}
            />
            <Pager rows={rows} next={next} />
          </>
        )}
      </Loaded>
      {edited && (
        <GrantDialog topic={topic.name} row={edited} onClose={() => edit(undefined)} onSaved={data.reload} />
      )}
    </Card>
  );
}

function OwnRights({ topic }: { topic: string }): VNode {
  const data = useData((signal) => api.access.explainGrants({ topic }, { signal }), [topic], {
    pollMs: 15_000,
  });

  return (
    <Card title="What you may do" description="Seeing the rights of others takes a manage grant.">
      <Loaded data={data}>
        {(why) => (
          <Facts
            facts={{
              Publish: inConsoleWords(why.publishReason),
              Subscribe: inConsoleWords(why.subscribeReason),
              Manage: inConsoleWords(why.manageReason),
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}

export function Permissions({ topic }: { topic: Topic }): VNode {
  const caller = useCaller();

  return (
    <>
      <UnenforcedNotice />
      {caller.rightsOn(topic.name).manage ? <GrantGrid topic={topic} /> : <OwnRights topic={topic.name} />}
    </>
  );
}
