// `towpath produce`: streams stdin into a topic.

import { fstatSync } from 'node:fs';
import { addAbortSignal } from 'node:stream';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { quote, TowpathError } from '../../base/error.js';
import { abortReason, linkSignals } from '../../base/wait.js';
import type { DeliveryType, SendResult } from '../../client/index.js';
import type { HeaderInput } from '../../record/encode.js';
import { recordTooLarge } from '../../record/format.js';
import { type Compression, COMPRESSIONS } from '../../record/compression.js';
import { acksArgument, choiceArgument, integerArgument, repeated } from '../terminal/arguments.js';
import { interruptSignal } from '../terminal/interrupt.js';
import { lineError } from './lines.js';
import { countOf, printNote, withProgress, writeOutput } from '../terminal/output.js';
import { INPUT_FORMATS, type InputOptions, type InputRecord, readRecords } from './input.js';
import { DELIVERY_TYPES } from './record-json.js';
import { SendWindow } from './send-window.js';
import { type Session, withSession } from '../connection/session.js';
import { examples, UsageError } from '../terminal/usage.js';

interface ProduceOptions {
  readonly key?: string;
  readonly header?: readonly HeaderInput[];
  readonly tag?: readonly string[];
  readonly onlyFor?: DeliveryType;
  readonly partition?: number;
  readonly acks?: 0 | 1 | -1;
  readonly compression?: Compression;
  readonly input: InputOptions['format'];
}

const INPUT_HELP = `
Input:
  lines  a message a line, ended by LF or CR LF; empty lines are skipped
  json   a message a line, as "consume --json" prints them: key, value, headers,
         tags, timestamp and onlyFor, with keyBase64 and valueBase64 for other
         bytes than UTF-8; in a line that has offset and appendTime, the fields
         that say where the message was are ignored
  raw    all of stdin as one message, byte for byte

With --json, prints { id, partition, offset } for each message, in input order.
If the reader of that output goes away, as "head" does, the rest of stdin is not
sent and the exit code is still 0.

If the broker refuses a line, for its value or its tags, reading stops. Later
lines that were already on their way are written, and the error says which.`;

/** A reason to stop reading that is no failure. */
const OUTPUT_CLOSED = new TowpathError('CLOSED', 'The reader of stdout has gone.');

function headerArgument(text: string): HeaderInput {
  const separator = text.indexOf('=');

  if (separator < 1) {
    throw new InvalidArgumentError('Write name=value.');
  }

  return [text.slice(0, separator), text.slice(separator + 1)];
}

function acknowledgementLine({ id, partition, offset }: SendResult): string {
  return offset < 0
    ? `{"id":null,"partition":${partition},"offset":null}\n`
    : `{"id":${JSON.stringify(id)},"partition":${partition},"offset":${offset}}\n`;
}

/**
 * Sizes are checked here as well as in the SDK, which would refuse a whole chunk without saying for which line.
 * The limit is looked up again before a refusal, as it may have been raised since.
 */
async function feed(
  input: AsyncIterable<InputRecord[]>,
  window: SendWindow,
  knownLimitBytes: number,
  lookUpLimit: () => Promise<number>,
): Promise<void> {
  let limitBytes = knownLimitBytes;
  const isOversized = ({ sizeBytes }: InputRecord): boolean => sizeBytes > limitBytes;

  for await (const records of input) {
    limitBytes = records.some(isOversized) ? await lookUpLimit() : limitBytes;

    const oversized = records.find(isOversized);

    await window.add(oversized === undefined ? records : records.slice(0, records.indexOf(oversized)));

    if (oversized !== undefined) {
      const error = recordTooLarge(oversized.sizeBytes, limitBytes);

      throw oversized.lineNumber === undefined ? error : lineError(oversized.lineNumber, error.message);
    }
  }
}

async function stream({ client, json }: Session, topic: string, options: ProduceOptions): Promise<void> {
  const { input: format, key, header: headers = [], tag: tags = [], onlyFor, partition, acks } = options;
  const lookUpLimit = async (): Promise<number> => (await client.admin.describeTopic(topic)).maxMessageBytes;

  // Before any reading, so that a wrong topic is reported before a line is typed.
  const limitBytes = await lookUpLimit();
  const producer = client.producer({ acks, compression: options.compression });
  const interrupted = interruptSignal();
  const { scope: reading } = linkSignals([interrupted]);
  const window = new SendWindow({
    send: async (records) => (await producer.sendEach(topic, records, { partition })).results,
    fail: (error) => reading.abort(error),
    acknowledge: async (results) => {
      if (json && !(await writeOutput(results.map(acknowledgementLine).join('')))) {
        reading.abort(OUTPUT_CLOSED);
      }
    },
  });

  /** Returns why the input was not read to its end, if it was not. */
  async function sendAll(): Promise<TowpathError | undefined> {
    const input = readRecords(addAbortSignal(reading.signal, process.stdin), {
      format,
      key,
      onlyFor,
      headers,
      tags,
    });

    try {
      // An empty batch checks the partition, which input with no messages would never do.
      await producer.sendBatch(topic, [], { partition, signal: reading.signal });
      await feed(input, window, limitBytes, lookUpLimit);

      return undefined;
    } catch (error) {
      return reading.signal.aborted ? abortReason(reading.signal) : TowpathError.from(error);
    } finally {
      await window.drain();
    }
  }

  const verb = acks === 0 ? 'sent' : 'acknowledged';
  const progress = (): string => `${countOf(window.acknowledgedCount, 'message')} ${verb}`;
  const isTyped = process.stdin.isTTY;

  if (isTyped) {
    printNote(
      `Type ${format === 'raw' ? 'the message' : 'a message a line'} for ${quote(topic)}. Ctrl-D ends.`,
    );
  }

  // A progress line would write over what is typed or printed.
  const stopped = await (isTyped || (json && process.stdout.isTTY)
    ? sendAll()
    : withProgress(progress, sendAll));
  const isQuietEnd = stopped === OUTPUT_CLOSED || (isTyped && interrupted.aborted);
  const failure = window.failure ?? (isQuietEnd ? undefined : stopped);

  if (failure !== undefined) {
    throw new TowpathError(failure.reason, `${failure.message}\n${window.account(verb)}`);
  }

  if (process.stderr.isTTY && stopped !== OUTPUT_CLOSED) {
    printNote(`${progress()}.`);
  }
}

function produce(topic: string, options: ProduceOptions, command: Command): Promise<void> {
  // Node would read it as empty input.
  if (fstatSync(process.stdin.fd).isDirectory()) {
    throw new UsageError('Stdin is a directory. Give a file or a pipe.');
  }

  return withSession(command, (session) => stream(session, topic, options));
}

export function addProduceCommand(program: Command): void {
  program
    .command('produce')
    .summary('send stdin to a topic')
    .description('Send stdin to a topic as it comes, and wait until all that was sent is acknowledged.')
    .argument('<topic>')
    .option('-k, --key <key>', 'the key of each message that brings none')
    .option(
      '-H, --header <name=value>',
      'a header for every message; may be repeated',
      repeated(headerArgument),
    )
    .option('--tag <tag>', 'a tag for every message; may be repeated', repeated(String))
    .option(
      '--only-for <type>',
      'the one type of subscription that delivers each message that names none: pull, http, topic or mail',
      choiceArgument(...DELIVERY_TYPES),
    )
    .option('-p, --partition <id>', 'the partition (default: by key)', integerArgument(0))
    .option(
      '--compression <name>',
      `${COMPRESSIONS.join(', ')} (default: none)`,
      choiceArgument(...COMPRESSIONS),
    )
    .option(
      '--acks <level>',
      'wait for nothing (0), the leader (1), or a majority (-1 or all) (default: all)',
      acksArgument,
    )
    .addOption(new Option('--input <format>', 'how to read stdin').choices(INPUT_FORMATS).default('lines'))
    .addHelpText('after', INPUT_HELP)
    .addHelpText(
      'after',
      examples(
        'echo paid | towpath produce orders -k o-17 -H source=till',
        'towpath produce orders --input json --json < orders.jsonl',
        'towpath produce images --input raw < logo.png',
      ),
    )
    .action(produce);
}
