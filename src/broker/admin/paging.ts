// Cuts a list into pages. A page token is the last key of the page before, so paging holds while items come and go.

import { quote, TowpathError } from '../../base/error.js';

const DEFAULT_PAGE_SIZE = 100;
export const MAX_PAGE_SIZE = 500;

export function badPageToken(pageToken: string): TowpathError {
  return new TowpathError(
    'INVALID_ARGUMENT',
    `${quote(pageToken)} is not a page token. Use that of the page before.`,
  );
}

export function pageSizeOf({ pageSize }: { readonly pageSize: number }): number {
  return Math.min(pageSize || DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE);
}

export function pageOf<T>(
  all: readonly T[],
  keyOf: (item: T) => string,
  request: { readonly pageSize: number; readonly pageToken: string },
): { items: T[]; nextPageToken: string } {
  const rest = all
    .filter((item) => keyOf(item) > request.pageToken)
    .sort((left, right) => (keyOf(left) < keyOf(right) ? -1 : 1));
  const items = rest.slice(0, pageSizeOf(request));
  const last = items.at(-1);

  return { items, nextPageToken: last !== undefined && rest.length > items.length ? keyOf(last) : '' };
}

export function pageByName<T extends { readonly name: string }>(
  all: readonly T[],
  request: { readonly prefix: string; readonly pageSize: number; readonly pageToken: string },
): { items: T[]; nextPageToken: string } {
  return pageOf(
    all.filter(({ name }) => name.startsWith(request.prefix)),
    ({ name }) => name,
    request,
  );
}
