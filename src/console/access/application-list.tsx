// The applications, and the making of a new one.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Application, CreateApplicationResponse } from '../../gen/towpath/v1/access_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatCount } from '../data/format.js';
import { links } from '../shell/links.js';
import { navigate } from '../shell/router.js';
import { Button } from '../ui/button.js';
import { FormDialog } from '../ui/dialog.js';
import { TextField } from '../ui/fields.js';
import { required, useForm } from '../ui/form.js';
import { None, Page } from '../ui/page.js';
import { PrefixList, usePrefixList } from '../ui/prefix-list.js';
import { SecretDialog, type Secrets } from '../ui/secret-dialog.js';
import type { Column } from '../ui/table.js';
import { ClosedPage, Created, NAME_BLAME, NAME_HELP } from './principals.js';
import { UnenforcedNotice } from './unenforced.js';

export const TOKEN_ADVICE = 'The token is the key and the secret together, and is all that a program needs.';

export function secretsOf({
  application,
  secret,
  token,
}: Omit<CreateApplicationResponse, '$typeName'>): Secrets {
  return { Token: token, Key: application?.key ?? '', Secret: secret };
}

const COLUMNS: readonly Column<Application>[] = [
  { title: 'Name', cell: ({ name }) => <a href={links.application(name)}>{name}</a> },
  { title: 'Key', cell: ({ key }) => (key ? <code>{key}</code> : <None />) },
  { title: 'Created', cell: ({ createTimeMs }) => <Created ms={createTimeMs} /> },
  { title: 'Topics', kind: 'number', cell: ({ topicCount }) => formatCount(topicCount) },
];

function CreateDialog({ onClose }: { onClose: () => void }): VNode {
  const [created, setCreated] = useState<CreateApplicationResponse>();
  const form = useForm(
    { name: '' },
    {
      check: { name: required },
      blame: { name: NAME_BLAME },
      submit: async ({ name }, { requestId }) =>
        setCreated(await api.access.createApplication({ name: name.trim(), requestId })),
    },
  );
  const name = created?.application?.name ?? '';

  return created ? (
    <SecretDialog
      title={`The secret of ${name}`}
      secrets={secretsOf(created)}
      advice={TOKEN_ADVICE}
      onClose={() => navigate(links.application(name))}
    />
  ) : (
    <FormDialog
      title="Create an application"
      form={form}
      action="Create"
      isPinned={form.isBusy}
      onClose={onClose}
    >
      <TextField {...form.field('name')} label="Name" placeholder="checkout" help={NAME_HELP} />
    </FormDialog>
  );
}

function Applications(): VNode {
  const [isCreating, setCreating] = useState(false);
  const data = usePrefixList(api.access.listApplications);
  const create = useCaller().admin && (
    <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
      Create application
    </Button>
  );

  return (
    <Page
      title="Applications"
      description="The programs that use the broker. Each has a token, and grants of its own."
      actions={create}
    >
      <UnenforcedNotice />
      <PrefixList label="Applications" data={data} rowsOf={(page) => page.applications} columns={COLUMNS} />
      {isCreating && <CreateDialog onClose={() => setCreating(false)} />}
    </Page>
  );
}

export function ApplicationList(): VNode {
  return useCaller().managesAnything ? <Applications /> : <ClosedPage title="Applications" takes="manage" />;
}
