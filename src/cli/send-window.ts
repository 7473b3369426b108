// The chunks that `produce` has on their way. It bounds them, reports their acknowledgements in input order,
// and can say after a failure what became of the input.

import { TowpathError } from '../base/error.js';
import { MIB } from '../base/units.js';
import { Condition } from '../base/wait.js';
import type { RecordInput, SendResult } from '../client/index.js';
import { countOf } from './output.js';
import type { InputRecord } from './produce-input.js';

/** Reading waits while the unacknowledged chunks take this much memory. */
const WINDOW_BYTES = 8 * MIB;

/** About what the objects behind one record take. */
const RECORD_OVERHEAD_BYTES = 256;

export interface SendWindowHooks {
  send(records: readonly RecordInput[]): Promise<SendResult[]>;

  /** Called for one chunk at a time, in input order, and for none after one that failed. */
  acknowledge(results: readonly SendResult[]): Promise<void>;

  /** Called at the first failure, since the input may be idle and the next `add` far off. */
  fail(error: TowpathError): void;
}

interface Chunk {
  readonly recordCount: number;
  readonly lastLine: number | undefined;
  readonly outcome: Promise<SendResult[] | TowpathError>;
}

export class SendWindow {
  /** Counts from the start of the input, up to the first failure. */
  acknowledgedCount = 0;
  failure: TowpathError | undefined;

  private lastAcknowledgedLine: number | undefined;

  /** The last line, from the failure on, that was written or may have been. */
  private doubt: { readonly lastLine: number | undefined } | undefined;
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
    const chunk = {
      recordCount: records.length,
      lastLine: records.at(-1)?.lineNumber,
      outcome: this.hooks
        .send(records.map(({ record }) => record))
        .catch((error: unknown) => TowpathError.from(error)),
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

    return `${done}; the rest up to line ${doubt.lastLine} may have been written, and nothing after it was.`;
  }

  private async settle({ recordCount, lastLine, outcome }: Chunk): Promise<void> {
    const results = await outcome;

    if (results instanceof TowpathError) {
      this.doubt = results.outcome === 'unknown' ? { lastLine } : this.doubt;
      this.fail(results);
    } else if (this.failure !== undefined) {
      this.doubt = { lastLine };
    } else {
      this.acknowledgedCount += recordCount;
      this.lastAcknowledgedLine = lastLine;
      await this.hooks.acknowledge(results).catch((error: unknown) => this.fail(TowpathError.from(error)));
    }
  }

  private fail(error: TowpathError): void {
    if (this.failure === undefined) {
      this.failure = error;
      this.hooks.fail(error);
    }
  }
}
