// Builds `dist/`, first installing the dependencies if a fresh clone has none.
// With `--all`, also compiles the source, tests and benchmark into `build/`.
// With `--console`, only bundles the console again. A running node serves the new one at once.

import { spawnSync } from 'node:child_process';
import {
  appendFileSync,
  chmodSync,
  cpSync,
  existsSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { posix } from 'node:path';
import { fileURLToPath } from 'node:url';

const COMPILER = 'node_modules/typescript/bin/tsc';
const LIBRARIES_OF_MANY_MODULES = ['@bufbuild/protobuf', '@connectrpc/connect', 'yaml', 'zod'];

/** Their packages have no licence file for the bundler to copy. These notices open their modules. */
const NOTICES = [
  '@bufbuild/protobuf/dist/esm/index.js',
  '@bufbuild/protobuf/dist/esm/wire/varint.js',
  '@connectrpc/connect/dist/esm/index.js',
];

/** Makes a bundle's source maps lead to the TypeScript, and not to the compiler's output. */
const compilerMaps = {
  name: 'compiler-maps',
  load: (path) =>
    path.includes('/node_modules/') || !existsSync(`${path}.map`)
      ? undefined
      : { code: readFileSync(path, 'utf8'), map: readFileSync(`${path}.map`, 'utf8') },
};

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

async function bundle(config) {
  // Imported late, since a fresh clone has only just installed it.
  const { build } = await import('vite');

  await build({ configFile: false, logLevel: 'warn', ...config });
}

/** Adds the notices of those libraries that the file names. */
function completeLicenses(file) {
  const listed = readFileSync(file, 'utf8');

  for (const path of NOTICES.filter((each) => listed.includes(each.split('/dist/')[0]))) {
    const [comment] = /^(\/\/.*\n)+/.exec(readFileSync(`node_modules/${path}`, 'utf8'));

    appendFileSync(file, `\n## ${path}\n\n${comment.replaceAll(/^\/\/ ?/gm, '')}`);
  }
}

/**
 * Node takes twice as long to start the command from its hundreds of modules. The bundle takes their place in `dist/cli`,
 * so paths from there to other files still hold. The SDK and `towpath/testing` stay as modules.
 */
async function bundleCommand() {
  await bundle({
    plugins: [compilerMaps],
    ssr: { noExternal: LIBRARIES_OF_MANY_MODULES },
    build: {
      ssr: true,
      outDir: 'dist/command',
      target: 'node20',
      sourcemap: true,
      license: { fileName: 'licenses.md' },
      rolldownOptions: {
        input: ['dist/cli/main.js', 'dist/cli/serve/dev-node.js'],
        output: { chunkFileNames: '[name].js', minifyInternalExports: false, sourcemapExcludeSources: true },
      },
    },
  });
  completeLicenses('dist/command/licenses.md');
  renameSync('dist/cli/bin.cjs', 'dist/command/bin.cjs');
  rmSync('dist/cli', { recursive: true });
  renameSync('dist/command', 'dist/cli');
  chmodSync('dist/cli/bin.cjs', 0o755);
}

/** Copies a declaration file, and those that it imports, to where TypeScript takes them for CommonJS. */
function copyDeclarations(path) {
  const copy = `dist/commonjs/types/${path}`;

  if (existsSync(copy)) {
    return;
  }

  cpSync(`dist/${path}`, copy);

  for (const [, imported] of readFileSync(copy, 'utf8').matchAll(/["'](\.\.?\/[^"']+)\.js["']/g)) {
    copyDeclarations(posix.join(posix.dirname(path), `${imported}.d.ts`));
  }
}

/**
 * For loaders that cannot require an ES module, such as Jest's. Node itself takes the modules for `require` too, by the
 * condition `module-sync`, so that a process has one `TowpathError`. Here the two entries share a chunk for the same reason.
 * The files lie one folder below `dist/`, as do the modules that have paths to other files.
 */
async function bundleCommonJs() {
  const libraries = Object.keys(JSON.parse(readFileSync('package.json', 'utf8')).dependencies);

  await bundle({
    // The CommonJS build of this one has another default export than its module, so the module is bundled.
    ssr: { noExternal: true, external: libraries.filter((name) => name !== 'fast-xml-builder') },
    build: {
      ssr: true,
      outDir: 'dist/commonjs',
      target: 'node20',
      license: { fileName: 'licenses.md' },
      rolldownOptions: {
        input: { index: 'dist/client/index.js', testing: 'dist/testing/index.js' },
        output: {
          format: 'cjs',
          entryFileNames: '[name].cjs',
          chunkFileNames: 'chunk-[hash].cjs',
          dynamicImportInCjs: false,
          minifyInternalExports: false,
        },
      },
    },
  });
  copyDeclarations('client/index.d.ts');
  copyDeclarations('testing/index.d.ts');
  writeFileSync('dist/commonjs/types/package.json', '{ "type": "commonjs" }\n');
}

async function bundleConsole() {
  await bundle({
    root: 'src/console',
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
  completeLicenses('dist/console/licenses.md');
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
  await Promise.all([bundleCommand(), bundleCommonJs()]);
}

if (process.argv.includes('--all')) {
  compile('tsconfig.all.json', 'build');
}

await bundleConsole();

// A node looks for the console beside its own code.
if (existsSync('build/src')) {
  cpSync('dist/console', 'build/src/console', { recursive: true });
}
