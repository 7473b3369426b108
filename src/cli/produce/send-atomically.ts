// Sends the input of `produce` in one transaction, which commits when stdin ends.

import { TowpathError } from '../../base/error.js';
import type { Transaction } from '../../client/index.js';
import { countOf, printNote, writeOutput } from '../terminal/output.js';
import { acknowledgementLines } from './acknowledgement.js';
import type { Feeder } from './feeder.js';
import { SendWindow } from './send-window.js';

/** Their lines of JSON wait in memory, as they are not true before the commit. */
const MAX_HELD_ACKNOWLEDGEMENTS = 1_000_000;

/** Resolves with how many messages it sent. It adds to `held`, if that is given. */
async function fill(feeder: Feeder, transaction: Transaction, held: Buffer[] | undefined): Promise<number> {
  const { topic, partition } = feeder.destination;
  const window: SendWindow = new SendWindow({
    // One by one, so that a refusal names its own line.
    send: (records) =>
      Promise.all(
        records.map((record) =>
          transaction.send(topic, record, { partition }).catch((error: unknown) => TowpathError.from(error)),
        ),
      ),
    fail: (error) => feeder.reading.abort(error),
    acknowledge: async (results) => {
      if (held !== undefined && window.acknowledgedCount > MAX_HELD_ACKNOWLEDGEMENTS) {
        throw new TowpathError(
          'LIMIT_REACHED',
          `With --json, a transaction can have ${countOf(MAX_HELD_ACKNOWLEDGEMENTS, 'message')}. Send fewer, or leave out --json.`,
        );
      }

      held?.push(Buffer.from(acknowledgementLines(results)));
    },
  });
  const stopped = await feeder.run(
    window,
    () => `${countOf(window.acknowledgedCount, 'message')} sent, not yet committed`,
  );
  const failure = window.failure ?? stopped;

  if (failure !== undefined) {
    throw failure;
  }

  // Ctrl-C also ends the program that feeds stdin, so the input may look whole when it is not.
  feeder.interrupted.throwIfAborted();

  return window.acknowledgedCount;
}

function explain(thrown: unknown, hasBegunCommit: boolean): TowpathError {
  const { reason, message, outcome } = TowpathError.from(thrown);
  const advice =
    reason === 'TRANSACTION_ABORTED' ? ' If it ran out of time, give a longer --transaction-timeout.' : '';
  const account =
    hasBegunCommit && outcome === 'unknown'
      ? 'The transaction may have committed: all of the input was written, or none of it.'
      : `The transaction did not commit, so nothing was written.${advice}`;

  return new TowpathError(reason, `${message}\n${account}`);
}

export async function sendAtomically(feeder: Feeder, json: boolean): Promise<void> {
  const held: Buffer[] = [];
  let count: number | undefined;

  try {
    await feeder.destination.producer.transaction(async (transaction) => {
      count = await fill(feeder, transaction, json ? held : undefined);
    });
  } catch (error) {
    throw explain(error, count !== undefined);
  }

  for (const lines of held) {
    await writeOutput(lines);
  }

  if (process.stderr.isTTY) {
    printNote(`${countOf(count ?? 0, 'message')} committed.`);
  }
}
