// `towpath produce`: streams stdin into a topic.

import { fstatSync } from 'node:fs';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { DeliveryType } from '../../client/index.js';
import type { HeaderInput } from '../../record/encode.js';
import { MAX_IDEMPOTENCY_KEY_BYTES } from '../../record/format.js';
import { type Compression, COMPRESSIONS } from '../../record/compression.js';
import {
  acksArgument,
  choiceArgument,
  durationArgumentWithin,
  filledArgument,
  integerArgument,
  repeated,
  timeArgument,
} from '../terminal/arguments.js';
import { printWarning } from '../terminal/output.js';
import { Feeder } from './feeder.js';
import { INPUT_FORMATS, type InputOptions } from './input.js';
import { DELIVERY_TYPES } from './record-json.js';
import { sendAtomically } from './send-atomically.js';
import { sendPlainly } from './send-plainly.js';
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
  readonly idempotencyKey?: string;
  readonly deliverAt?: Date;
  readonly transaction?: boolean;
  readonly transactionTimeout?: number;
}

const INPUT_HELP = `
Input:
  lines  a message a line, ended by LF or CR LF; empty lines are skipped
  json   a message a line, as "consume --json" prints them: key, value, headers,
         tags, timestamp and onlyFor, with keyBase64 and valueBase64 for other
         bytes than UTF-8; in a line that has offset and appendTime, the fields
         that say where the message was are ignored; a line may also have
         idempotencyKey and deliverAt, and "value":null makes a tombstone
  raw    all of stdin as one message, byte for byte

With --json, prints { id, partition, offset, duplicate } for each message, in
input order. One that is scheduled has deliverAt, and no offset. If the reader
of that output goes away, as "head" does, the rest of stdin is not sent and the
exit code is still 0.

--idempotency-key KEY names the whole input: the first message gets KEY, the
second KEY#2, and so on. So the same input can be sent again after a failure,
within the topic's dedupe window, and each message is written once.

If the broker refuses a line, for its value or its tags, reading stops. Later
lines that were already on their way are written, and the error says which.
With --transaction, any failure or a signal writes nothing, and --json prints
after the commit. Until then, the partitions' readers wait.`;

function headerArgument(text: string): HeaderInput {
  const separator = text.indexOf('=');

  if (separator < 1) {
    throw new InvalidArgumentError('Write name=value.');
  }

  return [text.slice(0, separator), text.slice(separator + 1)];
}

function idempotencyKeyArgument(text: string): string {
  if (Buffer.byteLength(text) > MAX_IDEMPOTENCY_KEY_BYTES) {
    throw new InvalidArgumentError(
      `It can have at most ${MAX_IDEMPOTENCY_KEY_BYTES} bytes. Give a hash of it.`,
    );
  }

  return filledArgument(text);
}

function checkTransactionOptions(options: ProduceOptions): void {
  const { transaction, transactionTimeout, idempotencyKey, deliverAt, acks = -1 } = options;

  if (!transaction && transactionTimeout !== undefined) {
    throw new UsageError('--transaction-timeout is for a transaction. Give --transaction too.');
  }

  if (transaction && (idempotencyKey ?? deliverAt) !== undefined) {
    throw new UsageError(
      'A transaction cannot have --idempotency-key or --deliver-at. Leave one of them out.',
    );
  }

  if (transaction && acks !== -1) {
    throw new UsageError('A transaction waits for a majority. Leave out --acks.');
  }
}

async function stream({ client, json }: Session, topic: string, options: ProduceOptions): Promise<void> {
  const {
    input: format,
    key,
    header: headers = [],
    tag: tags = [],
    onlyFor,
    idempotencyKey,
    deliverAt,
  } = options;
  const { partition, acks, compression, transaction: isTransaction = false } = options;
  const producer = client.producer({ acks, compression, transactionTimeoutMs: options.transactionTimeout });
  const feeder = await Feeder.open(
    { client, producer, topic, partition },
    { format, key, headers, tags, onlyFor, idempotencyKey, deliverAt, isTransaction },
  );

  await (isTransaction
    ? sendAtomically(feeder, json)
    : sendPlainly(feeder, json, acks === 0 ? 'sent' : 'acknowledged'));
}

function produce(topic: string, options: ProduceOptions, command: Command): Promise<void> {
  // Node would read it as empty input.
  if (fstatSync(process.stdin.fd).isDirectory()) {
    throw new UsageError('Stdin is a directory. Give a file or a pipe.');
  }

  checkTransactionOptions(options);

  if (options.deliverAt !== undefined && options.deliverAt.getTime() < Date.now()) {
    printWarning(`${options.deliverAt.toISOString()} has passed, so --deliver-at holds nothing back.`);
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
    .option(
      '--idempotency-key <key>',
      'write the input once, however often it is sent; see below',
      idempotencyKeyArgument,
    )
    .option(
      '--deliver-at <time>',
      'when each message that names no time enters the topic: ISO 8601, or such as +30m (default: now)',
      timeArgument,
    )
    .option('--transaction', 'write all of the input, or none of it')
    .option(
      '--transaction-timeout <duration>',
      'how long the transaction may stay open: at most 15m (default: 1m)',
      durationArgumentWithin('1s', '15m'),
    )
    .addOption(new Option('--input <format>', 'how to read stdin').choices(INPUT_FORMATS).default('lines'))
    .addHelpText('after', INPUT_HELP)
    .addHelpText(
      'after',
      examples(
        'echo paid | towpath produce orders -k o-17 -H source=till',
        'towpath produce orders --input json --json < orders.jsonl',
        'echo expire | towpath produce orders --idempotency-key expire-o-17 --deliver-at +30m',
        'towpath produce ledger --transaction < entries.txt',
        `echo '{"key":"u-17","value":null}' | towpath produce users --input json`,
        'towpath produce images --input raw < logo.png',
      ),
    )
    .action(produce);
}
