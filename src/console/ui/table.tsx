// A table, and the pager below it.

import { type ComponentChildren, Fragment, type VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { hrefWith, useQuery } from '../shell/router.js';
import { Button } from './button.js';

const MAX_REMEMBERED_PAGES = 1000;

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ComponentChildren;

  /** `fill` takes the spare width and cuts its text short. `actions` hides the title. Default: text on one line. */
  readonly kind?: 'number' | 'actions' | 'fill' | 'wrap' | 'center';

  /** Leaves it out on a narrow screen. */
  readonly minor?: boolean;
}

interface TableProps<Row> {
  /** The table's name for assistive technology. */
  readonly label: string;
  readonly columns: readonly Column<Row>[];
  readonly rows: readonly Row[];
  readonly keyOf: (row: Row) => string | number;

  /** Stands in for a table without rows. */
  readonly empty?: VNode;

  /** What to show below a row, across all columns, if anything. */
  readonly detailOf?: (row: Row) => ComponentChildren;
}

export function Table<Row>({ label, columns, rows, keyOf, empty, detailOf }: TableProps<Row>): VNode {
  const classOf = ({ kind, minor }: Column<Row>): string =>
    `${kind ? `cell-${kind}` : ''} ${minor ? 'minor' : ''}`;

  if (rows.length === 0 && empty) {
    return empty;
  }

  return (
    <div class="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.title} scope="col" class={classOf(column)}>
                <span class={column.kind === 'actions' ? 'unseen' : undefined}>{column.title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => {
            const detail = detailOf?.(row);

            return (
              <Fragment key={keyOf(row)}>
                <tr>
                  {columns.map((column) => (
                    <td key={column.title} class={classOf(column)}>
                      {column.cell(row)}
                    </td>
                  ))}
                </tr>
                {detail && (
                  <tr class="detail">
                    <td colSpan={columns.length}>
                      <div>{detail}</div>
                    </td>
                  </tr>
                )}
              </Fragment>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}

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

  /** A summary, such as a count. */
  readonly children?: ComponentChildren;
}

export function Pager({ name = 'page', next, children }: PagerProps): VNode | null {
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
