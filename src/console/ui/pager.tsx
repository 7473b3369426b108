// The buttons below a table that turn its pages. The current page lives in the URL.

import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { hrefWith, navigate, useQuery } from '../shell/router.js';
import { Button } from './button.js';

const MAX_REMEMBERED_PAGES = 1000;

/** Tokens only lead forwards, so this remembers which page led to each. After a reload, the way back is to the first. */
const pagesBefore = new Map<string, string>();

/** The button that turned the page. It goes while the page loads, or changes its tag at either end, and the focus with it. */
let turned: { href: string; name: string; place: number } | undefined;

/** For a control that leads to the next page in the pager's stead. Call it once the URL has changed. */
export function handFocusToPager(): void {
  turned = { href: location.href, name: 'page', place: 1 };
}

interface PagerProps {
  /** The query's parameter, for the second list of a view. Default: `page`. */
  readonly name?: string;

  /** The answer's `nextPageToken`. The current page's token is `useQuery('page')`. */
  readonly next: string;

  /**
   * The answer's rows. If a last page has lost them all, the page before takes its place. Leave them out for a log, in
   * which a search may well end on an empty page.
   */
  readonly rows?: readonly unknown[];

  /** A summary, such as a count. */
  readonly children?: ComponentChildren;
}

export function Pager({ name = 'page', next, rows, children }: PagerProps): VNode | null {
  const page = useQuery(name);
  const mainPage = useQuery('page');
  const buttons = useRef<HTMLElement>(null);
  const hrefOfPage = (token: string | undefined): string => hrefWith({ page: mainPage, [name]: token });
  const keyOfPage = (token: string): string => `${name} ${hrefOfPage(token)}`;
  const before = pagesBefore.get(keyOfPage(page));
  const hasPages = page !== '' || next !== '';

  if (pagesBefore.size > MAX_REMEMBERED_PAGES) {
    pagesBefore.clear();
  }

  if (next !== '' && next !== page && !pagesBefore.has(keyOfPage(next))) {
    pagesBefore.set(keyOfPage(next), page);
  }

  // Only a new answer counts, since the empty one may stay on show while the page before loads.
  useLayoutEffect(() => {
    if (rows?.length === 0 && page !== '' && next === '') {
      navigate(hrefOfPage(before), { replace: true });
    }
  }, [rows]);

  useLayoutEffect(() => {
    if (turned?.href !== location.href) {
      turned = undefined;
    } else if (turned.name === name && document.activeElement === document.body) {
      (buttons.current?.children[turned.place] as HTMLElement | undefined)?.focus({ preventScroll: true });
    }
  });

  const onClick = ({ target }: MouseEvent): void => {
    const link = (target as Element).closest('a');

    if (link) {
      turned = { href: link.href, name, place: link.previousElementSibling ? 1 : 0 };
    }
  };

  return hasPages || children ? (
    <div class="pager">
      <span class="muted">{children}</span>
      {hasPages && (
        <nav
          ref={buttons}
          class="row"
          aria-label={name === 'page' ? 'Pages' : `Pages of ${name}`}
          onClick={onClick}
        >
          <Button small href={hrefOfPage(before)} disabled={page === ''}>
            {page !== '' && before === undefined ? 'First' : 'Previous'}
          </Button>
          <Button small href={hrefOfPage(next)} disabled={next === ''}>
            Next
          </Button>
        </nav>
      )}
    </div>
  ) : null;
}

/** The current page of rows that are all at hand, and the `next` for their `Pager`. */
export function usePageOf<Row>(all: readonly Row[], pageSize: number): { rows: Row[]; next: string } {
  const start = Math.max(Number.parseInt(useQuery('page'), 10) || 0, 0);
  const end = start + pageSize;

  return { rows: all.slice(start, end), next: end < all.length ? String(end) : '' };
}
