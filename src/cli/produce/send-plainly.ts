// Sends the input of `produce` as it comes. Each message stands by itself.

import { TowpathError } from '../../base/error.js';
import type { SendResult } from '../../client/index.js';
import { countOf, printNote, writeOutput } from '../terminal/output.js';
import { acknowledgementLines } from './acknowledgement.js';
import type { Feeder } from './feeder.js';
import { SendWindow } from './send-window.js';

/** A reason to stop reading that is no failure. */
const OUTPUT_CLOSED = new TowpathError('CLOSED', 'The reader of stdout has gone.');

/** The messages that were acknowledged, and yet are not in the topic. */
class Diversions {
  private duplicateCount = 0;
  private scheduledCount = 0;

  add(results: readonly SendResult[]): void {
    for (const { duplicate, deliverAt } of results) {
      this.duplicateCount += Number(duplicate);
      this.scheduledCount += Number(!duplicate && deliverAt !== undefined);
    }
  }

  report(topic: string): void {
    if (this.duplicateCount > 0) {
      printNote(
        `${countOf(this.duplicateCount, 'duplicate')} not written: an earlier message had the same idempotency key.`,
      );
    }

    if (this.scheduledCount > 0) {
      printNote(
        `${countOf(this.scheduledCount, 'message')} scheduled. See "towpath scheduled list ${topic}".`,
      );
    }
  }
}

/** `verb` is what an acknowledgement amounts to at the producer's level. */
export async function sendPlainly(
  feeder: Feeder,
  json: boolean,
  verb: 'acknowledged' | 'sent',
): Promise<void> {
  const { reading, interrupted } = feeder;
  const { producer, topic, partition } = feeder.destination;
  const diversions = new Diversions();
  const window = new SendWindow({
    send: async (records) => (await producer.sendEach(topic, records, { partition })).results,
    fail: (error) => reading.abort(error),
    acknowledge: async (results) => {
      diversions.add(results);

      if (json && !(await writeOutput(acknowledgementLines(results)))) {
        reading.abort(OUTPUT_CLOSED);
      }
    },
  });
  const progress = (): string => `${countOf(window.acknowledgedCount, 'message')} ${verb}`;

  // A progress line would write over what is printed.
  const stopped = await feeder.run(window, json && process.stdout.isTTY ? undefined : progress);
  const isQuietEnd = stopped === OUTPUT_CLOSED || (process.stdin.isTTY && interrupted.aborted);
  const failure = window.failure ?? (isQuietEnd ? undefined : stopped);

  if (failure === undefined && process.stderr.isTTY && stopped !== OUTPUT_CLOSED) {
    printNote(`${progress()}.`);
  }

  if (!json) {
    diversions.report(topic);
  }

  if (failure !== undefined) {
    throw new TowpathError(failure.reason, `${failure.message}\n${window.account(verb)}`);
  }
}
