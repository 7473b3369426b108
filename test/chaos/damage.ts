// Damages a node's files, and remembers each wound until it has been repaired.
//
// Damage can lie unnoticed, so health does not show that it is gone. Until the files show it, all further damage
// goes to the same node, and the other two always hold whole copies.

import { open, readdir, readFile, rm, stat, truncate } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import type { ProcessCluster } from '../e2e/process-cluster.js';
import type { FakeRandom } from '../sim/fake-random.js';

const FILE_PATTERNS = {
  segment: /^(partitions|metadata)\/.*\.log$/,
  index: /\.index$/,
  checkpoint: /\.checkpoint$/,
  votes: /^votes\.[ab]$/,
  journal: /^journal\/\w+$/,
};

export type FileKind = keyof typeof FILE_PATTERNS;
export type Harm = 'flip' | 'truncate';

interface Wound {
  readonly kind: FileKind;
  readonly path: string;
  isOpen(content: Buffer): boolean;
}

/** A running node removes files at any moment. */
export function unlessGone<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) => (error.code === 'ENOENT' ? undefined : Promise.reject(error)));
}

export class Damage {
  private wounds: Wound[] = [];
  private woundedNode = 0;

  constructor(
    private readonly cluster: ProcessCluster,
    private readonly random: FakeRandom,
  ) {}

  /** The node that may be damaged now, if the cluster is healthy. */
  async chooseNode(among: readonly number[]): Promise<number> {
    const drawn = this.random.pick(among);

    if ((await this.openWounds()).length === 0) {
      this.woundedNode = drawn;
    }

    return this.woundedNode;
  }

  async openWounds(): Promise<readonly Wound[]> {
    const contents = await Promise.all(this.wounds.map(({ path }) => unlessGone(readFile(path))));

    this.wounds = this.wounds.filter(
      (wound, position) => contents[position] && wound.isOpen(contents[position]),
    );

    return this.wounds;
  }

  /** As of the last look at the files. */
  hasWoundIn(node: number, folder: string): boolean {
    return this.wounds.some(({ path }) => dirname(path) === join(this.cluster.dataDir(node), folder));
  }

  /** Says what it did. Returns nothing if the node has no such file at the moment. */
  async harm(node: number, kind: FileKind, harm: Harm): Promise<string | undefined> {
    const root = this.cluster.dataDir(node);
    const names = (await unlessGone(readdir(root, { recursive: true }))) ?? [];
    const paths = names.filter((name) => FILE_PATTERNS[kind].test(name)).map((name) => join(root, name));
    const done: string[] = [];

    for (const path of this.chooseFiles(kind, paths.toSorted())) {
      const size = (await unlessGone(stat(path)))?.size ?? 0;
      const position = this.random.below(Math.max(size, 1));

      if (size === 0) {
        continue;
      }

      const isOpen = await unlessGone(
        harm === 'flip' ? this.flip(path, position) : this.truncate(path, position),
      );

      if (isOpen) {
        this.wounds.push({ kind, path, isOpen });
        done.push(`${harm} ${relative(root, path)} at ${position} of ${size}`);
      }
    }

    return done.length > 0 ? done.join(', ') : undefined;
  }

  /** Empties the directory, which may be a mount point. */
  async wipe(node: number): Promise<void> {
    const root = this.cluster.dataDir(node);

    for (const name of await readdir(root)) {
      await rm(join(root, name), { recursive: true });
    }
  }

  /** Each log has the same chance, and its first and last files, which matter most, have more than the rest. */
  private chooseFiles(kind: FileKind, paths: string[]): string[] {
    const { random } = this;

    if (paths.length === 0 || (kind === 'votes' && random.oneIn(2))) {
      return paths;
    }

    const folder = random.pick([...new Set(paths.map((path) => join(path, '..')))]);
    const inFolder = paths.filter((path) => join(path, '..') === folder);

    return [random.pick([inFolder[0], inFolder.at(-1), random.pick(inFolder)]) as string];
  }

  private async flip(path: string, position: number): Promise<Wound['isOpen']> {
    const file = await open(path, 'r+');
    const byte = Buffer.alloc(1);

    try {
      await file.read(byte, 0, 1, position);
      byte[0] ^= 1 << this.random.below(8);
      await file.write(byte, 0, 1, position);
    } finally {
      await file.close();
    }

    // The one byte could come back by chance in a file that is written anew.
    const damagedPrefix = (await readFile(path)).subarray(0, position + 1);

    return (content) => content.subarray(0, position + 1).equals(damagedPrefix);
  }

  private async truncate(path: string, position: number): Promise<Wound['isOpen']> {
    await truncate(path, position);

    return (content) => content.length === position;
  }
}
