// The files and directories of the fake disk. Each is kept twice: as a process sees it, and as a power cut would
// leave it. Between the two lie the changes that no sync has covered yet.

import type { Random } from '../../src/env/random.js';

/** The unit in which part of a write may reach the disk without the parts before it. */
const SECTOR_BYTES = 512;

/** Changes that are not durable yet, oldest first. */
class Unsynced<Change> {
  private changes: Change[] = [];
  private takenCount = 0;

  /** Names all the changes made so far. */
  get mark(): number {
    return this.takenCount + this.changes.length;
  }

  add(change: Change): void {
    this.changes.push(change);
  }

  take(mark: number = this.mark): Change[] {
    const taken = this.changes.splice(0, Math.max(mark - this.takenCount, 0));

    this.takenCount += taken.length;

    return taken;
  }
}

/** With no bytes, the file is cut or extended to the position. */
interface FileChange {
  readonly position: number;
  readonly bytes?: Buffer;
}

class Contents {
  /** Zero from `size` on. */
  private buffer: Buffer = Buffer.alloc(0);
  private size = 0;

  get bytes(): Buffer {
    return this.buffer.subarray(0, this.size);
  }

  apply({ position, bytes }: FileChange): void {
    if (bytes === undefined) {
      this.resize(position);
    } else if (bytes.length > 0) {
      this.resize(Math.max(this.size, position + bytes.length));
      this.buffer.set(bytes, position);
    }
  }

  replace(bytes: Buffer): void {
    this.buffer = Buffer.from(bytes);
    this.size = bytes.length;
  }

  private resize(size: number): void {
    if (size > this.buffer.length) {
      this.buffer = Buffer.concat([this.bytes], Math.max(size, 2 * this.buffer.length));
    } else if (size < this.size) {
      this.buffer.fill(0, size, this.size);
    }

    this.size = size;
  }
}

/** What may be left of a change: nothing, all, its beginning, or some sectors with holes between. */
function remainsOf(change: FileChange, random: Random): FileChange[] {
  const { position, bytes } = change;
  const fate = random.below(bytes === undefined ? 2 : 4);

  if (bytes === undefined || fate < 2) {
    return fate === 0 ? [] : [change];
  }

  if (fate === 2) {
    return [{ position, bytes: bytes.subarray(0, random.below(bytes.length + 1)) }];
  }

  const sectors: FileChange[] = [];

  for (let start = 0; start < bytes.length;) {
    const end = start + SECTOR_BYTES - ((position + start) % SECTOR_BYTES);

    sectors.push({ position: position + start, bytes: bytes.subarray(start, end) });
    start = end;
  }

  return sectors.filter(() => random.below(2) === 0);
}

export class FileNode {
  readonly visible = new Contents();
  readonly durable = new Contents();
  readonly unsynced = new Unsynced<FileChange>();

  change(change: FileChange): void {
    this.visible.apply(change);
    this.unsynced.add(change);
  }

  /** Returns the changes that it made durable. */
  sync(mark?: number): FileChange[] {
    const changes = this.unsynced.take(mark);

    changes.forEach((change) => this.durable.apply(change));

    return changes;
  }

  losePower(random: Random | undefined): void {
    const remains = this.unsynced.take().flatMap((change) => (random ? remainsOf(change, random) : []));

    remains.forEach((change) => this.durable.apply(change));
    this.visible.replace(this.durable.bytes);
  }
}

export type DiskNode = FileNode | DirectoryNode;

/** Names to set or, with no node, to remove. All of it happens or none, which makes a rename atomic. */
type DirectoryChange = readonly (readonly [name: string, node: DiskNode | undefined])[];

function applyTo(entries: Map<string, DiskNode>, change: DirectoryChange): void {
  for (const [name, node] of change) {
    if (node === undefined) {
      entries.delete(name);
    } else {
      entries.set(name, node);
    }
  }
}

export class DirectoryNode {
  visible = new Map<string, DiskNode>();
  readonly durable = new Map<string, DiskNode>();
  readonly unsynced = new Unsynced<DirectoryChange>();

  change(change: DirectoryChange): void {
    applyTo(this.visible, change);
    this.unsynced.add(change);
  }

  /** One name at a time, as a real disk does it, so a power cut may bring back any part of a tree. */
  remove(name: string): void {
    const node = this.visible.get(name);

    if (node instanceof DirectoryNode) {
      [...node.visible.keys()].forEach((child) => node.remove(child));
    }

    if (node !== undefined) {
      this.change([[name, undefined]]);
    }
  }

  sync(mark?: number): void {
    this.unsynced.take(mark).forEach((change) => applyTo(this.durable, change));
  }

  losePower(random: Random | undefined): void {
    const remains = this.unsynced.take().filter(() => random?.below(2) === 0);

    remains.forEach((change) => applyTo(this.durable, change));
    this.visible = new Map(this.durable);
    this.visible.forEach((node) => node.losePower(random));
  }

  /** Follows the names as a process sees them, or as a power cut would leave them. */
  find(path: string, side: 'visible' | 'durable' = 'visible'): DiskNode | undefined {
    if (path === '') {
      return this;
    }

    const [name = '', ...rest] = path.split('/');
    const child = this[side].get(name);

    if (rest.length === 0) {
      return child;
    }

    return child instanceof DirectoryNode ? child.find(rest.join('/'), side) : undefined;
  }

  /** The paths of all the files below, sorted. */
  filePaths(): string[] {
    return [...this.visible]
      .flatMap(([name, node]) =>
        node instanceof FileNode ? [name] : node.filePaths().map((path) => `${name}/${path}`),
      )
      .sort();
  }
}
