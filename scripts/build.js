// Builds `dist/`, first installing the dependencies if a fresh clone has none.
// With `--all`, also compiles the source, tests and benchmark into `build/`.
// With `--console`, only bundles the console again. A running node serves the new one at once.

import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, rmSync } from 'node:fs';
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

async function bundleConsole() {
  // Imported late, since a fresh clone has only just installed it.
  const { build } = await import('vite');

  await build({
    root: 'src/console',
    configFile: false,
    logLevel: 'warn',
    build: {
      outDir: '../../dist/console',
      emptyOutDir: true,
      target: ['chrome123', 'firefox120', 'safari17.5'],
      license: { fileName: 'licenses.md' },

      // The content security policy allows no `data:` URLs.
      assetsInlineLimit: 0,
    },
  });
  cpSync('node_modules/@fontsource-variable/inter/LICENSE', 'dist/console/font-license.txt');
}

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

// `npx towpath` in a clone runs `prepare`, which must not pull `dist/` from under a node that runs.
if (process.env.npm_command === 'exec' && existsSync('dist/cli/bin.cjs')) {
  process.exit(0);
}

if (!existsSync(COMPILER)) {
  run('npm ci --include=dev --ignore-scripts --global=false --no-audit --no-fund', [], { shell: true });
}

if (!process.argv.includes('--console')) {
  compile('tsconfig.json', 'dist');
  chmodSync('dist/cli/bin.cjs', 0o755);
}

if (process.argv.includes('--all')) {
  compile('tsconfig.all.json', 'build');
}

await bundleConsole();

// A node looks for the console beside its own code.
if (existsSync('build/src')) {
  cpSync('dist/console', 'build/src/console', { recursive: true });
}
