// `towpath consume`: prints a topic's messages.

import type { Command } from 'commander';
import { quote, TowpathError } from '../../base/error.js';
import { abortable } from '../../base/wait.js';
import type { Client, Message, Position, Scope } from '../../client/index.js';
import {
  argument,
  filledArgument,
  integerArgument,
  positionArgument,
  repeated,
  scopeArgument,
} from '../terminal/arguments.js';
import { printAsMember } from './group.js';
import { interruptSignal } from '../terminal/interrupt.js';
import {
  FORMAT_HELP,
  formatMessages,
  hidesAbsence,
  type MessageFormat,
  MESSAGES_PER_WRITE,
  parseFormat,
  type Render,
  withNullText,
} from './message-format.js';
import { messageToJson } from '../../protocol/message-json.js';
import { printWarning, writeOutput } from '../terminal/output.js';
import { clientOptionsOf, withClient } from '../connection/session.js';
import { examples, UsageError } from '../terminal/usage.js';

const LAST_WRITE_PATIENCE_MS = 1000;

const GROUP_HELP = `
With --group, the members of a subscription share its messages, and a message is
acknowledged once stdout has taken it. If there is no such subscription, it is
made with --offset, --scope and --tag; one that exists keeps its own. A pipe
takes more than its reader may use, so to take just a few, use -n and not "head".`;

interface ConsumeOptions {
  readonly offset?: Position;
  readonly partition?: number;
  readonly count?: number;
  readonly exit?: boolean;
  readonly format?: MessageFormat;
  readonly null?: string;
  readonly local?: boolean;
  readonly zone?: string;
  readonly group?: string;
  readonly scope?: Scope;
  readonly tag?: string[];
}

function checkGroupOptions({ partition, local, tag = [] }: ConsumeOptions): void {
  if (partition !== undefined) {
    throw new UsageError('With --group, the broker assigns the partitions. Leave out --partition.');
  }

  if (local) {
    throw new UsageError("With --group, messages come from each partition's leader. Leave out --local.");
  }

  if (tag.length > 1) {
    throw new UsageError('A subscription filters by one tag. With --group, give --tag at most once.');
  }
}

function rendererFor(json: boolean, { format, null: nullText }: ConsumeOptions): Render {
  if (json && format !== undefined) {
    throw new UsageError('--json and --format both say how to print a message. Give one of them.');
  }

  if (json && nullText !== undefined) {
    throw new UsageError('With --json, a message without a value has "value":null. Leave out --null.');
  }

  if (json) {
    return (messages) => `${messages.map(messageToJson).join('\n')}\n`;
  }

  const given = format ?? parseFormat('%v\\n');
  const pieces = nullText === undefined ? given : withNullText(given, nullText);
  let mustWarn = hidesAbsence(pieces);

  return (messages) => {
    if (mustWarn && messages.some(({ value }) => value === undefined)) {
      mustWarn = false;
      printWarning(
        'A message without a value, such as a tombstone, is printed as empty. Use --null TEXT or --json.',
      );
    }

    return formatMessages(pieces, messages);
  };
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

/** A read may begin behind an open transaction, and wait for it. One that stops at the end would pass for complete. */
async function checkIsNotHeldBack(client: Client, topic: string, options: ConsumeOptions): Promise<void> {
  const { offset, exit, partition, scope = 'topic' } = options;

  if (!exit || typeof offset !== 'number' || offset === 0 || scope !== 'topic') {
    return;
  }

  for (const { id, endOffset, openTransaction } of (await client.admin.describeTopic(topic)).partitions) {
    if (id === (partition ?? id) && openTransaction !== null && offset > (endOffset ?? Infinity)) {
      throw new TowpathError(
        'OFFSET_OUT_OF_RANGE',
        `Offset ${offset} is past the end of partition ${id} of ${quote(topic)}, which an open transaction holds at ${endOffset}. ` +
          'Choose an earlier offset, or read again once the transaction has ended.',
      );
    }
  }
}

async function consume(topic: string, options: ConsumeOptions, command: Command): Promise<void> {
  const { target, timeoutMs, json } = clientOptionsOf(command);
  const { group, offset: from = 'start', scope, tag: tags, exit: stopAtEnd, count = Infinity } = options;
  const render = rendererFor(json, options);
  const signal = interruptSignal();

  async function read(client: Client): Promise<void> {
    if (group !== undefined) {
      const settings = { from: options.offset, scope, filterTag: tags?.[0] };

      return printAsMember(client, { topic, name: group, settings, stopAtEnd, count, render, signal });
    }

    await checkIsNotHeldBack(client, topic, options);

    const reader = client.read(topic, {
      from,
      partition: options.partition,
      scope,
      tags,
      stopAtEnd,
      local: options.local,
      signal,
      onStale: () =>
        printWarning('This read is stale: a partition has no leader, so newer messages may exist.'),
    });

    return print(reader.batches(), render, count, signal);
  }

  if (group !== undefined) {
    checkGroupOptions(options);
  }

  try {
    await withClient({ ...target, timeoutMs, signal, zone: options.zone }, read);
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
      positionArgument,
    )
    .option('-p, --partition <id>', 'read only this partition', integerArgument(0))
    .option('-n, --count <count>', 'stop after this many messages', integerArgument(1))
    .option('-e, --exit', 'stop at the end that the topic had when the read began')
    .option('-g, --group <subscription>', 'read as a member of this subscription, which keeps the place')
    .option(
      '--scope <scope>',
      'topic, children (one level below it) or tree (it and all below) (default: topic)',
      scopeArgument,
    )
    .option(
      '--tag <tag>',
      'only messages with this tag; if repeated, with any of them',
      repeated(filledArgument),
    )
    .option('-f, --format <format>', 'how to print each message (default: "%v\\n")', argument(parseFormat))
    .option(
      '--null <text>',
      'what to print for a message without a value, such as a tombstone (default: nothing)',
    )
    .option('--zone <name>', 'prefer a node in this zone', filledArgument)
    .option('--local', 'read from the replica on the node given with --server, where it has one')
    .addHelpText('after', GROUP_HELP)
    .addHelpText('after', FORMAT_HELP)
    .addHelpText(
      'after',
      examples(
        'towpath consume orders -o @-15m',
        'towpath consume orders -g billing -n 10',
        'towpath consume shop --scope tree --tag urgent -e',
        "towpath consume orders -e -f '%p:%o %k %v\\n'",
        "towpath consume users -e -f '%k %v\\n' --null DELETED",
        'towpath consume orders -e --json | towpath produce orders-copy --input json',
      ),
    )
    .action(consume);
}
