// Makes a damaged log one that opens, by keeping its sound beginning. Nothing is deleted: what follows the first
// damage is set aside.

import { furthestEnd, type LogEnd } from '../base/log-end.js';
import type { Disk, File } from '../env/disk.js';
import { listAttachments, scanAttachment } from './attachment.js';
import { readFile } from './files.js';
import type { Checkpoint } from './checkpoint.js';
import { type LogFile, LogFolder } from './log-folder.js';
import { type Scan, scanSegment } from './segment-file.js';
import { encodeIndex } from './segment-index.js';
import { reachOfSegment } from './segment-reach.js';
import { copyAside, newSuffix } from './set-aside.js';

export interface SalvageOptions {
  readonly path: string;

  /** The state before the first entry, which needs no file to be known. */
  readonly initial: Checkpoint;

  /** Which errors mean that a file is past saving. Any other ends the salvage. */
  readonly isLoss: (error: unknown) => boolean;
}

export interface Survey {
  /** The last entry that the folder shows to have been written. */
  readonly reached: LogEnd;

  /** Whether a header that fails its checksum follows that entry. */
  readonly endsInDamage: boolean;
}

/** Call `survey`, and then `salvage`. If either is interrupted, start again. */
export class Salvager {
  private readonly folder: LogFolder;
  private files: LogFile[] = [];

  /** The state at the start of the log, unless that is lost. */
  private start: Checkpoint | undefined;

  /** The segments to keep. Only the last may have a fault. */
  private readonly kept: { baseIndex: number; scan: Scan }[] = [];
  private readonly soundCheckpoints = new Set<number>();

  constructor(
    private readonly disk: Disk,
    private readonly options: SalvageOptions,
  ) {
    this.folder = new LogFolder(disk, options.path);
  }

  /** Reads the log up to its first damage, and its last segment. */
  async survey(): Promise<Survey> {
    await this.folder.finishRemoval();
    this.files = (await this.folder.list()).filter((file) => file.kind !== 'temporary');

    const startIndex = this.files[0]?.baseIndex ?? 1;

    // An install that cannot be finished had already condemned all the rest.
    if (!this.files.some((file) => file.kind === 'install')) {
      this.start = startIndex === 1 ? this.options.initial : await this.readCheckpoint(startIndex);
    }

    if (this.start !== undefined) {
      await this.keepFrom(startIndex);
    }

    return this.findReach();
  }

  async salvage(): Promise<void> {
    const { start, folder, disk } = this;
    const last = this.kept.at(-1);
    const suffix = await newSuffix(disk, folder.path);

    // Newest first and one at a time, so that a crash never leaves a log that seems to start later.
    for (const { name } of this.files.filter((file) => !this.isKept(file)).reverse()) {
      await disk.rename(`${folder.path}/${name}`, `${folder.path}/${name}${suffix}`);
      await folder.sync();
    }

    for (const name of start === undefined ? await listAttachments(disk, folder.path) : []) {
      await disk.rename(`${folder.path}/${name}`, `${folder.path}/${name}${suffix}`);
    }

    await this.removeWrongIndexes();

    if (last?.scan.fault !== undefined) {
      await this.cutTail(last.baseIndex, last.scan.index.summary.size, suffix);
    }

    if (start !== undefined && last === undefined) {
      await folder.install(start);
    } else if (start !== undefined && !this.soundCheckpoints.has(start.index + 1)) {
      await folder.writeCheckpoint(start);
    }
  }

  private async keepFrom(startIndex: number): Promise<void> {
    let baseIndex = startIndex;

    for (let scan = await this.scan(baseIndex); scan !== undefined; scan = await this.scan(baseIndex)) {
      const nextIndex = scan.index.summary.lastIndex + 1;

      this.kept.push({ baseIndex, scan });
      await this.readCheckpoint(baseIndex);

      if (scan.fault !== undefined || nextIndex === baseIndex) {
        return;
      }

      baseIndex = nextIndex;
    }
  }

  /** An index may have been the damage. Recovery would believe it again, and rebuilds one that is missing. */
  private async removeWrongIndexes(): Promise<void> {
    for (const { baseIndex, scan } of this.kept.filter((kept) => this.has(kept.baseIndex, 'index'))) {
      const path = this.folder.pathOf(baseIndex, 'index');
      const stored = await this.unlessLost(readFile(this.disk, path));

      if (!stored?.equals(encodeIndex(scan.index))) {
        await this.disk.remove(path);
      }
    }
  }

  private isKept({ baseIndex, kind }: LogFile): boolean {
    const isInKeptRun = baseIndex <= (this.kept.at(-1)?.baseIndex ?? 0);

    if (kind === 'checkpoint') {
      return this.soundCheckpoints.has(baseIndex);
    }

    return isInKeptRun && kind !== 'install';
  }

  private async findReach(): Promise<Survey> {
    const segments = this.files.filter((file) => file.kind === 'log');
    let reached: LogEnd = { lastIndex: this.start?.index ?? 0, lastTerm: this.start?.term ?? 0 };

    // The last segment may be empty, and then only the one before it knows the term.
    for (const { baseIndex } of segments.slice(-2)) {
      const before = { lastIndex: baseIndex - 1, lastTerm: reached.lastTerm };
      const reach = await this.withSegment(baseIndex, (file) => reachOfSegment(file, before));

      reached = furthestEnd(reached, reach ?? before);
    }

    const last = await this.scan(segments.at(-1)?.baseIndex ?? 0);
    const isLastWord = last?.index.summary.lastIndex === reached.lastIndex;

    return { reached, endsInDamage: isLastWord && last.fault !== undefined && !last.isCutShort };
  }

  private async cutTail(baseIndex: number, soundBytes: number, suffix: string): Promise<void> {
    const path = this.folder.pathOf(baseIndex, 'log');
    const segment = await this.disk.open(path);

    try {
      await copyAside(this.disk, segment, soundBytes, `${path}${suffix}-from-${soundBytes}`);
      await this.folder.sync();
      await segment.truncate(soundBytes);
      await segment.sync();
    } finally {
      await segment.close();
    }
  }

  /** Nothing if it is missing or lost, or if it is the oldest and an attachment is. */
  private async readCheckpoint(baseIndex: number): Promise<Checkpoint | undefined> {
    const checkpoint = this.has(baseIndex, 'checkpoint')
      ? await this.unlessLost(this.folder.readCheckpoint(baseIndex))
      : undefined;

    if (checkpoint?.index !== baseIndex - 1) {
      return undefined;
    }

    for (const ref of baseIndex === this.files[0]?.baseIndex ? (checkpoint.attachments ?? []) : []) {
      if ((await this.unlessLost(scanAttachment(this.disk, this.folder.path, ref))) === undefined) {
        return undefined;
      }
    }

    this.soundCheckpoints.add(baseIndex);

    return checkpoint;
  }

  /** Nothing if the segment is missing, cannot be read, or has lost its header. */
  private async scan(baseIndex: number): Promise<Scan | undefined> {
    const scan = await this.withSegment(baseIndex, (file) =>
      scanSegment(file, this.folder.pathOf(baseIndex, 'log')),
    );

    return scan?.index.points[0]?.index === baseIndex ? scan : undefined;
  }

  private async withSegment<T>(baseIndex: number, read: (file: File) => Promise<T>): Promise<T | undefined> {
    if (!this.has(baseIndex, 'log')) {
      return undefined;
    }

    const file = await this.disk.open(this.folder.pathOf(baseIndex, 'log'));

    return this.unlessLost(read(file)).finally(() => file.close());
  }

  private async unlessLost<T>(read: Promise<T>): Promise<T | undefined> {
    try {
      return await read;
    } catch (error) {
      if (this.options.isLoss(error)) {
        return undefined;
      }

      throw error;
    }
  }

  private has(baseIndex: number, kind: LogFile['kind']): boolean {
    return this.files.some((file) => file.baseIndex === baseIndex && file.kind === kind);
  }
}
