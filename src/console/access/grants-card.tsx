// The grants of one application or role, anywhere in the tree.

import { create } from '@bufbuild/protobuf';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { ROOT } from '../../base/topic-name.js';
import { type Grant, type Grantee, GranteeSchema, RightsSchema } from '../../gen/towpath/v1/access_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { type Data, useData } from '../data/use-data.js';
import { hrefOf, useQuery } from '../shell/router.js';
import { GrantDialog } from '../topics/grant-dialog.js';
import { RightBadges } from '../topics/rights.js';
import { Button, IconButton } from '../ui/button.js';
import { confirm } from '../ui/dialog.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Card } from '../ui/page.js';
import { Pager } from '../ui/pager.js';
import { type Column, Table } from '../ui/table.js';
import { toast } from '../ui/toast.js';

const POLL_MS = 15_000;
const PAGE_SIZE = 25;

/** An application's page has its topics under `page`. */
const PAGE_PARAMETER = 'grants';

interface GrantPage {
  readonly grants: readonly Grant[];
  readonly next: string;
}

/** The grants of one grantee after another. A token is the grantee's place, a colon, and the broker's token. */
async function loadPage(
  kind: 'application' | 'role',
  names: readonly string[],
  token: string,
  signal: AbortSignal,
): Promise<GrantPage> {
  const [, first = '0', firstToken = ''] = /^(\d+):(.*)$/.exec(token) ?? [];
  const grants: Grant[] = [];

  for (const [place, value] of [...names.entries()].slice(Number(first))) {
    // A full page still asks for one, so that Next never leads to an empty page.
    const page = await api.access.listGrants(
      {
        grantee: { kind: { case: kind, value } },
        pageSize: Math.max(PAGE_SIZE - grants.length, 1),
        pageToken: place === Number(first) ? firstToken : '',
      },
      { signal },
    );

    if (grants.length === PAGE_SIZE && page.grants.length > 0) {
      return { grants, next: `${place}:` };
    }

    grants.push(...page.grants);

    if (page.nextPageToken !== '') {
      return { grants, next: `${place}:${page.nextPageToken}` };
    }
  }

  return { grants, next: '' };
}

export function useGrantPage(kind: 'application' | 'role', names: readonly string[]): Data<GrantPage> {
  const token = useQuery(PAGE_PARAMETER);

  return useData((signal) => loadPage(kind, names, token, signal), [kind, token, ...names], {
    pollMs: POLL_MS,
  });
}

interface GrantTableProps {
  readonly data: Data<GrantPage>;
  readonly lastColumn: Column<Grant>;

  /** For when there are none at all. */
  readonly empty: VNode;
}

export function GrantTable({ data, lastColumn, empty }: GrantTableProps): VNode {
  return (
    <Loaded data={data}>
      {({ grants, next }) => (
        <>
          <Table
            label="Grants"
            columns={[...GRANT_COLUMNS, lastColumn]}
            rows={grants}
            keyOf={({ topic, grantee }) => `${topic} ${grantee?.kind.value}`}
            empty={empty}
          />
          <Pager name={PAGE_PARAMETER} rows={grants} next={next} />
        </>
      )}
    </Loaded>
  );
}

/** A grant's name need not be a topic, so it leads to its place in the tree. */
const GRANT_COLUMNS: readonly Column<Grant>[] = [
  {
    title: 'Topic',
    cell: ({ topic }) =>
      topic === ROOT ? (
        <a href="/topics">All topics</a>
      ) : (
        <a href={hrefOf(['topics'], { prefix: topic })}>{topic}</a>
      ),
  },
  { title: 'Rights', cell: ({ rights }) => <RightBadges rights={rights} /> },
];

function confirmRemoval(topic: string, grantee: Grantee, onRemoved: () => Promise<void>): void {
  confirm({
    title: `Remove the grant on ${topic}?`,
    body: `The nearest grant above it then counts for ${grantee.kind.value}, if there is one. That may allow more than this one does.`,
    action: 'Remove',
    danger: true,

    async run({ requestId }) {
      await api.access.removeGrant({ topic, grantee, requestId });
      await onRemoved();
      toast(`Removed the grant on ${topic}.`);
    },
  });
}

export function GrantsCard({ kind, name }: { kind: 'application' | 'role'; name: string }): VNode {
  const caller = useCaller();
  const [edited, setEdited] = useState<Partial<Grant>>();
  const data = useGrantPage(kind, [name]);
  const grantee = create(GranteeSchema, { kind: { case: kind, value: name } });

  const actions: Column<Grant> = {
    title: 'Actions',
    kind: 'actions',
    cell: (grant) =>
      caller.managesTree(grant.topic) && (
        <span class="row-actions">
          <IconButton
            icon="edit"
            label={`Edit the grant on ${grant.topic}`}
            onClick={() => setEdited(grant)}
          />
          <IconButton
            icon="trash"
            label={`Remove the grant on ${grant.topic}`}
            onClick={() => confirmRemoval(grant.topic, grantee, data.reload)}
          />
        </span>
      ),
  };
  const empty = (
    <Empty icon="lock" title="No grants">
      {caller.admin ? 'It may do nothing until it is given one.' : 'It has none where you manage.'}
    </Empty>
  );

  return (
    <Card
      title="Grants"
      description="Each passes down the tree, and the nearest wins."
      actions={
        <Button small icon="plus" onClick={() => setEdited({})}>
          Add grant
        </Button>
      }
      flush
    >
      <GrantTable data={data} lastColumn={actions} empty={empty} />
      {edited && (
        <GrantDialog
          topic={edited.topic}
          row={{ name, grantee, source: edited.topic, rights: edited.rights ?? create(RightsSchema) }}
          onClose={() => setEdited(undefined)}
          onSaved={data.reload}
        />
      )}
    </Card>
  );
}
