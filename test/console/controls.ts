// A page's controls, by the words that a user sees. While a dialog is open, they are those of the dialog.

import type { Page } from 'playwright-core';
import type { Visit } from './browser.js';

const exact = true;

export function controlsOf(page: Page) {
  const front = page.locator('dialog[open], body:not(:has(dialog[open]))');
  const field = (label: string) => front.getByLabel(label, { exact });

  return {
    field,
    fill: (label: string, text: string) => field(label).fill(text),
    choose: (label: string, option: string) => field(label).selectOption({ label: option }),
    click: (name: string | RegExp) => front.getByRole('button', { name, exact }).click(),

    /** Enter twice in quick succession is one press, unless another key comes between. */
    pressEnterAgain: () => page.keyboard.press('Shift').then(() => page.keyboard.press('Enter')),
    follow: (name: string) => page.getByRole('main').getByRole('link', { name, exact }).first().click(),
    see: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    rows: (table: string) => page.getByRole('table', { name: table, exact }).locator('tbody > tr'),
    secret: (name: string) => front.getByRole('group', { name, exact }).locator('pre').innerText(),
  };
}

/** Presses a button, whose call reaches the node and is never answered. */
export async function pressInVain(visit: Visit, button: string, call: string): Promise<void> {
  const { click, see } = controlsOf(visit.page);

  visit.expectError(new RegExp(`ERR_CONNECTION_RESET.*/${call}$`));
  await visit.page.route(`**/${call}`, (route) => route.fetch().then(() => route.abort('connectionreset')), {
    times: 1,
  });
  await click(button);
  await see('It may have taken effect all the same.');
}
