// Reads one log's folder from end to end, a chunk at a time, and judges it as a starting node would. Damage ends
// only the segment or the attachment that it is in.

import type { Disk, File } from '../env/disk.js';
import type { Checkpoint } from '../storage/checkpoint.js';
import { type FileKind, type LogFile, LogFolder } from '../storage/log-folder.js';
import { type Scan, SegmentScanner } from '../storage/segment-file.js';
import type { SegmentIndex } from '../storage/segment-index.js';
import { SET_ASIDE_MARK } from '../storage/set-aside.js';
import { walkAttachments } from './attachment-walk.js';
import { findingOf } from './finding.js';
import { checkIndex, found, type LogItem, type Walk, walkEntries } from './segment-walk.js';

export interface LogPlace {
  /** From the data directory. */
  readonly path: string;

  /** Entries up to here are known to have been flushed. */
  readonly flushedIndex: number;

  /** Whether the machine may have lost power with the log open, which can leave any bytes at its end. */
  readonly mayBeTorn: boolean;
}

export function walkLog(disk: Disk, place: LogPlace): Walk {
  return new LogWalker(disk, place).walk();
}

class LogWalker {
  private readonly folder: LogFolder;
  private files: LogFile[] = [];

  /** Where the segment before ended. Not known after damage. */
  private previous: SegmentIndex['summary'] | undefined;

  constructor(
    private readonly disk: Disk,
    private readonly place: LogPlace,
  ) {
    this.folder = new LogFolder(disk, place.path);
  }

  async *walk(): Walk {
    const { path, flushedIndex } = this.place;

    this.files = await this.folder.list();
    yield* this.strayFiles();

    const [install] = this.baseIndexesOf('install');
    const segments = this.baseIndexesOf('log');
    const checkpoints = this.baseIndexesOf('checkpoint');
    const removingBefore = this.baseIndexesOf('start').at(-1) ?? 0;
    const start = removingBefore || segments[0];

    if (install !== undefined) {
      const file = this.folder.pathOf(install, 'install');

      yield found('leftover', file, null, 'a snapshot was being installed, and will replace this log');
      yield* walkAttachments(this.disk, path, yield* this.checkpoint(install, 'install'));

      return;
    }

    if (start !== undefined && !checkpoints.includes(start)) {
      yield found('damage', this.folder.pathOf(start, 'checkpoint'), null, 'it is missing');
    } else if (start === undefined && flushedIndex > 0) {
      yield found('damage', path, null, `it is missing or empty, and held entries up to ${flushedIndex}`);
    }

    for (const baseIndex of this.baseIndexesOf('checkpoint').filter(
      (other) => other >= removingBefore && !segments.includes(other),
    )) {
      yield found('damage', this.folder.pathOf(baseIndex, 'log'), null, 'it is missing');
    }

    const oldest = start === undefined ? undefined : yield* this.checkpointIfAny(start);

    yield* walkAttachments(this.disk, path, oldest);

    for (const baseIndex of segments) {
      if (baseIndex < removingBefore) {
        const message = 'retention was removing it, and the node will finish that';

        yield found('leftover', this.folder.pathOf(baseIndex, 'log'), null, message);
      } else {
        const checkpoint = baseIndex === start ? oldest : yield* this.checkpointIfAny(baseIndex);

        yield* this.segment(baseIndex, checkpoint, baseIndex === segments.at(-1));
      }
    }
  }

  private async *strayFiles(): Walk {
    const { path } = this.place;

    for (const name of await this.disk.list(path)) {
      if (name.includes(SET_ASIDE_MARK)) {
        yield found('set-aside', `${path}/${name}`, null, 'the node set it aside after damage');
      }
    }

    for (const { name } of this.files.filter((file) => file.kind === 'temporary')) {
      yield found('leftover', `${path}/${name}`, null, 'it was being written, and the node will remove it');
    }
  }

  private async *checkpoint(baseIndex: number, kind: 'checkpoint' | 'install'): Walk<Checkpoint | undefined> {
    const file = this.folder.pathOf(baseIndex, kind);

    try {
      const checkpoint = await this.folder.readCheckpoint(baseIndex, kind);

      yield { type: 'checkpoint', checkpoint };

      return checkpoint;
    } catch (error) {
      yield { type: 'finding', finding: findingOf(file, error) };

      return undefined;
    }
  }

  private async *checkpointIfAny(baseIndex: number): Walk<Checkpoint | undefined> {
    return this.baseIndexesOf('checkpoint').includes(baseIndex)
      ? yield* this.checkpoint(baseIndex, 'checkpoint')
      : undefined;
  }

  private async *segment(baseIndex: number, checkpoint: Checkpoint | undefined, isOpen: boolean): Walk {
    const file = this.folder.pathOf(baseIndex, 'log');
    const { previous } = this;
    let handle: File | undefined;

    this.previous = undefined;

    try {
      handle = await this.disk.open(file);

      const scanner = await SegmentScanner.open(handle, file);
      const { index } = scanner;
      const { lastIndex, endOffset } = index.summary;

      if (index.points[0]?.index !== baseIndex) {
        yield found('damage', file, 0, `it is the segment that starts at entry ${index.points[0]?.index}`);

        return;
      }

      if (previous && (previous.lastIndex !== lastIndex || previous.endOffset !== endOffset)) {
        const end = `entry ${previous.lastIndex} and offset ${previous.endOffset}`;

        yield found('damage', file, 0, `it does not follow on from the segment before, which ends at ${end}`);
      }

      if (checkpoint && checkpoint.endOffset !== endOffset) {
        yield found('damage', file, 0, `it starts at offset ${endOffset}, and its checkpoint says otherwise`);
      }

      yield* walkEntries(scanner, file, 'log');
      yield* isOpen ? this.openEnd(file, scanner) : this.closedEnd(baseIndex, scanner);
    } catch (error) {
      yield { type: 'finding', finding: findingOf(file, error) };
    } finally {
      await handle?.close();
    }
  }

  private *openEnd(file: string, { index, fault, isCutShort }: Scan): Generator<LogItem> {
    const { size, lastIndex } = index.summary;
    const { flushedIndex, mayBeTorn } = this.place;

    if (lastIndex < flushedIndex) {
      const loss = `flushed entries ${lastIndex + 1} to ${flushedIndex} are lost`;

      yield found('damage', file, size, `${fault ?? 'it ends early'}; ${loss}`);
    } else if (fault !== undefined && (isCutShort || mayBeTorn)) {
      yield found('torn-tail', file, size, `${fault}; the node will cut it after entry ${lastIndex}`);
    } else if (fault !== undefined) {
      yield found('damage', file, size, fault);
    }
  }

  /** A segment is flushed before the next is made, so a closed one is never merely torn. */
  private async *closedEnd(baseIndex: number, { index, fault }: Scan): Walk {
    if (fault !== undefined) {
      yield found('damage', this.folder.pathOf(baseIndex, 'log'), index.summary.size, fault);

      return;
    }

    this.previous = index.summary;
    yield* checkIndex(this.disk, this.folder.pathOf(baseIndex, 'index'), index);
  }

  private baseIndexesOf(kind: FileKind): number[] {
    return this.files.filter((file) => file.kind === kind).map((file) => file.baseIndex);
  }
}
