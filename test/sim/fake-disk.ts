// A disk in memory that keeps exactly the promises of `Disk`, and no more.
//
// A FakeDisk is the device, and outlives processes. `forProcess` gives the `Disk` of the process that runs now.
// Each operation takes effect, and completes, when the clock reaches it.

import { present } from '../../src/base/assert.js';
import type { Clock } from '../../src/env/clock.js';
import type { Disk, File } from '../../src/env/disk.js';
import type { Random } from '../../src/env/random.js';
import { DirectoryNode, FileNode } from './fake-disk-nodes.js';
import {
  type OnStored,
  type Operation,
  type Perform,
  ProcessDisk,
  systemError,
} from './fake-disk-process.js';

export type OperationFilter = (operation: Operation) => boolean;

/** What dies with a process. */
interface Process {
  readonly openFiles: Set<File>;
  readonly heldSyncs: (() => void)[];
}

export class FakeDisk {
  /** Replace it to make the disk slow or uneven. */
  latencyMs: (operation: Operation) => number = ({ kind }) => (kind.startsWith('sync') ? 1 : 0.125);

  /** Called for each operation that is about to take effect or fail. */
  onOperation: (operation: Operation) => void = () => {};

  onStored: OnStored = () => {};

  /** What `space` reports. */
  freeBytes = 2 ** 40;

  /** Totals over all processes. Failed operations count. */
  readonly counts = { operations: 0, fileSyncs: 0, directorySyncs: 0, mostOpenFiles: 0 };

  private readonly root = new DirectoryNode();
  private process: Process = { openFiles: new Set(), heldSyncs: [] };
  private holdsSyncOf: (path: string) => boolean = () => false;
  private failureOf: (operation: Operation) => string | undefined = () => undefined;
  private operationsBeforeStop = Infinity;

  constructor(private readonly clock: Clock) {}

  get openFileCount(): number {
    return this.process.openFiles.size;
  }

  get heldSyncCount(): number {
    return this.process.heldSyncs.length;
  }

  /** Whether the operation named by `stopAt` has been reached. */
  get isStopped(): boolean {
    return this.operationsBeforeStop < 0;
  }

  /**
   * Works until the next `kill` or `powerLoss`. After that, nothing asked of it ever completes. The device goes on
   * while a process is paused, and `whenRunning` holds the results back.
   */
  forProcess(whenRunning: (callback: () => void) => void = (callback) => callback()): Disk {
    const { process } = this;
    const perform: Perform = (operation, effect, onFailure) =>
      this.perform(process, whenRunning, operation, effect, onFailure);
    const space = async () => ({ freeBytes: this.freeBytes, totalBytes: 2 ** 40 });

    return new ProcessDisk(this.root, perform, process.openFiles, space, (path, bytes, isDurable) =>
      this.onStored(path, bytes, isDurable),
    );
  }

  /** The process dies and the page cache survives. Holds and faults are lifted. Returns the next process's disk. */
  kill(): Disk {
    this.process = { openFiles: new Set(), heldSyncs: [] };
    this.operationsBeforeStop = Infinity;
    this.releaseSyncs();
    this.stopFailing();

    return this.forProcess();
  }

  /** Like `kill`, and all that is unsynced is lost. With `random`, any part of it may survive. */
  powerLoss(random?: Random): Disk {
    this.root.losePower(random);

    return this.kill();
  }

  /** Like `kill`, and every file is gone. */
  wipe(): Disk {
    [...this.root.visible.keys()].forEach((name) => this.root.remove(name));
    this.root.sync();

    return this.kill();
  }

  /** Stalls the fsyncs of files, those under way included. */
  holdSyncs(pathFilter: (path: string) => boolean = () => true): void {
    this.holdsSyncOf = pathFilter;
  }

  /** Lets the stalled fsyncs finish. A `holdSyncs` straight after this stalls only later ones. */
  releaseSyncs(): void {
    this.holdsSyncOf = () => false;
    this.process.heldSyncs.splice(0).forEach((finish) => this.clock.defer(finish));
  }

  /** The nth operation from now, counting from 1, and all after it neither take effect nor complete. */
  stopAt(nth: number): void {
    this.operationsBeforeStop = nth - 1;
  }

  /** Fails one operation: the nth from now, counting from 1, among those that pass the filter. */
  failAt(nth: number, filter: OperationFilter = () => true, code: string = 'EIO'): void {
    let seen = 0;

    this.failWhen((operation) => filter(operation) && (seen += 1) === nth, code);
  }

  /** Fails every operation that passes the filter, until `stopFailing`. It replaces any earlier fault. */
  failWhen(filter: OperationFilter, code: string = 'EIO'): void {
    this.failureOf = (operation) => (filter(operation) ? code : undefined);
  }

  stopFailing(): void {
    this.failureOf = () => undefined;
  }

  /** Of every file that a process would see, sorted. */
  paths(folder = ''): string[] {
    const node = this.root.find(folder);
    const paths = node instanceof DirectoryNode ? node.filePaths() : [];

    return folder === '' ? paths : paths.map((path) => `${folder}/${path}`);
  }

  /** A copy of what a process would read. Nothing if there is no such file. */
  bytesOf(path: string): Buffer | undefined {
    const node = this.root.find(path);

    return node instanceof FileNode ? Buffer.from(node.visible.bytes) : undefined;
  }

  /** A copy of what is sure to survive a power cut. Nothing if the name is not. */
  durableBytesOf(path: string): Buffer | undefined {
    const node = this.root.find(path, 'durable');

    return node instanceof FileNode ? Buffer.from(node.durable.bytes) : undefined;
  }

  /** Replaces a file's contents behind the process's back, at once and durably. */
  damage(path: string, change: (bytes: Buffer) => Uint8Array): void {
    const bytes = Buffer.from(change(present(this.bytesOf(path), `${path} is a file`)));
    const node = this.root.find(path) as FileNode;

    node.unsynced.take();
    node.visible.replace(bytes);
    node.durable.replace(bytes);
  }

  /** Flips a bit where it lies, in the page cache and on the device. Unlike `damage`, it makes nothing durable. */
  rot(path: string, position: number, bit: number): void {
    const { visible, durable } = this.root.find(path) as FileNode;

    for (const { bytes } of [visible, durable].filter((side) => position < side.bytes.length)) {
      bytes[position] ^= 1 << bit;
    }
  }

  /** A negative position counts from the end. */
  flipBit(path: string, position: number): void {
    this.damage(path, (bytes) => {
      const at = position < 0 ? bytes.length + position : position;

      bytes.writeUInt8(bytes.readUInt8(at) ^ 1, at);

      return bytes;
    });
  }

  private perform<T>(
    process: Process,
    whenRunning: (callback: () => void) => void,
    operation: Operation,
    effect: () => T,
    onFailure?: () => void,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const finish = (): void => {
        if (process !== this.process || (this.operationsBeforeStop -= 1) < 0) {
          return;
        }

        try {
          const result = this.takeEffect(operation, effect, onFailure);

          whenRunning(() => resolve(result));
        } catch (error) {
          whenRunning(() => reject(error));
        }
      };

      this.clock.after(this.latencyMs(operation), () => {
        if (operation.kind === 'sync' && this.holdsSyncOf(operation.path)) {
          process.heldSyncs.push(finish);
        } else {
          finish();
        }
      });
    });
  }

  private takeEffect<T>(operation: Operation, effect: () => T, onFailure?: () => void): T {
    const { counts } = this;
    const failure = this.failureOf(operation);

    counts.operations += 1;
    counts.fileSyncs += operation.kind === 'sync' ? 1 : 0;
    counts.directorySyncs += operation.kind === 'syncDirectory' ? 1 : 0;
    this.onOperation(operation);

    if (failure !== undefined) {
      onFailure?.();
      throw systemError(failure, operation);
    }

    const result = effect();

    counts.mostOpenFiles = Math.max(counts.mostOpenFiles, this.openFileCount);

    return result;
  }
}
