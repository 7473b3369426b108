// What surrounds every view: the navigation, the caller, and the switches for the theme and the session.

import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { post, session } from '../data/api.js';
import { type Caller, useCaller } from '../data/caller.js';
import { useStore } from '../data/store.js';
import { Button, IconButton } from '../ui/button.js';
import { Icon, type IconName } from '../ui/icon.js';
import { attempt, toast } from '../ui/toast.js';
import { links } from './links.js';
import logo from './logo.svg';
import { useUrl } from './router.js';
import { switchTheme, theme } from './theme.js';

const SIGN_OUT_TIMEOUT_MS = 3000;

interface Section {
  readonly href: string;
  readonly label: string;
  readonly icon: IconName;
  readonly isFor?: (caller: Caller) => boolean;
}

const SECTIONS: readonly Section[] = [
  { href: '/', label: 'Overview', icon: 'pulse' },
  { href: '/topics', label: 'Topics', icon: 'tree' },
  { href: '/subscriptions', label: 'Subscriptions', icon: 'inbox' },
  { href: '/groups', label: 'Kafka groups', icon: 'users' },
  { href: '/applications', label: 'Applications', icon: 'box', isFor: (caller) => caller.managesAnything },
  { href: '/quotas', label: 'Quotas', icon: 'gauge', isFor: (caller) => caller.admin },
  { href: '/users', label: 'Users', icon: 'user', isFor: (caller) => caller.admin },
  { href: '/roles', label: 'Roles', icon: 'shield', isFor: (caller) => caller.managesAnything },
  { href: '/audit', label: 'Audit log', icon: 'list', isFor: (caller) => caller.admin },
];

async function signOut(): Promise<void> {
  const { ended } = (await post('/console/sign-out', '', { timeoutMs: SIGN_OUT_TIMEOUT_MS })) as {
    ended: boolean;
  };

  session.set('closed');

  if (!ended) {
    toast(
      'This browser has forgotten the session, but the cluster could not end it. It lasts until it expires.',
      'bad',
    );
  }
}

export function Brand(): VNode {
  return (
    <span class="brand">
      <img src={logo} alt="" width={26} height={26} />
      Towpath
    </span>
  );
}

function Account(): VNode {
  const { name, roles, accessControl, credentialsOptional } = useCaller();
  const isDark = useStore(theme) === 'dark';

  return (
    <div class="account">
      {accessControl ? (
        <div class="account-name">
          <a class="clip" href={links.user(name)} title="Your account">
            <strong>{name}</strong>
          </a>
          <span class="clip muted">{roles.join(', ') || 'No roles'}</span>
        </div>
      ) : (
        <div class="account-name">
          <strong class="text-warn">{credentialsOptional ? 'Not signed in' : 'Access control is off'}</strong>
          <span class="muted">
            {credentialsOptional ? 'Access control is optional' : 'Anyone may do anything'}
          </span>
          {credentialsOptional && (
            <Button small onClick={() => session.set('closed')}>
              Sign in
            </Button>
          )}
        </div>
      )}
      <IconButton
        icon={isDark ? 'sun' : 'moon'}
        label={isDark ? 'Switch to light' : 'Switch to dark'}
        onClick={switchTheme}
      />
      {accessControl && <IconButton icon="exit" label="Sign out" onClick={() => attempt(signOut)} />}
    </div>
  );
}

export function Frame({ children }: { children: ComponentChildren }): VNode {
  const caller = useCaller();
  const { pathname, searchParams } = useUrl();
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  const section = `/${pathname.split('/')[1]}`.replace('/new-topic', '/topics');

  // What a page load would do, unless the new view has kept or taken the focus.
  useEffect(() => {
    setMenuOpen(false);

    if (!main.current?.contains(document.activeElement)) {
      main.current?.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
  }, [pathname]);

  useEffect(() => {
    scrollTo(0, 0);
  }, [searchParams.get('page')]);

  return (
    <div class="frame">
      <button class="button skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header class="sidebar" data-open={isMenuOpen}>
        <div class="sidebar-top">
          <a href="/">
            <Brand />
          </a>
          <IconButton
            icon="menu"
            label="Menu"
            expanded={isMenuOpen}
            onClick={() => setMenuOpen(!isMenuOpen)}
          />
        </div>
        <nav aria-label="Main">
          {SECTIONS.filter(({ isFor }) => isFor?.(caller) ?? true).map(({ href, label, icon }) => (
            <a key={href} href={href} aria-current={href === section ? 'page' : undefined}>
              <Icon name={icon} />
              {label}
            </a>
          ))}
        </nav>
        <Account />
      </header>
      <main ref={main} tabIndex={-1}>
        {children}
      </main>
    </div>
  );
}
