// The parts that a view is laid out with. Also see the classes `stack`, `row`, `toolbar` and `columns`.

import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useEffect } from 'preact/hooks';
import { formatRelative, formatTime } from '../data/format.js';
import { Icon } from './icon.js';

export type Tone = 'neutral' | 'info' | 'good' | 'warn' | 'bad';

/** True around an answer that could not be refreshed. Nothing in it may then say that all is well now. */
export const Outdated = createContext(false);

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Towpath`;
  }, [title]);
}

interface PageProps {
  readonly title: string;

  /** Default: the title. */
  readonly heading?: ComponentChildren;

  /** The views above this one. */
  readonly crumbs?: readonly { readonly label: string; readonly href: string }[];
  readonly badges?: ComponentChildren;
  readonly description?: ComponentChildren;
  readonly actions?: ComponentChildren;
  readonly children?: ComponentChildren;
}

export function Page({ title, heading, crumbs, badges, description, actions, children }: PageProps): VNode {
  useTitle(title);

  return (
    <div class="page stack">
      <div class="page-head">
        <div class="page-title">
          {crumbs && (
            <nav class="crumbs" aria-label="Breadcrumbs">
              {crumbs.map(({ label, href }) => (
                <a key={href} href={href}>
                  {label}
                </a>
              ))}
            </nav>
          )}
          <div class="row">
            <h1>{heading ?? title}</h1>
            {badges}
          </div>
          {description && <p class="muted">{description}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </div>
      {children}
    </div>
  );
}

interface CardProps {
  readonly title?: string;
  readonly description?: ComponentChildren;
  readonly actions?: ComponentChildren;

  /** Lets a table reach the card's edges. */
  readonly flush?: boolean;
  readonly children?: ComponentChildren;
}

export function Card({ title, description, actions, flush, children }: CardProps): VNode {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <div class="card-head">
          <div>
            <h2>{title}</h2>
            {description && <p class="muted">{description}</p>}
          </div>
          {actions && <div class="row">{actions}</div>}
        </div>
      )}
      <div class={flush ? 'card-flush' : 'card-body stack'}>{children}</div>
    </section>
  );
}

export function Badge({ tone = 'neutral', children }: { tone?: Tone; children: ComponentChildren }): VNode {
  const isOutdated = useContext(Outdated);

  return <span class={`badge ${isOutdated && tone === 'good' ? 'neutral' : tone}`}>{children}</span>;
}

export function Notice({
  tone = 'info',
  children,
}: {
  tone?: Tone;
  children: ComponentChildren;
}): VNode | null {
  const isOutdated = useContext(Outdated);
  const icon = tone === 'good' ? 'good' : tone === 'warn' || tone === 'bad' ? 'alert' : 'info';

  return isOutdated && tone === 'good' ? null : (
    <div class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon name={icon} />
      <div>{children}</div>
    </div>
  );
}

/** For an answer whose `stale` is set. */
export function StaleNotice(): VNode {
  return (
    <Notice tone="warn">The cluster has no quorum, so this may be out of date, and changes will fail.</Notice>
  );
}

/** Names and their values. A value that is `undefined` or `false` leaves its row out. */
export function Facts({ facts }: { facts: Readonly<Record<string, ComponentChildren>> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(facts)
        .filter(([, value]) => value !== undefined && value !== false)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

export interface Stat {
  readonly label: string;
  readonly value: ComponentChildren;
  readonly note?: ComponentChildren;
  readonly tone?: 'warn' | 'bad' | undefined;
}

/** A strip of headline figures. */
export function Stats({ stats }: { stats: readonly Stat[] }): VNode {
  const shown = useContext(Outdated)
    ? stats.map(({ label }): Stat => ({ label, value: <None>Unknown</None> }))
    : stats;

  return (
    <dl class="stats card">
      {shown.map(({ label, value, note, tone = 'neutral' }) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd class={`stat-value text-${tone}`}>{value}</dd>
          {note && <dd class="muted">{note}</dd>}
        </div>
      ))}
    </dl>
  );
}

/** Stands where a value is absent. */
export function None({ children = '–' }: { children?: string }): VNode {
  return <span class="muted">{children}</span>;
}

interface TimeProps {
  readonly ms: number | bigint;

  /** Default: to the second. */
  readonly as?: 'relative' | 'precise';
}

export function Time({ ms, as }: TimeProps): VNode {
  const isRelative = as === 'relative';

  return (
    <time title={isRelative ? formatTime(ms) : formatRelative(ms)}>
      {isRelative ? formatRelative(ms) : formatTime(ms, as === 'precise')}
    </time>
  );
}
