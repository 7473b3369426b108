// What the calls that list have in common.

import { CALL_RULES, type CallOptions, RULES } from '../options.js';

export interface ListOptions extends CallOptions {
  /** Lists only names that begin with this. */
  readonly prefix?: string | undefined;

  /** Called once if the cluster has no quorum, so that the list may be out of date. */
  readonly onStale?: (() => void) | undefined;
}

/** @internal */
export const MAX_PAGE_SIZE = 500;

/** @internal */
export const LIST_RULES = { ...CALL_RULES, prefix: RULES.text, onStale: RULES.callback };

/** @internal */
export async function allPages<Page extends { readonly nextPageToken: string; readonly stale?: boolean }>(
  { onStale }: ListOptions,
  fetchPage: (page: { pageSize: number; pageToken: string }) => Promise<Page>,
): Promise<Page[]> {
  const pages: Page[] = [];
  let pageToken = '';

  do {
    const page = await fetchPage({ pageSize: MAX_PAGE_SIZE, pageToken });

    pages.push(page);
    pageToken = page.nextPageToken;
  } while (pageToken !== '');

  if (pages.some(({ stale }) => stale)) {
    onStale?.();
  }

  return pages;
}
