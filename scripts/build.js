// Builds `dist/`, first installing the dependencies if a fresh clone has none.
// With `--all`, also compiles the source, tests and benchmark into `build/`.

import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const COMPILER = 'node_modules/typescript/bin/tsc';

function run(command, args, options = {}) {
  // Output goes to stderr, so that stdout belongs to whatever runs after the build.
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2], ...options });

  if (status !== 0) {
    process.exit(status ?? 1);
  }
}

function compile(project, output) {
  // The compiler leaves the output of deleted sources behind.
  rmSync(output, { recursive: true, force: true });
  run(process.execPath, [COMPILER, '--project', project]);
}

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

if (!existsSync(COMPILER)) {
  run('npm ci --include=dev --ignore-scripts --global=false --no-audit --no-fund', [], { shell: true });
}

compile('tsconfig.json', 'dist');
chmodSync('dist/cli/bin.cjs', 0o755);

if (process.argv.includes('--all')) {
  compile('tsconfig.all.json', 'build');
}
