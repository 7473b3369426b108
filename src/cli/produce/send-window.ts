// The chunks that `produce` has on their way. It bounds them, reports their acknowledgements in input order,
// and can say after a failure what became of the input.

import { someOf, TowpathError } from '../../base/error.js';
import { MIB } from '../../base/units.js';
import { Condition } from '../../base/wait.js';
import type { RecordInput, SendResult } from '../../client/index.js';
import type { RecordResult } from '../../client/producer/recipients.js';
import { countOf } from '../terminal/output.js';
import type { InputRecord } from './input.js';

/** Reading waits while the unacknowledged chunks take this much memory. */
const WINDOW_BYTES = 8 * MIB;

/** About what the objects behind one record take. */
const RECORD_OVERHEAD_BYTES = 256;

export interface SendWindowHooks {
  send(records: readonly RecordInput[]): Promise<RecordResult[]>;

  /** Called for one chunk at a time, in input order, and for no record after one that failed. */
  acknowledge(results: readonly SendResult[]): Promise<void>;

  /** Called at the first failure, since the input may be idle and the next `add` far off. */
  fail(error: TowpathError): void;
}

interface Chunk {
  /** Of each record. Raw input has none. */
  readonly lines: readonly (number | undefined)[];
  readonly results: Promise<RecordResult[]>;
}

function formatLines(lines: readonly number[]): string {
  return `${lines.length === 1 ? 'line' : 'lines'} ${someOf(lines.map(String))}`;
}

export class SendWindow {
  /** Counts from the start of the input, up to the first failure. */
  acknowledgedCount = 0;
  failure: TowpathError | undefined;

  private lastAcknowledgedLine: number | undefined;

  /** The last line, from the failure on, that was written or may have been. */
  private doubt: { readonly lastLine: number | undefined } | undefined;

  /** The lines that the broker refused, for as long as nothing else has gone wrong. The window bounds them. */
  private refusedLines: number[] | undefined = [];
  private heldBytes = 0;
  private readonly released = new Condition();
  private settled = Promise.resolve();

  constructor(private readonly hooks: SendWindowHooks) {}

  /** Sends at once, and resolves when there is room for more. After a failure it sends nothing. */
  async add(records: readonly InputRecord[]): Promise<void> {
    if (records.length === 0 || this.failure !== undefined) {
      return;
    }

    const bytes = records.reduce((total, { sizeBytes }) => total + sizeBytes + RECORD_OVERHEAD_BYTES, 0);
    const lines = records.map(({ lineNumber }) => lineNumber);
    const chunk = {
      lines,
      results: this.hooks
        .send(records.map(({ record }) => record))
        .catch((error: unknown) => lines.map(() => TowpathError.from(error))),
    };

    this.heldBytes += bytes;
    this.settled = this.settled.then(async () => {
      await this.settle(chunk);
      this.heldBytes -= bytes;
      this.released.notify();
    });

    await this.released.until(() => this.heldBytes < WINDOW_BYTES);
  }

  /** Resolves once every chunk has been acknowledged or has failed. */
  drain(): Promise<void> {
    return this.settled;
  }

  /** One line for after a failure. `verb` is what an acknowledgement amounts to at the producer's level. */
  account(verb: 'acknowledged' | 'sent'): string {
    const { acknowledgedCount, lastAcknowledgedLine, doubt } = this;
    const count = `${countOf(acknowledgedCount, 'message')} ${acknowledgedCount === 1 ? 'was' : 'were'} ${verb}`;
    const done = lastAcknowledgedLine === undefined ? count : `${count}, up to line ${lastAcknowledgedLine}`;

    if (doubt === undefined) {
      return `${done}; ${acknowledgedCount === 0 ? 'nothing was' : 'the rest was not'} written.`;
    }

    if (doubt.lastLine === undefined) {
      return `${done}; the input may have been written.`;
    }

    if (this.refusedLines !== undefined && this.refusedLines.length > 0) {
      const { lastLine } = doubt;
      const refused = formatLines(this.refusedLines.filter((line) => line < lastLine));

      return `${done}; the rest up to line ${lastLine} was written too, except ${refused}, and nothing after it was.`;
    }

    return `${done}; the rest up to line ${doubt.lastLine} may have been written, and nothing after it was.`;
  }

  private async settle({ lines, results: settled }: Chunk): Promise<void> {
    const results = await settled;
    const firstFailure =
      this.failure === undefined ? results.findIndex((result) => result instanceof TowpathError) : 0;
    const written = (firstFailure < 0 ? results : results.slice(0, firstFailure)) as SendResult[];

    // Before the wait for stdout, so that no more is sent meanwhile.
    results
      .slice(written.length)
      .forEach((result, place) => this.noteAfterFailure(result, lines[written.length + place]));

    if (written.length > 0) {
      this.acknowledgedCount += written.length;
      this.lastAcknowledgedLine = lines[written.length - 1];
      await this.hooks.acknowledge(written).catch((error: unknown) => this.fail(TowpathError.from(error)));
    }
  }

  /** For the first record that failed, and all after it. */
  private noteAfterFailure(result: RecordResult, line: number | undefined): void {
    if (!(result instanceof TowpathError)) {
      this.doubt = { lastLine: line };

      return;
    }

    const isRefusedLine = result.refusedRecords.length > 0 && line !== undefined;

    if (isRefusedLine && result.outcome === 'not-written') {
      this.refusedLines?.push(line);
    } else {
      this.refusedLines = undefined;
      this.doubt = result.outcome === 'unknown' ? { lastLine: line } : this.doubt;
    }

    if (this.failure === undefined) {
      this.fail(isRefusedLine ? new TowpathError(result.reason, `Line ${line}: ${result.message}`) : result);
    }
  }

  private fail(error: TowpathError): void {
    if (this.failure === undefined) {
      this.failure = error;
      this.hooks.fail(error);
    }
  }
}
