// The users, and one user's page. Those who are no admins see only their own.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Grant, User } from '../../gen/towpath/v1/access_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { Button } from '../ui/button.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Badge, Card, Facts, Page } from '../ui/page.js';
import { PrefixList, usePrefixList } from '../ui/prefix-list.js';
import type { Column } from '../ui/table.js';
import { GrantTable, useGrantPage } from './grants-card.js';
import { ADMIN, ClosedPage, Created, DeleteButton, NameLinks } from './principals.js';
import { UnenforcedNotice } from './unenforced.js';
import { CreateUserDialog, PasswordDialog, RolesDialog } from './user-dialogs.js';

const COLUMNS: readonly Column<User>[] = [
  { title: 'Name', cell: ({ name }) => <a href={links.user(name)}>{name}</a> },
  {
    title: 'Roles',
    kind: 'wrap',
    cell: ({ roles }) => <NameLinks names={roles} hrefOf={links.role} none="No roles" />,
  },
  {
    title: 'Created',
    kind: 'number',
    cell: ({ createTimeMs }) => <Created ms={createTimeMs} />,
  },
];

const ROLE_COLUMN: Column<Grant> = { title: 'Through', cell: ({ grantee }) => grantee?.kind.value };

function Users(): VNode {
  const [isCreating, setCreating] = useState(false);
  const data = usePrefixList(api.access.listUsers);
  const create = (
    <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
      Create user
    </Button>
  );

  return (
    <Page
      title="Users"
      description="The people who sign in. They get their grants through roles."
      actions={create}
    >
      <UnenforcedNotice />
      <PrefixList label="Users" data={data} rowsOf={(page) => page.users} columns={COLUMNS} />
      {isCreating && <CreateUserDialog onClose={() => setCreating(false)} />}
    </Page>
  );
}

export function UserList(): VNode {
  return useCaller().admin ? <Users /> : <ClosedPage title="Users" takes="admin" />;
}

function UserGrants({ roles }: { roles: readonly string[] }): VNode {
  const isAdmin = roles.includes(ADMIN);
  const data = useGrantPage('role', isAdmin ? [] : roles);
  const empty = isAdmin ? (
    <Empty icon="shield" title="May do everything">
      The role admin needs no grants.
    </Empty>
  ) : (
    <Empty icon="lock" title="No grants">
      This user can sign in, and do nothing more until a role brings a grant.
    </Empty>
  );

  return (
    <Card title="Grants" description="A user may do what any of its roles may." flush>
      <GrantTable data={data} lastColumn={ROLE_COLUMN} empty={empty} />
    </Card>
  );
}

function Actions({ user, onChanged }: { user: User; onChanged: () => Promise<void> }): VNode {
  const { name } = user;
  const caller = useCaller();
  const [dialog, setDialog] = useState<'roles' | 'password'>();
  const onClose = (): void => setDialog(undefined);
  const isBuiltIn = name === ADMIN;

  return (
    <>
      {caller.admin && !isBuiltIn && <Button onClick={() => setDialog('roles')}>Edit roles</Button>}
      {!isBuiltIn && <Button onClick={() => setDialog('password')}>Change password</Button>}
      {caller.admin && <Button href={links.audit(name)}>Activity</Button>}
      {caller.admin && !isBuiltIn && (
        <DeleteButton
          noun="user"
          name={name}
          refusal={name === caller.name && 'Another admin must delete you'}
          remove={(requestId) => api.access.deleteUser({ name, requestId })}
        >
          The user is signed out everywhere. Subscriptions that the user created wait until someone takes them
          over.
        </DeleteButton>
      )}
      {dialog === 'roles' && <RolesDialog user={user} onClose={onClose} onSaved={onChanged} />}
      {dialog === 'password' && <PasswordDialog user={user} onClose={onClose} />}
    </>
  );
}

function Details({ name }: { name: string }): VNode {
  const caller = useCaller();
  const data = useData((signal) => api.access.getUser({ name }, { signal }), [name]);
  const user = data.value?.user;

  return (
    <Page
      title={name}
      crumbs={caller.admin ? [{ label: 'Users', href: '/users' }] : undefined}
      badges={name === caller.name && <Badge tone="info">You</Badge>}
      actions={user && <Actions user={user} onChanged={data.reload} />}
    >
      <UnenforcedNotice />
      <Loaded data={data}>
        {() =>
          user && (
            <>
              <Card title="Account">
                <Facts
                  facts={{
                    Roles: caller.managesAnything ? (
                      <NameLinks names={user.roles} hrefOf={links.role} none="No roles" />
                    ) : (
                      user.roles.join(', ') || 'No roles'
                    ),
                    Password: name === ADMIN && (
                      <>
                        In each node's <code>--admin-password-file</code>. To change it, edit the files and
                        restart the nodes.
                      </>
                    ),
                    Created: <Created ms={user.createTimeMs} />,
                  }}
                />
              </Card>
              <UserGrants roles={user.roles} />
            </>
          )
        }
      </Loaded>
    </Page>
  );
}

export function UserPage({ name }: { name: string }): VNode {
  const caller = useCaller();

  return caller.admin || name === caller.name ? (
    <Details name={name} />
  ) : (
    <ClosedPage title={name} takes="admin" />
  );
}
