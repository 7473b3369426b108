// `towpath consume`: prints a topic's messages.

import { type Command, InvalidArgumentError } from 'commander';
import { abortable } from '../base/wait.js';
import type { Message, Position } from '../client/index.js';
import { argument, integerArgument } from './arguments.js';
import { interruptSignal } from './interrupt.js';
import { FORMAT_HELP, formatMessages, type MessageFormat, parseFormat } from './message-format.js';
import { messageToJson } from './message-json.js';
import { printWarning, writeOutput } from './output.js';
import { clientOptionsOf, withClient } from './session.js';
import { parseTime } from './time.js';
import { examples, UsageError } from './usage.js';

/** A batch of empty messages grows a hundredfold as JSON, so output is made this many messages at a time. */
const MESSAGES_PER_WRITE = 2048;

const LAST_WRITE_PATIENCE_MS = 1000;

interface ConsumeOptions {
  readonly offset?: Position;
  readonly partition?: number;
  readonly count?: number;
  readonly exit?: boolean;
  readonly format?: MessageFormat;
  readonly local?: boolean;
}

type Render = (messages: readonly Message[]) => string | Buffer;

function parsePosition(text: string): Position {
  if (text === 'start' || text === 'end') {
    return text;
  }

  if (text.startsWith('@')) {
    return parseTime(text.slice(1), Date.now());
  }

  if (!/^\d+$/.test(text) || !Number.isSafeInteger(Number(text))) {
    throw new InvalidArgumentError('Write start, end, an offset, or @ and a time, such as @-15m.');
  }

  return Number(text);
}

function rendererFor(json: boolean, format: MessageFormat | undefined): Render {
  if (json && format !== undefined) {
    throw new UsageError('--json and --format both say how to print a message. Give one of them.');
  }

  if (json) {
    return (messages) => `${messages.map(messageToJson).join('\n')}\n`;
  }

  const pieces = format ?? parseFormat('%v\\n');

  return (messages) => formatMessages(pieces, messages);
}

/** Asks for a batch only once the last is printed, so a slow reader of stdout slows the broker's stream. */
async function print(
  batches: AsyncIterable<{ readonly messages: readonly Message[] }>,
  render: Render,
  count: number,
  stop: AbortSignal,
): Promise<void> {
  let remaining = count;

  for await (const { messages } of batches) {
    for (let first = 0; first < messages.length; first += MESSAGES_PER_WRITE) {
      const slice = messages.slice(first, first + Math.min(MESSAGES_PER_WRITE, remaining));
      const isOpen = await abortable(writeOutput(render(slice)), stop);

      remaining -= slice.length;

      if (!isOpen || remaining === 0) {
        return;
      }
    }
  }
}

async function consume(topic: string, options: ConsumeOptions, command: Command): Promise<void> {
  const { servers, timeoutMs, json } = clientOptionsOf(command);
  const render = rendererFor(json, options.format);
  const signal = interruptSignal();

  try {
    await withClient({ servers, timeoutMs, signal }, (client) => {
      const reader = client.read(topic, {
        from: options.offset,
        partition: options.partition,
        stopAtEnd: options.exit,
        local: options.local,
        signal,
        onStale: () =>
          printWarning('This read is stale: a partition has no leader, so newer messages may exist.'),
      });

      return print(reader.batches(), render, options.count ?? Infinity, signal);
    });
  } catch (error) {
    // A signal is the usual way to end a read that follows.
    if (!signal.aborted) {
      throw error;
    }

    // A write that nobody reads would keep the process alive.
    setTimeout(() => process.exit(), LAST_WRITE_PATIENCE_MS).unref();
  }
}

export function addConsumeCommand(program: Command): void {
  program
    .command('consume')
    .summary("print a topic's messages")
    .description("Print a topic's values from the start, one a line, and follow it for new ones.")
    .argument('<topic>')
    .option(
      '-o, --offset <position>',
      'where to begin in each partition: start, end, an offset, or @ and a time, such as @2025-06-30T12:00Z or @-15m (default: start)',
      argument(parsePosition),
    )
    .option('-p, --partition <id>', 'read only this partition', integerArgument(0))
    .option('-n, --count <count>', 'stop after this many messages', integerArgument(1))
    .option('-e, --exit', 'stop at the end that the topic had when the read began')
    .option('-f, --format <format>', 'how to print each message (default: "%v\\n")', argument(parseFormat))
    .option('--local', 'read from the replica on the node given with --server, where it has one')
    .addHelpText('after', FORMAT_HELP)
    .addHelpText(
      'after',
      examples(
        'towpath consume orders -o @-15m',
        "towpath consume orders -e -f '%p:%o %k %v\\n'",
        'towpath consume orders -e --json | towpath produce orders-copy --input json',
      ),
    )
    .action(consume);
}
