// What to say while grants do not hold for everyone.

import type { VNode } from 'preact';
import { useCaller } from '../data/caller.js';
import { Notice } from '../ui/page.js';

/** Undefined once access control is required. */
export function useUnenforced(): string | undefined {
  const { accessControl, credentialsOptional } = useCaller();

  if (credentialsOptional) {
    return 'Access control is still optional, so grants hold only for calls with credentials.';
  }

  return accessControl ? undefined : 'Access control is off, so nothing enforces grants yet.';
}

/** The next step towards access control for everyone. */
export function EnforcingAdvice(): VNode {
  return useCaller().credentialsOptional ? (
    <>
      Once every client has credentials, restart each node with{' '}
      <code>--phase-in access-control=required</code>.
    </>
  ) : (
    <>
      Start every node with <code>--admin-password-file</code> to turn it on.
    </>
  );
}

export function UnenforcedNotice(): VNode | null {
  const unenforced = useUnenforced();

  return unenforced === undefined ? null : (
    <Notice tone="warn">
      {unenforced} <EnforcingAdvice />
    </Notice>
  );
}
