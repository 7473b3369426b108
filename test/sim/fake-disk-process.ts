// What each call of `Disk` and `File` does to the fake disk. When it happens, and whether, is up to the FakeDisk.

import type { Disk, File } from '../../src/env/disk.js';
import { DirectoryNode, FileNode } from './fake-disk-nodes.js';

export interface Operation {
  readonly kind: keyof Disk | keyof File;

  /** For an open file, the path that it was opened by. For a rename, the new path. */
  readonly path: string;
}

/** Carries out an operation of one process. `onFailure` is for what an injected failure leaves behind. */
export type Perform = <T>(operation: Operation, effect: () => T, onFailure?: () => void) => Promise<T>;

/** Told of the bytes of each write as they reach the page cache, and again as an fsync makes them durable. */
export type OnStored = (path: string, bytes: Buffer, isDurable: boolean) => void;

export function systemError(code: string, { kind, path }: Operation): Error {
  return Object.assign(new Error(`${code}: ${kind} '${path}'`), { code, syscall: kind });
}

export class ProcessDisk implements Disk {
  constructor(
    private readonly root: DirectoryNode,
    private readonly perform: Perform,
    private readonly openFiles: Set<File>,
    readonly space: Disk['space'],
    private readonly onStored: OnStored,
  ) {}

  open(path: string): Promise<File> {
    const operation: Operation = { kind: 'open', path };

    return this.perform(operation, () => this.openFile(operation));
  }

  createFlushing(path: string): Promise<File> {
    return this.create(path, true);
  }

  create(path: string, flushesWrites = false): Promise<File> {
    const operation: Operation = { kind: 'create', path };

    return this.perform(operation, () => {
      const { parent, name, node } = this.locate(path, operation);

      if (node === undefined) {
        parent.change([[name, new FileNode()]]);
      } else if (node instanceof FileNode) {
        node.change({ position: 0 });
      }

      return this.openFile(operation, flushesWrites);
    });
  }

  list(path: string): Promise<string[]> {
    const operation: Operation = { kind: 'list', path };

    return this.perform(operation, () =>
      this.root.find(path) === undefined ? [] : [...this.directoryAt(path, operation).visible.keys()].sort(),
    );
  }

  makeDirectory(path: string): Promise<void> {
    const operation: Operation = { kind: 'makeDirectory', path };

    return this.perform(operation, () => {
      const { parent, name, node } = this.locate(path, operation);

      if (node === undefined) {
        parent.change([[name, new DirectoryNode()]]);
      } else if (node instanceof FileNode) {
        throw systemError('EEXIST', operation);
      }
    });
  }

  rename(from: string, to: string): Promise<void> {
    const operation: Operation = { kind: 'rename', path: to };

    return this.perform(operation, () => {
      const source = this.locate(from, operation);
      const target = this.locate(to, operation);
      const removal = [source.name, undefined] as const;
      const addition = [target.name, source.node] as const;

      if (source.node === undefined) {
        throw systemError('ENOENT', operation);
      }

      if (target.node instanceof DirectoryNode && target.node.visible.size > 0) {
        throw systemError('ENOTEMPTY', operation);
      }

      if (source.parent === target.parent) {
        source.parent.change([removal, addition]);
      } else {
        source.parent.change([removal]);
        target.parent.change([addition]);
      }
    });
  }

  remove(path: string): Promise<void> {
    const operation: Operation = { kind: 'remove', path };

    return this.perform(operation, () => {
      if (this.root.find(path) !== undefined) {
        const { parent, name } = this.locate(path, operation);

        parent.remove(name);
      }
    });
  }

  syncDirectory(path: string): Promise<void> {
    const operation: Operation = { kind: 'syncDirectory', path };
    const mark = this.root.find(path)?.unsynced.mark ?? 0;

    return this.perform(operation, () => this.directoryAt(path, operation).sync(mark));
  }

  private openFile(operation: Operation, flushesWrites = false): File {
    const node = this.root.find(operation.path);

    if (!(node instanceof FileNode)) {
      throw systemError(node === undefined ? 'ENOENT' : 'EISDIR', operation);
    }

    // No fsync of a file makes it durable while its name is not.
    const onStored: OnStored = (path, bytes, isDurable) =>
      this.onStored(path, bytes, isDurable && this.root.find(path, 'durable') === node);
    const file: File = new OpenFile(node, operation.path, this.perform, onStored, () =>
      this.openFiles.delete(file),
    );

    const write = file.write.bind(file);

    if (flushesWrites) {
      file.write = (position, chunks) => write(position, chunks).then(() => file.sync());
    }

    this.openFiles.add(file);

    return file;
  }

  private directoryAt(path: string, operation: Operation): DirectoryNode {
    const node = this.root.find(path);

    if (!(node instanceof DirectoryNode)) {
      throw systemError(node === undefined ? 'ENOENT' : 'ENOTDIR', operation);
    }

    return node;
  }

  private locate(
    path: string,
    operation: Operation,
  ): { parent: DirectoryNode; name: string; node: FileNode | DirectoryNode | undefined } {
    const slash = path.lastIndexOf('/');
    const parent = this.directoryAt(path.slice(0, Math.max(slash, 0)), operation);

    return { parent, name: path.slice(slash + 1), node: this.root.find(path) };
  }
}

class OpenFile implements File {
  private isClosed = false;

  constructor(
    private readonly node: FileNode,
    private readonly path: string,
    private readonly perform: Perform,
    private readonly onStored: OnStored,
    private readonly onClosed: () => void,
  ) {}

  read(position: number, length: number): Promise<Buffer> {
    return this.whileOpen('read', () =>
      Buffer.from(this.node.visible.bytes.subarray(position, position + length)),
    );
  }

  write(position: number, chunks: readonly Uint8Array[]): Promise<void> {
    return this.whileOpen('write', () => {
      const bytes = Buffer.concat(chunks);

      this.node.change({ position, bytes });
      this.onStored(this.path, bytes, false);
    });
  }

  size(): Promise<number> {
    return this.whileOpen('size', () => this.node.visible.bytes.length);
  }

  truncate(size: number): Promise<void> {
    return this.whileOpen('truncate', () => this.node.change({ position: size }));
  }

  sync(): Promise<void> {
    const { mark } = this.node.unsynced;

    // As on Linux, what a failed fsync could not write stays readable, and no later fsync writes it.
    return this.whileOpen(
      'sync',
      () => this.node.sync(mark).forEach(({ bytes }) => bytes && this.onStored(this.path, bytes, true)),
      () => this.node.unsynced.take(mark),
    );
  }

  close(): Promise<void> {
    this.isClosed = true;

    return this.perform({ kind: 'close', path: this.path }, this.onClosed, this.onClosed);
  }

  private whileOpen<T>(kind: keyof File, effect: () => T, onFailure?: () => void): Promise<T> {
    const operation = { kind, path: this.path };

    if (this.isClosed) {
      return this.perform(operation, () => {
        throw systemError('EBADF', operation);
      });
    }

    return this.perform(operation, effect, onFailure);
  }
}
