// The states of a view before it has something to show: loading, empty and failed.

import type { ComponentChildren, VNode } from 'preact';
import { useContext } from 'preact/hooks';
import type { TowpathError } from '../../base/error.js';
import { inConsoleWords } from '../data/refusal.js';
import type { Data } from '../data/use-data.js';
import { Button } from './button.js';
import { Icon, type IconName } from './icon.js';
import { Notice, Outdated, useTitle } from './page.js';

export function Loading(): VNode {
  return (
    <div class="loading" role="status" aria-label="Loading">
      <span />
      <span />
      <span />
    </div>
  );
}

interface EmptyProps {
  readonly title: string;
  readonly icon?: IconName;
  readonly action?: ComponentChildren;
  readonly children?: ComponentChildren;
}

export function Empty({ title, icon = 'inbox', action, children }: EmptyProps): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children && <p class="muted">{children}</p>}
      {action}
    </div>
  );
}

/** For a view that the caller's grants do not cover. Say what it takes. */
export function Forbidden({ children }: { children: ComponentChildren }): VNode {
  return (
    <Empty icon="lock" title="You may not see this">
      {children}
    </Empty>
  );
}

export function NotFound(): VNode {
  useTitle('No such page');

  return (
    <Empty icon="search" title="No such page" action={<Button href="/">Go to the overview</Button>}>
      The link may be mistyped, or from another release.
    </Empty>
  );
}

export function Failure({ error, retry }: { error: TowpathError; retry: () => unknown }): VNode {
  const isMissing = error.reason.endsWith('_NOT_FOUND');
  const text = inConsoleWords(error.message);

  return (
    <div role="alert">
      {error.reason === 'PERMISSION_DENIED' ? (
        <Forbidden>{text}</Forbidden>
      ) : (
        <Empty
          icon={isMissing ? 'search' : 'alert'}
          title={isMissing ? 'Not found' : 'This could not be loaded'}
          action={
            <Button icon="refresh" onClick={retry}>
              Try again
            </Button>
          }
        >
          {text}
        </Empty>
      )}
    </div>
  );
}

interface LoadedProps<T> {
  readonly data: Data<T>;
  readonly children: (value: T) => ComponentChildren;
}

/** Draws its children once there is a value. For an empty list, give the `Table` an `Empty`. */
export function Loaded<T>({ data: { value, error, reload }, children }: LoadedProps<T>): VNode {
  const isWithinOutdated = useContext(Outdated);

  if (value === undefined) {
    return error ? <Failure error={error} retry={reload} /> : <Loading />;
  }

  return (
    <Outdated.Provider value={isWithinOutdated || error !== undefined}>
      {error && !isWithinOutdated && (
        <Notice tone="warn">This is no longer up to date. {inConsoleWords(error.message)}</Notice>
      )}
      {children(value)}
    </Outdated.Provider>
  );
}
