// Reads stdin into a window of sends, until it ends or something stops it.

import { addAbortSignal } from 'node:stream';
import { quote, TowpathError } from '../../base/error.js';
import { abortReason, linkSignals } from '../../base/wait.js';
import type { Client, Producer } from '../../client/index.js';
import { recordTooLarge } from '../../record/format.js';
import { interruptSignal } from '../terminal/interrupt.js';
import { printNote, withProgress } from '../terminal/output.js';
import { type InputOptions, type InputRecord, readRecords } from './input.js';
import { lineError } from './lines.js';
import type { SendWindow } from './send-window.js';

export interface Destination {
  readonly client: Client;
  readonly producer: Producer;
  readonly topic: string;
  readonly partition: number | undefined;
}

export class Feeder {
  readonly interrupted = interruptSignal();

  /** Aborting it ends the reading, even while stdin is idle. */
  readonly reading = linkSignals([this.interrupted]).scope;

  private constructor(
    readonly destination: Destination,
    private readonly input: InputOptions,
    private limitBytes: number,
  ) {}

  /** A wrong topic is reported before a line is typed. */
  static async open(destination: Destination, input: InputOptions): Promise<Feeder> {
    const { client, topic } = destination;
    const { maxMessageBytes } = await client.admin.describeTopic(topic);

    return new Feeder(destination, input, maxMessageBytes);
  }

  /** Resolves once the window has drained, with why the input was not read to its end, if it was not. */
  run(window: SendWindow, progress: (() => string) | undefined): Promise<TowpathError | undefined> {
    const isTyped = process.stdin.isTTY;

    if (isTyped) {
      const what = this.input.format === 'raw' ? 'the message' : 'a message a line';

      printNote(`Type ${what} for ${quote(this.destination.topic)}. Ctrl-D ends.`);
    }

    // A progress line would write over what is typed.
    return isTyped || progress === undefined
      ? this.sendAll(window)
      : withProgress(progress, () => this.sendAll(window));
  }

  private async sendAll(window: SendWindow): Promise<TowpathError | undefined> {
    const { producer, topic, partition } = this.destination;
    const { signal } = this.reading;
    const input = readRecords(addAbortSignal(signal, process.stdin), this.input);

    try {
      // An empty batch checks the partition, which input with no messages would never do.
      await producer.sendBatch(topic, [], { partition, signal });

      for await (const records of input) {
        await this.add(records, window);
      }

      return undefined;
    } catch (error) {
      return signal.aborted ? abortReason(signal) : TowpathError.from(error);
    } finally {
      await window.drain();
    }
  }

  /**
   * Sizes are checked here as well as in the SDK, which would refuse a whole chunk without saying for which line.
   * The limit is looked up again before a refusal, as it may have been raised since.
   */
  private async add(records: readonly InputRecord[], window: SendWindow): Promise<void> {
    const { client, topic } = this.destination;
    const isOversized = ({ sizeBytes }: InputRecord): boolean => sizeBytes > this.limitBytes;

    if (records.some(isOversized)) {
      this.limitBytes = (await client.admin.describeTopic(topic)).maxMessageBytes;
    }

    const oversized = records.find(isOversized);

    await window.add(oversized === undefined ? records : records.slice(0, records.indexOf(oversized)));

    if (oversized !== undefined) {
      const error = recordTooLarge(oversized.sizeBytes, this.limitBytes);

      throw oversized.lineNumber === undefined ? error : lineError(oversized.lineNumber, error.message);
    }
  }
}
