// What the views of applications, users and roles have in common.

import type { ComponentChildren, VNode } from 'preact';
import { navigate } from '../shell/router.js';
import { Button } from '../ui/button.js';
import { confirm } from '../ui/dialog.js';
import { Forbidden } from '../ui/loaded.js';
import { None, Page, Time } from '../ui/page.js';
import { toast } from '../ui/toast.js';

/** The name of the built-in user, and of the built-in role. */
export const ADMIN = 'admin';

export const NAME_HELP = 'A letter or digit, then letters, digits and . _ @ -';
export const NAME_BLAME = /^(NAME_TAKEN|INVALID_NAME)/;

/** In place of a view that would be refused. Asking anyway would put a denial in the audit log. */
export function ClosedPage({ title, takes }: { title: string; takes: 'admin' | 'manage' }): VNode {
  return (
    <Page title={title}>
      <Forbidden>
        This takes {takes === 'admin' ? 'the role admin' : 'a manage grant on some topic'}.
      </Forbidden>
    </Page>
  );
}

export function Created({ ms }: { ms: bigint }): VNode {
  return ms === 0n ? <None>Built in</None> : <Time ms={ms} />;
}

export function NameLinks({
  names,
  hrefOf,
  none,
}: {
  names: readonly string[];
  hrefOf: (name: string) => string;
  none: string;
}): VNode {
  return names.length === 0 ? (
    <None>{none}</None>
  ) : (
    <>
      {names.flatMap((name, place) => [
        place > 0 && ', ',
        <a key={name} href={hrefOf(name)}>
          {name}
        </a>,
      ])}
    </>
  );
}

interface DeleteButtonProps {
  readonly noun: 'application' | 'user' | 'role';
  readonly name: string;
  readonly remove: (requestId: string) => Promise<unknown>;

  /** Why it cannot be deleted, if so. */
  readonly refusal: string | false;

  /** What goes with it. */
  readonly children: ComponentChildren;
}

export function DeleteButton({ noun, name, remove, refusal, children }: DeleteButtonProps): VNode {
  const ask = (): void =>
    confirm({
      title: `Delete the ${noun} ${name}?`,
      body: <p>{children} This cannot be undone.</p>,
      action: 'Delete',
      danger: true,

      async run({ requestId }) {
        await remove(requestId);
        toast(`Deleted ${name}.`);
        navigate(`/${noun}s`);
      },
    });

  return (
    <Button kind="danger" disabled={refusal} onClick={ask}>
      Delete
    </Button>
  );
}
