// The grants of one application or role, anywhere in the tree.

import { create } from '@bufbuild/protobuf';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { ROOT } from '../../base/topic-name.js';
import { type Grant, type Grantee, GranteeSchema, RightsSchema } from '../../gen/towpath/v1/access_pb.js';
import { api, listAll } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { hrefOf } from '../shell/router.js';
import { GrantDialog } from '../topics/grant-dialog.js';
import { RightBadges } from '../topics/rights.js';
import { Button, IconButton } from '../ui/button.js';
import { confirm } from '../ui/dialog.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Card } from '../ui/page.js';
import { type Column, Table } from '../ui/table.js';
import { toast } from '../ui/toast.js';

const POLL_MS = 15_000;

export function loadGrants(
  kind: 'application' | 'role',
  value: string,
  signal: AbortSignal,
): Promise<Grant[]> {
  return listAll(
    (pageToken) =>
      api.access.listGrants(
        { grantee: { kind: { case: kind, value } }, pageSize: 200, pageToken },
        { signal },
      ),
    (page) => page.grants,
  );
}

/** A grant's name need not be a topic, so it leads to its place in the tree. */
export const GRANT_COLUMNS: readonly Column<Grant>[] = [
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

    async run() {
      await api.access.removeGrant({ topic, grantee });
      await onRemoved();
      toast(`Removed the grant on ${topic}.`);
    },
  });
}

export function GrantsCard({ kind, name }: { kind: 'application' | 'role'; name: string }): VNode {
  const caller = useCaller();
  const [edited, setEdited] = useState<Partial<Grant>>();
  const data = useData((signal) => loadGrants(kind, name, signal), [kind, name], { pollMs: POLL_MS });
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
      <Loaded data={data}>
        {(grants) => (
          <Table
            label="Grants"
            columns={[...GRANT_COLUMNS, actions]}
            rows={grants}
            keyOf={({ topic }) => topic}
            empty={empty}
          />
        )}
      </Loaded>
      {edited && (
        <GrantDialog
          topic={edited.topic}
          row={{ name, grantee, rights: edited.rights ?? create(RightsSchema) }}
          onClose={() => setEdited(undefined)}
          onSaved={data.reload}
        />
      )}
    </Card>
  );
}
