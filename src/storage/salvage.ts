// Makes a damaged log one that opens, by keeping its sound beginning. Nothing is deleted: what follows the first
// damage is set aside under names that recovery ignores.

import { MIB } from '../base/units.js';
import type { Disk } from '../env/disk.js';
import { isDamage } from './block.js';
import type { Checkpoint } from './checkpoint.js';
import { type LogFile, LogFolder } from './log-folder.js';
import { type Scan, scanSegment } from './segment-file.js';

const ASIDE_MARK = '.damaged-';
const COPY_CHUNK_BYTES = MIB;

export interface Survey {
  /** The last sound entry anywhere in the folder, as far as can be told. */
  readonly reached: { readonly lastIndex: number; readonly lastTerm: number };

  /** Whether bytes that fail their checksum follow that entry. */
  readonly endsInDamage: boolean;

  /** Cuts the log. It can be interrupted, and the log surveyed again. */
  salvage(): Promise<void>;
}

async function unlessDamaged<T>(read: Promise<T>): Promise<T | undefined> {
  try {
    return await read;
  } catch (error) {
    if (isDamage(error)) {
      return undefined;
    }

    throw error;
  }
}

/** Reads the log in full, up to its first damage. It changes nothing. */
export async function surveyLog(disk: Disk, path: string): Promise<Survey> {
  const salvager = new Salvager(disk, new LogFolder(disk, path));

  return salvager.survey();
}

/** Removes what was set aside, once the log has been refilled. */
export async function discardSetAside(disk: Disk, path: string): Promise<void> {
  for (const name of await disk.list(path)) {
    if (name.includes(ASIDE_MARK)) {
      await disk.remove(`${path}/${name}`);
    }
  }
}

class Salvager {
  private files: LogFile[] = [];
  private start: Checkpoint | undefined;

  /** The segments to keep. Only the last may have a fault. */
  private readonly kept: { baseIndex: number; scan: Scan }[] = [];
  private readonly badCheckpoints = new Set<number>();

  constructor(
    private readonly disk: Disk,
    private readonly folder: LogFolder,
  ) {}

  async survey(): Promise<Survey> {
    this.files = (await this.folder.list()).filter((file) => file.kind !== 'temporary');

    const [startIndex] = this.baseIndexesOf('checkpoint');

    if (startIndex !== undefined && this.baseIndexesOf('install').length === 0) {
      this.start = await unlessDamaged(this.folder.readCheckpoint(startIndex));
    }

    await this.followChain();

    const lastBaseIndex = this.baseIndexesOf('log').at(-1) ?? 1;
    const last =
      this.kept.find(({ baseIndex }) => baseIndex === lastBaseIndex)?.scan ??
      (await this.scan(lastBaseIndex));
    const terms = [...this.kept.map(({ scan }) => scan), last].map(
      (scan) => scan?.index.summary.terms.at(-1)?.term ?? 0,
    );

    return {
      reached: {
        lastIndex: last?.index.summary.lastIndex ?? lastBaseIndex - 1,
        lastTerm: terms.reduce((highest, term) => Math.max(highest, term), this.start?.term ?? 0),
      },
      endsInDamage: last?.fault !== undefined && !last.isCutShort,
      salvage: () => this.salvage(),
    };
  }

  private async followChain(): Promise<void> {
    for (let baseIndex = this.start && this.start.index + 1; baseIndex !== undefined;) {
      const scan: Scan | undefined = await this.scan(baseIndex);

      if (scan === undefined) {
        return;
      }

      if (
        this.baseIndexesOf('checkpoint').includes(baseIndex) &&
        !(await unlessDamaged(this.folder.readCheckpoint(baseIndex)))
      ) {
        this.badCheckpoints.add(baseIndex);
      }

      const next: number = scan.index.summary.lastIndex + 1;

      this.kept.push({ baseIndex, scan });
      baseIndex = scan.fault === undefined && next > baseIndex ? next : undefined;
    }
  }

  private async salvage(): Promise<void> {
    const { start, folder } = this;
    const last = this.kept.at(-1);
    const suffix = `${ASIDE_MARK}${(await this.disk.list(folder.path)).filter((name) => name.includes(ASIDE_MARK)).length}`;
    const isKept = ({ baseIndex, kind }: LogFile): boolean =>
      kind === 'checkpoint'
        ? baseIndex === (start && start.index + 1) ||
          (baseIndex <= (last?.baseIndex ?? 0) && !this.badCheckpoints.has(baseIndex))
        : kind !== 'install' && baseIndex <= (last?.baseIndex ?? 0);

    // Newest first and one at a time, so that a crash never leaves a log that seems to start later.
    for (const { name } of this.files.filter((file) => !isKept(file)).reverse()) {
      await this.disk.rename(`${folder.path}/${name}`, `${folder.path}/${name}${suffix}`);
      await folder.sync();
    }

    if (last?.scan.fault !== undefined) {
      await this.cutTail(folder.pathOf(last.baseIndex, 'log'), last.scan.index.summary.size, suffix);
    } else if (last === undefined && start !== undefined) {
      await folder.createSegment(start.index + 1, start.endOffset);
    }
  }

  private async cutTail(path: string, soundBytes: number, suffix: string): Promise<void> {
    const segment = await this.disk.open(path);

    try {
      const tail = await this.disk.create(`${path}${suffix}-from-${soundBytes}`);

      try {
        for (
          let position = soundBytes, size = await segment.size();
          position < size;
          position += COPY_CHUNK_BYTES
        ) {
          await tail.write(position - soundBytes, [
            await segment.read(position, Math.min(COPY_CHUNK_BYTES, size - position)),
          ]);
        }

        await tail.sync();
      } finally {
        await tail.close();
      }

      await this.folder.sync();
      await segment.truncate(soundBytes);
      await segment.sync();
    } finally {
      await segment.close();
    }
  }

  /** Nothing if there is no such segment, or its header is damaged. */
  private async scan(baseIndex: number): Promise<Scan | undefined> {
    if (!this.baseIndexesOf('log').includes(baseIndex)) {
      return undefined;
    }

    const path = this.folder.pathOf(baseIndex, 'log');
    const file = await this.disk.open(path);
    const scan = await unlessDamaged(scanSegment(file, path)).finally(() => file.close());

    return scan?.index.points[0]?.index === baseIndex ? scan : undefined;
  }

  private baseIndexesOf(kind: LogFile['kind']): number[] {
    return this.files.filter((file) => file.kind === kind).map((file) => file.baseIndex);
  }
}
