// The in-process broker, whose clock a test can move, and a browser for its console. It starts faster than a `Rig`.

import type { Browser } from 'playwright-core';
import { ADMIN_PASSWORD, guardedBrokerWith } from '../cli/broker.js';
import { launchBrowser, Visit } from './browser.js';

/** Its subtests begin signed in as the admin, and fail on any fault in the browser. */
export function visitsTo(browser: Browser, origin: string, password: string) {
  return (parent, name: string, body: (t, visit: Visit) => Promise<void>): Promise<void> =>
    parent.test(name, async (t) => {
      // The tests' certificates come from an authority that no browser knows.
      const visit = await Visit.open(browser, origin, { ignoreHTTPSErrors: true });

      try {
        await visit.page.goto('/topics');
        await visit.signIn('admin', password);
        await body(t, visit);
      } catch (error) {
        t.comment(`${visit.page.url()}\n${await visit.page.locator('body').innerText()}`);
        throw error;
      } finally {
        await visit.close();
        t.strictSame(visit.faults, [], 'the browser saw nothing wrong');
      }
    });
}

export async function startBrokerRig(t, ...topics) {
  const browser = await launchBrowser();

  t.teardown(() => browser.close());

  const parts = await guardedBrokerWith(t, ...topics);

  return {
    ...parts,
    browser,
    visit: visitsTo(browser, `http://${parts.broker.httpAddress}`, ADMIN_PASSWORD),
  };
}
