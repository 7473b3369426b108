// The roles, and one role's users and grants.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Role } from '../../gen/towpath/v1/access_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { navigate } from '../shell/router.js';
import { Button } from '../ui/button.js';
import { FormDialog } from '../ui/dialog.js';
import { TextField } from '../ui/fields.js';
import { required, useForm } from '../ui/form.js';
import { Loaded } from '../ui/loaded.js';
import { Card, Notice, Page } from '../ui/page.js';
import { PrefixList, usePrefixList } from '../ui/prefix-list.js';
import type { Column } from '../ui/table.js';
import { toast } from '../ui/toast.js';
import { GrantsCard } from './grants-card.js';
import { ADMIN, ClosedPage, DeleteButton, NAME_BLAME, NAME_HELP, NameLinks } from './principals.js';
import { UnenforcedNotice } from './unenforced.js';

const MAX_LISTED_USERS = 8;

const NAME_COLUMN: Column<Role> = {
  title: 'Name',
  cell: ({ name }) => <a href={links.role(name)}>{name}</a>,
};
const USERS_COLUMN: Column<Role> = {
  title: 'Users',
  kind: 'wrap',
  cell: ({ users }) => (
    <>
      <NameLinks names={users.slice(0, MAX_LISTED_USERS)} hrefOf={links.user} none="Nobody" />
      {users.length > MAX_LISTED_USERS && ` and ${users.length - MAX_LISTED_USERS} more`}
    </>
  ),
};

function CreateDialog({ onClose }: { onClose: () => void }): VNode {
  const form = useForm(
    { name: '' },
    {
      check: { name: required },
      blame: { name: NAME_BLAME },

      async submit(typed, { requestId }) {
        const name = typed.name.trim();

        await api.access.createRole({ name, requestId });
        toast(`Created ${name}.`);
        navigate(links.role(name));
      },
    },
  );

  return (
    <FormDialog title="Create a role" form={form} action="Create" onClose={onClose}>
      <TextField {...form.field('name')} label="Name" placeholder="support" help={NAME_HELP} />
    </FormDialog>
  );
}

function Roles(): VNode {
  const { admin } = useCaller();
  const [isCreating, setCreating] = useState(false);
  const data = usePrefixList(api.access.listRoles);
  const create = admin && (
    <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
      Create role
    </Button>
  );

  return (
    <Page title="Roles" description="A role holds grants, and passes them on to its users." actions={create}>
      <UnenforcedNotice />
      <PrefixList
        label="Roles"
        data={data}
        rowsOf={(page) => page.roles}
        columns={admin ? [NAME_COLUMN, USERS_COLUMN] : [NAME_COLUMN]}
      />
      {isCreating && <CreateDialog onClose={() => setCreating(false)} />}
    </Page>
  );
}

export function RoleList(): VNode {
  return useCaller().managesAnything ? <Roles /> : <ClosedPage title="Roles" takes="manage" />;
}

function Details({ name }: { name: string }): VNode {
  const { admin } = useCaller();
  const data = useData((signal) => api.access.getRole({ name }, { signal }), [name]);
  const role = data.value?.role;
  const remove = admin && role && name !== ADMIN && (
    <DeleteButton
      noun="role"
      name={name}
      refusal={false}
      remove={(requestId) => api.access.deleteRole({ name, requestId })}
    >
      Its grants go, and it is taken from {plural(role.users.length, 'user')}.
    </DeleteButton>
  );

  return (
    <Page title={name} crumbs={[{ label: 'Roles', href: '/roles' }]} actions={remove}>
      <UnenforcedNotice />
      <Loaded data={data}>
        {() => (
          <>
            {name === ADMIN ? (
              <Notice>This role is built in. It may do everything, and takes no grants.</Notice>
            ) : (
              <GrantsCard kind="role" name={name} />
            )}
            {admin && (
              <Card title="Users" description="A role is given and taken on the user's page.">
                <div>
                  <NameLinks names={role?.users ?? []} hrefOf={links.user} none="Nobody has this role yet." />
                </div>
              </Card>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}

export function RolePage({ name }: { name: string }): VNode {
  return useCaller().managesAnything ? <Details name={name} /> : <ClosedPage title={name} takes="manage" />;
}
