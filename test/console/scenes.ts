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

function click(name: string | RegExp): Scene['prepare'] {
  return (page) => page.getByRole('button', { name, exact: true }).first().click();
}

function shown(selector: string): Scene['prepare'] {
  return (page) => page.locator(selector).first().waitFor();
}

function steps(...all: Scene['prepare'][]): Scene['prepare'] {
  return async (page) => {
    for (const step of all) {
      await step?.(page);
    }
  };
}

export const SCENES: readonly Scene[] = [
  { name: 'sign-in', path: '/', user: null },
  { name: 'overview', path: '/?span=5m' },
  { name: 'overview-own', path: '/', user: 'tom' },
  { name: 'topics', path: '/topics' },
  { name: 'topics-none', path: '/topics?prefix=zebra' },
  { name: 'topic-new', path: '/new-topic?parent=orders', prepare: click('Create topic') },
  { name: 'topic-edit', path: '/topics/orders/edit' },
  { name: 'topic-delete', path: '/topics/orders', prepare: click('Delete') },
  { name: 'topic-summary', path: '/topics/orders' },
  { name: 'topic-subscriptions', path: '/topics/orders/subscriptions' },
  { name: 'topic-charts', path: '/topics/orders/charts?span=5m' },
  { name: 'topic-permissions', path: '/topics/orders.paid/permissions' },
  {
    name: 'topic-grant',
    path: '/topics/orders/permissions',
    prepare: click('Edit the grant of the application warehouse'),
  },
  { name: 'topic-endpoints', path: '/topics/orders/endpoints' },
  { name: 'messages', path: '/topics/orders/messages', prepare: click(/^Message /) },
  { name: 'messages-xml', path: '/topics/shipping.labels/messages?offset=4', prepare: click(/^Message /) },
  { name: 'messages-publish', path: '/topics/inventory/messages', prepare: click('Publish') },
  { name: 'messages-trace', path: '/topics/orders/trace?key=o-48203' },
  { name: 'subscriptions', path: '/subscriptions' },
  { name: 'subscriptions-none', path: '/subscriptions', user: 'priya' },
  {
    name: 'subscription-new',
    path: '/subscriptions/new?topic=orders',
    prepare: click('Create subscription'),
  },
  { name: 'subscription-edit', path: '/subscriptions/orders/partner-erp/edit' },
  { name: 'subscription-pull', path: '/subscriptions/orders/reporting' },
  { name: 'subscription-stuck', path: '/subscriptions/shipping.labels/carrier' },
  {
    name: 'subscription-seek',
    path: '/subscriptions/orders/invoicing',
    prepare: steps(click('Seek'), click('Preview'), shown('table[aria-label="Moves"]')),
  },
  { name: 'subscription-renew', path: '/subscriptions/orders.paid/spring-campaign', prepare: click('Renew') },
  { name: 'subscription-attempts', path: '/subscriptions/orders/partner-erp/attempts' },
  {
    name: 'subscription-dead-letters',
    path: '/subscriptions/orders/partner-erp/dead-letters',
    prepare: click(/^Dead letter /),
  },
  { name: 'subscription-charts', path: '/subscriptions/orders/fraud-check/charts?span=5m' },
  { name: 'applications', path: '/applications' },
  { name: 'application-page', path: '/applications/warehouse' },
  {
    name: 'application-secret',
    path: '/applications/analytics',
    prepare: steps(click('Rotate secret'), click('Rotate'), shown('.snippet')),
  },
  { name: 'application-quota', path: '/applications/warehouse', prepare: click('Edit quota') },
  { name: 'quotas', path: '/quotas' },
  { name: 'users', path: '/users' },
  { name: 'user-new', path: '/users', prepare: click('Create user') },
  { name: 'user-page', path: '/users/maria' },
  { name: 'roles', path: '/roles' },
  { name: 'role-page', path: '/roles/support' },
  { name: 'audit', path: '/audit', prepare: click(/^Details of /) },
];
