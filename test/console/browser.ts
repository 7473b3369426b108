// Drives the Chromium on PATH, and fails a test for anything that a page should never do.

import { spawnSync } from 'node:child_process';
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { needs } from '../e2e/outside-programs.js';

/** The headless shell is the same engine at half the cost. */
const FIND_CHROMIUM =
  'command -v chromium-headless-shell || command -v chromium || command -v chromium-browser';
const PATIENCE_MS = 30_000;

/** Options for a test that needs a browser. */
export const BROWSER = needs('Chromium', FIND_CHROMIUM);

export function launchBrowser(): Promise<Browser> {
  return chromium.launch({
    executablePath: spawnSync('bash', ['-c', FIND_CHROMIUM], { encoding: 'utf8' }).stdout.trim(),
    args: ['--disable-gpu', '--disable-quic', '--no-proxy-server'],

    // Signals are the caller's, which also has nodes to stop.
    handleSIGINT: false,
    handleSIGHUP: false,
  });
}

/** One browser profile with one page, and all that went wrong in it. */
export class Visit {
  private readonly seen: string[] = [];
  private readonly expected: { pattern: RegExp; name: string }[] = [];

  private constructor(
    readonly page: Page,
    readonly origin: string,
  ) {}

  static async open(browser: Browser, origin: string, options: BrowserContextOptions = {}): Promise<Visit> {
    const context = await browser.newContext({
      baseURL: origin,
      viewport: { width: 1360, height: 900 },
      permissions: ['clipboard-read', 'clipboard-write'],
      ...options,
    });
    const visit = new Visit(await context.newPage(), origin);

    context.setDefaultTimeout(PATIENCE_MS);
    context.on('weberror', (error) => visit.seen.push(`Uncaught: ${error.error().stack}`));
    context.on('dialog', (dialog) => {
      visit.seen.push(`A script opened a dialog: ${dialog.message()}`);
      void dialog.dismiss();
    });
    context.on('console', (message) => {
      if (message.type() === 'error') {
        visit.seen.push(`${message.text()} at ${message.location().url}`);
      }
    });
    context.on('request', (request) => {
      if (new URL(request.url()).origin !== origin) {
        visit.seen.push(`A request to another origin: ${request.url()}`);
      }
    });
    await context.addInitScript(
      `addEventListener('securitypolicyviolation', (event) => console.error('CSP: ' + event.violatedDirective));`,
    );

    return visit;
  }

  /** The browser logs each refusal as an error. Name one by its call and status, and it must then happen. */
  expectRefusal(call: string, status: number): void {
    this.expectError(
      new RegExp(`^Failed to load resource: .* ${status} .*/${call}$`),
      `${call} with ${status}`,
    );
  }

  expectError(pattern: RegExp, name = String(pattern)): void {
    this.expected.push({ pattern, name });
  }

  get faults(): string[] {
    const unexpected = this.seen.filter((line) => !this.expected.some(({ pattern }) => pattern.test(line)));
    const missing = this.expected.filter(({ pattern }) => !this.seen.some((line) => pattern.test(line)));

    return [...unexpected, ...missing.map(({ name }) => `Expected, but not seen: ${name}`)];
  }

  /** Fills in the sign-in page, which must be on show or on its way. */
  async signIn(name: string, password: string): Promise<void> {
    await this.page.getByLabel('User name').fill(name);
    await this.page.getByLabel('Password').fill(password);
    await this.page.getByRole('button', { name: 'Sign in' }).click();
    await this.page.locator('.frame').waitFor();
  }

  /** What is read out after a field's label: its error, and then its help. It waits for an error. */
  async errorAt(label: string): Promise<string> {
    const field = this.page
      .getByLabel(label, { exact: true })
      .and(this.page.locator('[aria-invalid="true"]'));

    return this.page.locator(`[id="${await field.getAttribute('aria-describedby')}"]`).innerText();
  }

  clipboard(): Promise<string> {
    return this.page.evaluate('navigator.clipboard.readText()');
  }

  async close(): Promise<void> {
    await this.page.context().close();
  }
}
