// Decides between the sign-in page and the console, and draws the view that the URL names.

import type { VNode } from 'preact';
import { useEffect, useErrorBoundary, useLayoutEffect } from 'preact/hooks';
import { TowpathError } from '../../base/error.js';
import { accessRoutes } from '../access/routes.js';
import { post, session } from '../data/api.js';
import { CallerContext, loadCaller } from '../data/caller.js';
import { useStore } from '../data/store.js';
import { useData } from '../data/use-data.js';
import { groupRoutes } from '../groups/routes.js';
import { overviewRoutes } from '../overview/routes.js';
import { quotaRoutes } from '../quotas/routes.js';
import { subscriptionRoutes } from '../subscriptions/routes.js';
import { topicRoutes } from '../topics/routes.js';
import { Confirmations } from '../ui/dialog.js';
import { Failure, Loading, NotFound } from '../ui/loaded.js';
import { Toasts } from '../ui/toast.js';
import { Frame } from './frame.js';
import { useUrl, viewOf } from './router.js';
import { maySkipSignIn, SignIn } from './sign-in.js';

const ROUTES = [
  ...overviewRoutes,
  ...topicRoutes,
  ...subscriptionRoutes,
  ...groupRoutes,
  ...accessRoutes,
  ...quotaRoutes,
];
const CALLER_POLL_MS = 30_000;

function View(): VNode {
  const { pathname } = useUrl();
  const [fault, reset] = useErrorBoundary((error) => reportError(error)) as [unknown, () => void];

  useEffect(() => (fault === undefined ? undefined : reset()), [pathname]);

  return fault === undefined ? (
    (viewOf(ROUTES, pathname) ?? <NotFound />)
  ) : (
    <Failure error={TowpathError.from(fault)} retry={reset} />
  );
}

function SignedIn(): VNode {
  const { value: caller, error, reload } = useData(loadCaller, [], { pollMs: CALLER_POLL_MS });

  useLayoutEffect(() => maySkipSignIn.set(caller?.credentialsOptional ?? false), [caller]);

  if (caller === undefined) {
    return <main class="gate">{error ? <Failure error={error} retry={reload} /> : <Loading />}</main>;
  }

  return (
    <CallerContext.Provider value={caller}>
      <Frame>
        <View />
      </Frame>
      <Confirmations />
    </CallerContext.Provider>
  );
}

async function findSession(signal: AbortSignal): Promise<void> {
  const { needsSignIn } = (await post('/console/session', '', { signal })) as { needsSignIn: boolean };

  maySkipSignIn.set(!needsSignIn);
  session.set(needsSignIn ? 'closed' : 'open');
}

function Starting(): VNode {
  const { error, reload } = useData(findSession, []);

  return <main class="gate">{error ? <Failure error={error} retry={reload} /> : <Loading />}</main>;
}

export function App(): VNode {
  const state = useStore(session);

  return (
    <>
      {state === 'unknown' && <Starting />}
      {state === 'open' && <SignedIn />}
      {(state === 'closed' || state === 'ended') && <SignIn hasEnded={state === 'ended'} />}
      <Toasts />
    </>
  );
}
