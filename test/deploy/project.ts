// A copy of `deploy/` on which `up.sh` has been run, as Compose reads it.

import { cpSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { needs, outputOf, ROOT } from '../e2e/outside-programs.js';

export const COMPOSE = needs('docker-compose', 'command -v docker-compose');

export class Project {
  /** It stands for the checkout. The caller must remove it. */
  readonly folder = mkdtempSync(join(tmpdir(), 'towpath-deploy-'));

  constructor() {
    // A developer's own secrets stay where they are.
    const filter = (path: string) => path !== join(ROOT, 'deploy', 'secrets');

    cpSync(join(ROOT, 'deploy'), this.path('deploy'), { recursive: true, filter });
    mkdirSync(this.path('bin'));
    writeFileSync(this.path('bin/docker'), '#!/bin/sh\necho "$@" >"$0.arguments"\n', { mode: 0o755 });
  }

  path(name: string): string {
    return join(this.folder, name);
  }

  secret(name: string): string {
    return readFileSync(this.path(`deploy/secrets/${name}`), 'utf8');
  }

  /** Runs `up.sh` under a strict umask, with a `docker` that does nothing. Returns what that was asked. */
  async up(...args: string[]): Promise<string> {
    await outputOf('sh', ['-c', 'umask 077 && exec deploy/up.sh "$@"', 'sh', ...args], {
      cwd: this.folder,
      variables: { PATH: [this.path('bin'), process.env.PATH].join(delimiter) },
    });

    return readFileSync(this.path('bin/docker.arguments'), 'utf8').trim();
  }

  async model(...profiles: string[]) {
    const json = await outputOf('docker-compose', [
      ...['--file', this.path('deploy/compose.yaml')],
      ...profiles.flatMap((profile) => ['--profile', profile]),
      ...['config', '--format', 'json'],
    ]);

    // The output is itself a compose file, in which a dollar sign is still doubled.
    return JSON.parse(json.replaceAll('$$', '$'));
  }
}
