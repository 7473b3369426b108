// Builds an image without an engine, by following the Dockerfile: each stage begins as an empty root, COPY sees only
// what .dockerignore lets through, and RUN runs in a sandbox. What it does not understand is an error.

import { cpSync, existsSync, mkdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { outputOf } from '../e2e/outside-programs.js';
import { makeRoot, type Sandbox, startIn, succeeded, USR_LOCAL } from './sandbox.js';

export interface Image {
  readonly root: string;
  variables: Record<string, string>;
  workingDir: string;
  user?: string;
  entrypoint: string[];
  command: string[];
  healthCheck?: string[];
}

/** Reads only the form that ours has: everything is left out, and then plain paths are let back in. */
export function contextPaths(folder: string): string[] {
  const [first, ...exceptions] = readFileSync(join(folder, '.dockerignore'), 'utf8')
    .split('\n')
    .filter((line) => line !== '' && !line.startsWith('#'));

  if (first !== '*' || !exceptions.every((line) => /^![\w./-]+$/.test(line))) {
    throw new Error('.dockerignore is not "*" followed by plain exceptions.');
  }

  return exceptions.map((line) => line.slice(1));
}

function instructionsOf(dockerfile: string): { keyword: string; rest: string }[] {
  return readFileSync(dockerfile, 'utf8')
    .replaceAll('\\\n', ' ')
    .split('\n')
    .map((line) => /^(\w+)\s+(.*)$/.exec(line))
    .filter((match) => match !== null)
    .map(([, keyword, rest]) => ({ keyword, rest }));
}

function copy(words: string[], image: Image, context: string, stages: Map<string, Image>): void {
  const stage = /^--from=(.+)$/.exec(words[0])?.[1];
  const origin = stage === undefined ? context : stages.get(stage).root;
  const destination = words.at(-1);
  const target = join(image.root, resolve(image.workingDir, destination));

  for (const source of words.slice(stage === undefined ? 0 : 1, -1)) {
    const path = join(origin, source);
    const isIntoFolder = destination.endsWith('/') && !statSync(path).isDirectory();

    cpSync(path, isIntoFolder ? join(target, basename(path)) : target, {
      recursive: true,
      verbatimSymlinks: true,
    });
  }
}

/** A step has no network, so npm installs from the cache that this checkout's own install filled. */
async function offlineNpm() {
  const setting = async (name: string) => (await outputOf('npm', ['config', 'get', name])).trim();
  const [source, registry] = await Promise.all([setting('cache'), setting('registry')]);

  return {
    mounts: [{ source, target: '/root/.npm', isWritable: true }],
    variables: { npm_config_offline: 'true', npm_config_registry: registry },
  };
}

/** Notes an instruction that changes no file. */
function declare(image: Image, keyword: string, rest: string): void {
  switch (keyword) {
    case 'ENV':
      Object.assign(image.variables, Object.fromEntries(rest.split(/\s+/).map((pair) => pair.split('='))));
      break;
    case 'USER':
      image.user = rest;
      break;
    case 'ENTRYPOINT':
      image.entrypoint = JSON.parse(rest);
      break;
    case 'CMD':
      image.command = JSON.parse(rest);
      break;
    case 'HEALTHCHECK':
      image.healthCheck = JSON.parse(rest.slice(rest.indexOf('CMD') + 'CMD'.length));
      break;
    case 'EXPOSE':
    case 'VOLUME':
      break;
    default:
      throw new Error(`The tests cannot follow the instruction ${keyword}.`);
  }
}

export function emptyImage(root: string): Image {
  return { root: makeRoot(root), variables: {}, workingDir: '/', entrypoint: [], command: [] };
}

/** What the Dockerfile declares, over this checkout's own build. It takes no time to make. */
export function unbuiltImage(checkout: string, dockerfile: string, root: string): Image & Sandbox {
  const image = { ...emptyImage(root), workingDir: '/opt/towpath' };
  const mounts = ['deploy', 'dist', 'node_modules', 'package.json', 'proto'].map((name) => ({
    source: join(checkout, name),
    target: join(image.workingDir, name),
  }));

  for (const { keyword, rest } of instructionsOf(join(checkout, dockerfile))) {
    if (!['FROM', 'WORKDIR', 'COPY', 'RUN'].includes(keyword)) {
      declare(image, keyword, rest);
    }
  }

  symlinkSync(join(image.workingDir, 'dist/cli/bin.cjs'), join(root, USR_LOCAL, 'bin/towpath'));

  return { ...image, mounts };
}

/** Returns the last stage. The stages and the context are made in `scratch`. */
export async function buildImage(checkout: string, dockerfile: string, scratch: string): Promise<Image> {
  const context = join(scratch, 'context');
  const stages = new Map<string, Image>();
  const npm = await offlineNpm();
  let image: Image;

  for (const path of contextPaths(checkout).filter((one) => existsSync(join(checkout, one)))) {
    cpSync(join(checkout, path), join(context, path), { recursive: true });
  }

  for (const { keyword, rest } of instructionsOf(join(checkout, dockerfile))) {
    const words = rest.split(/\s+/);

    if (keyword === 'FROM') {
      image = emptyImage(join(scratch, `stage-${stages.size}`));
      stages.set(words[2] ?? String(stages.size), image);
    } else if (keyword === 'WORKDIR') {
      image.workingDir = resolve(image.workingDir, rest);
      mkdirSync(join(image.root, image.workingDir), { recursive: true });
    } else if (keyword === 'COPY') {
      copy(words, image, context, stages);
    } else if (keyword === 'RUN') {
      const variables = { ...image.variables, ...npm.variables };

      await succeeded(
        startIn({ ...image, isWritable: true, mounts: npm.mounts, variables }, ['sh', '-c', rest]),
      );
    } else {
      declare(image, keyword, rest);
    }
  }

  return image;
}
