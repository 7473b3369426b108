// The views that `screenshots.ts` photographs.

import type { Page } from 'playwright-core';

export interface Scene {
  readonly name: string;
  readonly path: string;

  /** Default: `admin`. Null for nobody. */
  readonly user?: string | null;

  /** What to do on the page first, such as opening a dialog. */
  readonly prepare?: (page: Page) => Promise<unknown>;
}

export const SCENES: readonly Scene[] = [
  { name: 'sign-in', path: '/', user: null },
  { name: 'overview', path: '/' },
  { name: 'topics', path: '/topics' },
];
