// Cuts a stream of bytes into lines, without decoding them and in bounded memory.

import { TowpathError } from '../../base/error.js';
import { formatSize } from '../../base/units.js';
import { faultOfStart, SNIFFED_BYTES } from './text-start.js';

const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;
const UTF8_MARK = Buffer.from('\ufeff');

export interface Line {
  /** From 1, as an editor counts. */
  readonly number: number;

  /** Without the line's ending. */
  readonly bytes: Buffer;
}

export function lineError(lineNumber: number, message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', `Line ${lineNumber}: ${message}`);
}

/** Takes LF and CR LF, drops a byte order mark at the start, and skips empty lines. */
export class LineSplitter {
  /** The pieces of a line whose end has not come yet. */
  private unfinished: Buffer[] = [];
  private unfinishedBytes = 0;
  private lineNumber = 1;

  constructor(
    private readonly maxLineBytes: number,
    private readonly onLine: (line: Line) => void,
  ) {}

  push(chunk: Buffer): void {
    let start = 0;

    if (this.lineNumber === 1) {
      this.checkStart(chunk);
    }

    for (let end = chunk.indexOf(LINE_FEED); end >= 0; end = chunk.indexOf(LINE_FEED, start)) {
      this.emit(this.complete(chunk.subarray(start, end)));
      start = end + 1;
    }

    if (start < chunk.length) {
      this.unfinished.push(chunk.subarray(start));
      this.unfinishedBytes += chunk.length - start;
    }

    // The margin is for a mark and a CR, which are not part of the line.
    this.checkLength(this.unfinishedBytes - UTF8_MARK.length - 1);
  }

  /** The last line needs no ending. */
  end(): void {
    this.emit(this.complete(Buffer.alloc(0)));
  }

  private checkStart(chunk: Buffer): void {
    const length = Math.min(this.unfinishedBytes + chunk.length, SNIFFED_BYTES);
    const fault = faultOfStart(Buffer.concat([...this.unfinished, chunk], length));

    if (fault !== undefined) {
      throw lineError(1, fault);
    }
  }

  private complete(lastPiece: Buffer): Buffer {
    if (this.unfinished.length === 0) {
      return lastPiece;
    }

    this.unfinishedBytes = 0;

    return Buffer.concat([...this.unfinished.splice(0), lastPiece]);
  }

  private emit(line: Buffer): void {
    const isMarked = this.lineNumber === 1 && line.subarray(0, UTF8_MARK.length).equals(UTF8_MARK);
    const bytes = line.subarray(
      isMarked ? UTF8_MARK.length : 0,
      line.at(-1) === CARRIAGE_RETURN ? -1 : line.length,
    );

    this.checkLength(bytes.length);

    if (bytes.length > 0) {
      this.onLine({ number: this.lineNumber, bytes });
    }

    this.lineNumber += 1;
  }

  private checkLength(lineBytes: number): void {
    if (lineBytes > this.maxLineBytes) {
      throw lineError(
        this.lineNumber,
        `It is over ${formatSize(this.maxLineBytes)}, which is more than any topic takes. Send less in each line.`,
      );
    }
  }
}
