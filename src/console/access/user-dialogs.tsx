// The dialogs that create a user, and change one's roles or password.

import type { VNode } from 'preact';
import type { User } from '../../gen/towpath/v1/access_pb.js';
import { api, listAll, session } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { navigate } from '../shell/router.js';
import { FormDialog } from '../ui/dialog.js';
import { TextField } from '../ui/fields.js';
import { type Binding, type FormOptions, insist, required, useForm } from '../ui/form.js';
import { NamesField } from '../ui/names-field.js';
import { Notice } from '../ui/page.js';
import { toast } from '../ui/toast.js';
import { useEdit } from '../ui/use-edit.js';
import { ADMIN, NAME_BLAME, NAME_HELP } from './principals.js';

const NO_PASSWORD = { password: '', repeated: '' };
const PASSWORD_BLAME = /A password must/;
const ROLES_BLAME = /^ROLE_NOT_FOUND|at most \d+ roles/;

const PASSWORD_CHECKS: FormOptions<typeof NO_PASSWORD>['check'] = {
  password: required,
  repeated: (text, { password }) => insist(text === password, 'The two passwords differ.'),
};

interface UserDialogProps {
  readonly user: User;
  readonly onClose: () => void;
}

function PasswordFields({ password, repeated }: Record<keyof typeof NO_PASSWORD, Binding<string>>): VNode {
  return (
    <>
      <TextField
        {...password}
        label="New password"
        type="password"
        autocomplete="new-password"
        help="At least 8 characters."
      />
      <TextField {...repeated} label="Repeat it" type="password" autocomplete="new-password" />
    </>
  );
}

function RolesField(binding: Binding<string[]>): VNode {
  const { value: names } = useData(
    (signal) =>
      listAll(
        (pageToken) => api.access.listRoles({ pageSize: 500, pageToken }, { signal }),
        (page) => page.roles.map(({ name }) => name),
      ),
    [],
    { pollMs: 0 },
  );

  return (
    <NamesField
      {...binding}
      label="Roles"
      suggestions={names}
      help="A user may do what any of its roles may. The role admin may do everything."
    />
  );
}

export function CreateUserDialog({ onClose }: { onClose: () => void }): VNode {
  const form = useForm(
    { name: '', ...NO_PASSWORD, roles: [] as string[] },
    {
      check: { name: required, ...PASSWORD_CHECKS },
      blame: { name: NAME_BLAME, password: PASSWORD_BLAME, roles: ROLES_BLAME },

      async submit({ password, roles, ...typed }, { requestId }) {
        const name = typed.name.trim();

        await api.access.createUser({ name, password, roles, requestId });
        toast(`Created ${name}.`);
        navigate(links.user(name));
      },
    },
  );
  const { field } = form;

  return (
    <FormDialog title="Create a user" form={form} action="Create" onClose={onClose}>
      <TextField {...field('name')} label="Name" help={NAME_HELP} />
      <PasswordFields password={field('password')} repeated={field('repeated')} />
      <RolesField {...field('roles')} />
    </FormDialog>
  );
}

export function RolesDialog({
  user: { name, roles },
  onClose,
  onSaved,
}: UserDialogProps & { onSaved: () => Promise<void> }): VNode {
  const caller = useCaller();
  const form = useEdit(roles, {
    blame: { roles: ROLES_BLAME },
    conflict: `The roles of ${name} were changed meanwhile.`,
    valuesOf: (names) => ({ roles: names }),
    reread: async () => (await api.access.getUser({ name })).user?.roles ?? [],

    async save({ roles: names }, read, { requestId }) {
      await api.access.updateUser({ name, roles: { names }, expectedRoles: { names: read }, requestId });
      await onSaved();
      toast(`Saved the roles of ${name}.`);
      onClose();
    },
  });

  return (
    <FormDialog title={`Roles of ${name}`} form={form} action="Save" onClose={onClose}>
      <RolesField {...form.field('roles')} />
      {name === caller.name && !form.values.roles.includes(ADMIN) && (
        <Notice tone="warn">Without the role admin, you cannot give it back to yourself.</Notice>
      )}
    </FormDialog>
  );
}

export function PasswordDialog({ user: { name }, onClose }: UserDialogProps): VNode {
  const caller = useCaller();
  const isOwn = caller.accessControl && name === caller.name;
  const form = useForm(
    { current: '', ...NO_PASSWORD },
    {
      check: { current: (text) => isOwn && required(text), ...PASSWORD_CHECKS },
      blame: { current: /^(UNAUTHENTICATED|SIGN_IN_THROTTLED)/, password: PASSWORD_BLAME },

      async submit({ current, password }, { requestId }) {
        await api.access.updateUser(
          { name, password, requestId },
          isOwn ? { token: `${name}:${current}` } : {},
        );
        toast(
          isOwn ? 'Your password is changed. Sign in with the new one.' : `Changed the password of ${name}.`,
        );
        onClose();

        if (isOwn) {
          session.set('closed');
        }
      },
    },
  );
  const { field } = form;

  return (
    <FormDialog title={`Password of ${name}`} form={form} action="Change password" onClose={onClose}>
      <p>A new password signs {isOwn ? 'you' : name} out everywhere.</p>
      {isOwn && (
        <TextField
          {...field('current')}
          label="Current password"
          type="password"
          autocomplete="current-password"
        />
      )}
      <PasswordFields password={field('password')} repeated={field('repeated')} />
    </FormDialog>
  );
}
