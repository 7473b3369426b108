// The release that clusters upgrade from. It is built once, from this repository's history, by its own build script and
// with the dependencies of its own lock file.

import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../e2e/outside-programs.js';

/** Release 0.1.0. */
const COMMIT = '167c98a3e97b90c738e1b628500c19d9aa6a1ed3';

/** Git ignores it, and so the linter and the formatter do too. */
const CACHE = join(ROOT, '.cache');
const FOLDER = join(CACHE, `release-${COMMIT.slice(0, 7)}`);

const FETCH_TIMEOUT_MS = 120_000;

export const OLD_BIN = join(FOLDER, 'dist/cli/bin.cjs');
export const OLD_SDK = join(FOLDER, 'dist/client/index.js');

function git(...args: string[]) {
  // Naming the repository keeps Git from finding one that merely lies above an unpacked copy.
  return spawnSync('git', ['--git-dir', join(ROOT, '.git'), ...args], {
    cwd: ROOT,
    env: { ...process.env, GIT_TERMINAL_PROMPT: '0' },
    encoding: 'utf8',
    timeout: FETCH_TIMEOUT_MS,
  });
}

/** Deepens a shallow clone if it must. */
function whyNotInHistory(): string | undefined {
  const isThere = () => git('cat-file', '-e', `${COMMIT}^{commit}`).status === 0;
  const lack = `needs commit ${COMMIT.slice(0, 7)} in the Git history`;

  if (isThere()) {
    return undefined;
  }

  if (git('rev-parse', '--is-shallow-repository').stdout?.trim() !== 'true') {
    return lack;
  }

  const { stderr } = git('fetch', '--quiet', '--unshallow', 'origin');

  return isThere()
    ? undefined
    : `${lack}, which "git fetch --unshallow origin" did not bring. ${stderr.split('\n')[0]}`;
}

/** The folder gets its name last, so a build that was cut short is never used. */
function build(): void {
  mkdirSync(CACHE, { recursive: true });

  const cwd = mkdtempSync(`${FOLDER}-`);
  const env = { ...process.env, npm_config_prefer_offline: 'true' };

  try {
    execFileSync('git', ['archive', '--output', join(cwd, 'source.tar'), COMMIT], { cwd: ROOT });
    execFileSync('tar', ['-xf', 'source.tar'], { cwd });
    execFileSync(process.execPath, ['scripts/build.js'], { cwd, env, stdio: 'pipe' });
    renameSync(cwd, FOLDER);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

/** Builds it if that has not been done, and returns the options for a test that needs it. With CI set, it never skips. */
export function needsOldRelease(): { skip: string | false } {
  if (existsSync(FOLDER)) {
    return { skip: false };
  }

  const lack = whyNotInHistory();

  if (lack === undefined) {
    build();
  } else if (process.env.CI) {
    throw new Error(`The upgrade test ${lack}`);
  }

  return { skip: lack ?? false };
}
