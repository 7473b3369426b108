// The URL is the console's state: the path names the view and its tab, and the query its filters and page.
// Any `<a href>` within the console is followed without a reload.

import type { VNode } from 'preact';
import { Store, useStore } from '../data/store.js';

export interface Route {
  /** Such as `/topics/:name/:tab?`. A new first level must also be listed in `api/console-files.ts`. */
  readonly path: string;

  /** Takes the path's parameters, in order. An optional one that is absent is empty. */
  readonly render: (...parameters: string[]) => VNode;
}

/** Empty and absent values are left out of the URL. */
type Query = Readonly<Record<string, string | undefined>>;

interface NavigateOptions {
  /** Takes the place of the current entry in the history. Default: false. */
  readonly replace?: boolean;
}

const current = new Store(new URL(location.href));

export function navigate(href: string, { replace = false }: NavigateOptions = {}): void {
  const url = new URL(href, location.href);

  history[replace || url.href === location.href ? 'replaceState' : 'pushState'](null, '', url);
  current.set(url);
}

export function useUrl(): URL {
  return useStore(current);
}

/** One parameter of the query, or an empty string. */
export function useQuery(name: string): string {
  return useUrl().searchParams.get(name) ?? '';
}

/** `hrefOf(['topics', name], { key })`, with everything encoded. */
export function hrefOf(levels: readonly string[], query: Query = {}): string {
  const search = new URLSearchParams(
    Object.entries(query).filter((pair): pair is [string, string] => !!pair[1]),
  );

  return `/${levels.map(encodeURIComponent).join('/')}${search.size > 0 ? `?${search.toString()}` : ''}`;
}

/** The current URL with some parameters changed. Any change but of `page` goes back to the first page. */
export function hrefWith(changes: Query): string {
  const { pathname, searchParams } = current.value;

  return pathname + hrefOf([], { ...Object.fromEntries(searchParams), page: undefined, ...changes }).slice(1);
}

export function setQuery(changes: Query, options?: NavigateOptions): void {
  navigate(hrefWith(changes), options);
}

function parametersOf(route: Route, levels: readonly string[]): string[] | undefined {
  const pattern = route.path.split('/').filter(Boolean);
  const fits = (part: string, place: number): boolean =>
    part.startsWith(':') ? part.endsWith('?') || place < levels.length : part === levels[place];

  return levels.length <= pattern.length && pattern.every(fits)
    ? pattern.flatMap((part, place) => (part.startsWith(':') ? [levels[place] ?? ''] : []))
    : undefined;
}

/** The view of the first route that fits. The node serves no path that cannot be decoded. */
export function viewOf(routes: readonly Route[], path: string): VNode | undefined {
  const levels = path.split('/').filter(Boolean).map(decodeURIComponent);

  for (const route of routes) {
    const parameters = parametersOf(route, levels);

    if (parameters !== undefined) {
      return route.render(...parameters);
    }
  }

  return undefined;
}

function followLink(event: MouseEvent): void {
  const link = (event.target as Element).closest('a');
  const isPlain = event.button === 0 && !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);

  if (
    isPlain &&
    !event.defaultPrevented &&
    link?.origin === location.origin &&
    !link.target &&
    !link.download
  ) {
    event.preventDefault();
    navigate(link.href);
  }
}

/** What to do in place of a step back or forward that would lose something. `proceed` takes the step after all. */
type Guard = (proceed: () => void) => void;

const guards = new Set<Guard>();

/** Until the function that this returns is called, Back and Forward call `instead`. */
export function guardHistory(instead: Guard): () => void {
  guards.add(instead);

  return () => guards.delete(instead);
}

/** As `guardHistory`, and the browser also asks before it unloads. */
export function guardView(instead: Guard): () => void {
  const askFirst = (event: Event): void => event.preventDefault();

  guards.add(instead);
  addEventListener('beforeunload', askFirst);

  return () => {
    guards.delete(instead);
    removeEventListener('beforeunload', askFirst);
  };
}

function followHistory(): void {
  const instead = [...guards].at(-1);

  if (instead === undefined) {
    current.set(new URL(location.href));
  } else {
    // The step cannot be refused, only undone.
    history.pushState(null, '', current.value);
    instead(() => {
      guards.delete(instead);
      history.back();
    });
  }
}

export function startRouter(): void {
  document.addEventListener('click', followLink);
  addEventListener('popstate', followHistory);
}
