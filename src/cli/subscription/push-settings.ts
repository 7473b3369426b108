// Where and how a subscription pushes: how that is given on the command line, and how it is shown.

import { type Command, InvalidArgumentError, Option } from 'commander';
import { formatDuration } from '../../base/units.js';
import type { PushFormat, Subscription, SubscriptionSettings } from '../../client/index.js';
import { choiceArgument, durationArgumentWithin, filledArgument } from '../terminal/arguments.js';
import type { Row } from '../terminal/table.js';

const SECONDS_IN = { s: 1, m: 60, h: 3600 };

export const PUSH_HELP = `
Types, by the target that is given; a subscription keeps its type:
  pull       none: members take the messages, as "towpath consume -g" does
  http       --url: each is posted and signed, and any 2xx answer is success
  topic      --to-topic: each is forwarded once, in partition order
  mail       --mail: each is mailed through the broker's SMTP relay

Formats, for http and mail:
  simplified the message's value alone
  json, xml  an envelope with the value, its id, topic, tag and time`;

export interface PushOptions {
  readonly url?: string;
  readonly toTopic?: string;
  readonly mail?: string;
  readonly format?: PushFormat;

  /** For each second. False comes from `--no-rate`. */
  readonly rate?: number | false;
  readonly pushTimeout?: number;
}

/** Returns the rate for each second. */
export function rateArgument(text: string): number {
  const [, count, unit = 's'] = /^(\d+(?:\.\d+)?)\/([smh])$/.exec(text) ?? [];
  const perSecond = Number(count) / SECONDS_IN[unit as keyof typeof SECONDS_IN];

  if (!(perSecond > 0 && Number.isFinite(perSecond))) {
    throw new InvalidArgumentError('Write a number above 0 and its unit, such as 50/s, 30/m or 100/h.');
  }

  return perSecond;
}

/** In the shortest unit that makes it a whole number, which is most likely how it was given. */
export function formatRate(perSecond: number): string {
  const countIn = (seconds: number): number => Number((perSecond * seconds).toPrecision(12));
  const [unit, seconds] = Object.entries(SECONDS_IN).find(([, length]) =>
    Number.isInteger(countIn(length)),
  ) ?? ['s', 1];

  return `${countIn(seconds)}/${unit}`;
}

function targetOption(flags: string, description: string, rivals: string[]): Option {
  return new Option(flags, description).argParser(filledArgument).conflicts(rivals);
}

export function addPushOptions(command: Command, help: (text: string, fallback: string) => string): Command {
  return command
    .addOption(targetOption('--url <url>', 'post each message to this URL', ['toTopic', 'mail']))
    .addOption(targetOption('--to-topic <name>', 'forward each message to this topic', ['mail']))
    .addOption(targetOption('--mail <address>', 'mail each message to this address', []))
    .option(
      '--format <format>',
      help('simplified, json or xml', 'simplified'),
      choiceArgument<PushFormat>('simplified', 'json', 'xml'),
    )
    .option('--rate <N/s>', help('the most posts or mails, as N/s, N/m or N/h', 'no limit'), rateArgument)
    .option(
      '--push-timeout <duration>',
      help('how long a post or mail may take, from 100ms to 5m', '20s'),
      durationArgumentWithin('100ms', '5m'),
    );
}

export function pushSettingsOf(options: PushOptions): SubscriptionSettings {
  const { url, toTopic, mail, format, rate, pushTimeout } = options;

  return {
    url,
    toTopic,
    mail,
    format,
    ratePerSecond: rate === false ? null : rate,
    pushTimeoutMs: pushTimeout,
  };
}

/** Null for a pull subscription. */
export function targetOf({ url, toTopic, mail }: Subscription): string | null {
  return url ?? toTopic ?? mail;
}

/** Only those that the type has a use for. */
export function pushRows(subscription: Subscription): Row[] {
  const { type, format, pushTimeoutMs, ratePerSecond } = subscription;
  const target = targetOf(subscription);
  const rows: Row[] = [['Type', type]];

  if (target !== null) {
    rows.push(['Target', target]);
  }

  if (format !== null && pushTimeoutMs !== null) {
    rows.push(
      ['Format', format],
      ['Rate', ratePerSecond === null ? 'no limit' : formatRate(ratePerSecond)],
      ['Push timeout', formatDuration(pushTimeoutMs)],
    );
  }

  return rows;
}
