// A real cluster with access control on, and a browser for its console. Share one among a file's tests:
//
//   test('the topics', BROWSER, async (t) => {
//     const rig = await Rig.start(t);
//
//     await rig.test(t, 'a topic is created', async (t, { page }) => { … rig.client.admin … });
//   });

import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Browser, BrowserContextOptions } from 'playwright-core';
import type { Client } from '../../src/client/index.js';
import { ProcessCluster } from '../e2e/process-cluster.js';
import { launchBrowser, Visit } from './browser.js';

export { BROWSER } from './browser.js';

/** The admin's. Give it to the users that a test creates too, and `user` signs them in. */
export const PASSWORD = 'mind the écluse';

export interface VisitOptions extends BrowserContextOptions {
  /** Who is signed in, or null for nobody. Default: `admin`. */
  readonly user?: string | null;

  /** Whose console it is. Default: 1. */
  readonly node?: number;
}

export interface RigOptions {
  readonly nodes?: number;
  readonly serveArguments?: readonly string[];

  /** The zone of each node in turn. Each is then a machine of its own. */
  readonly zones?: readonly string[];
}

export class Rig {
  private constructor(
    readonly cluster: ProcessCluster,

    /** The admin's. */
    readonly client: Client,
    readonly browser: Browser,
    private readonly folder: string,
  ) {}

  /** The caller must close it. */
  static async create({ nodes = 3, serveArguments = [], zones }: RigOptions = {}): Promise<Rig> {
    const folder = await mkdtemp(join(tmpdir(), 'towpath-console-'));
    const passwordFile = join(folder, 'password');

    await writeFile(passwordFile, PASSWORD, { mode: 0o600 });

    const shared = ['--admin-password-file', passwordFile, '--push-allow', '127.0.0.0/8', ...serveArguments];
    const siteOf = (id: number) => (zones ? ['--zone', zones[id - 1], '--machine', `host-${id}`] : []);
    const cluster = await ProcessCluster.create({
      nodes,
      serveArguments: shared,
      credentials: { token: `admin:${PASSWORD}` },
    });

    try {
      cluster.ids.forEach((id) => cluster.spawn(id, undefined, [...shared, ...siteOf(id)]));
      await cluster.whenHealthy();

      return new Rig(cluster, await cluster.connect(), await launchBrowser(), folder);
    } catch (error) {
      await cluster.close();
      await rm(folder, { recursive: true });
      throw error;
    }
  }

  /** It ends with its test. */
  static async start(t, options?: RigOptions): Promise<Rig> {
    const rig = await Rig.create(options);

    t.teardown(() => rig.close());

    return rig;
  }

  origin(node = 1): string {
    return `http://${this.cluster.httpAddress(node)}`;
  }

  /** A new profile, whose page is still blank. */
  async visit({ user = 'admin', node = 1, ...options }: VisitOptions = {}): Promise<Visit> {
    const origin = this.origin(node);
    const visit = await Visit.open(this.browser, origin, options);

    if (user !== null) {
      const authorization = `Basic ${Buffer.from(`${user}:${PASSWORD}`).toString('base64')}`;
      const response = await fetch(`${origin}/console/sign-in`, {
        method: 'POST',
        headers: { origin, authorization },
      });
      const [, name, value] = /^(.*?)=(.*?);/.exec(response.headers.get('set-cookie') ?? '') ?? [];

      if (!response.ok) {
        throw new Error(`${user} cannot sign in: ${await response.text()}`);
      }

      await visit.page
        .context()
        .addCookies([{ name, value, url: origin, httpOnly: true, sameSite: 'Strict' }]);
    }

    return visit;
  }

  /** A subtest with a visit of its own. It fails on any fault in the browser. */
  test(
    parent,
    name: string,
    body: (t, visit: Visit) => Promise<void>,
    options?: VisitOptions,
  ): Promise<void> {
    return parent.test(name, async (t) => {
      const visit = await this.visit(options);

      try {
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

  async close(): Promise<void> {
    await this.browser.close();
    await this.cluster.close();
    await rm(this.folder, { recursive: true, force: true });
  }
}
