// The options that every client command takes, and the connection that follows from them.

import { type Command, Option } from 'commander';
import { DEFAULT_ADDRESS } from '../../base/address.js';
import { formatDuration } from '../../base/units.js';
import { DEFAULT_TIMEOUT_MS } from '../../base/wait.js';
import type { Client, ConnectOptions } from '../../client/index.js';
import { argument, filledArgument, positiveDurationArgument } from '../terminal/arguments.js';
import { lastGiven, parseServers, type Target, targetOf } from './target.js';
import { UsageError } from '../terminal/usage.js';

export interface ClientOptions {
  readonly target: Target;
  readonly json: boolean;
  readonly timeoutMs: number;
}

export interface Session {
  readonly client: Client;
  readonly json: boolean;
}

/** Adds the options to a command and all below it, so that they may come before or after a subcommand. */
export function addClientOptions(command: Command, except: readonly Command[]): void {
  const options = [
    new Option(
      '-s, --server <host:port,...>',
      `any of the cluster's nodes (default: ${DEFAULT_ADDRESS}, env: TOWPATH_SERVER)`,
    ).argParser(argument(parseServers)),
    new Option('--json', 'print JSON'),
    new Option(
      '--timeout <duration>',
      `how long to keep trying a call (default: ${formatDuration(DEFAULT_TIMEOUT_MS)})`,
    ).argParser(positiveDurationArgument),
    new Option('--token <token>', 'KEY:SECRET or NAME:PASSWORD (env: TOWPATH_TOKEN)').argParser(
      filledArgument,
    ),
    new Option('--tls', 'connect with TLS, and trust the usual roots'),
    new Option('--tls-ca <file>', 'connect with TLS, and trust this CA (env: TOWPATH_TLS_CA)').argParser(
      filledArgument,
    ),
    new Option(
      '--profile <name>',
      'take what is not given from this profile (env: TOWPATH_PROFILE)',
    ).argParser(filledArgument),
  ];

  for (const option of options) {
    command.addOption(option.helpGroup('Client options:'));
  }

  for (const subcommand of command.commands.filter((candidate) => !except.includes(candidate))) {
    addClientOptions(subcommand, except);
  }
}

export function wantsJson(command: Command): boolean {
  return lastGiven(command, 'json') === true;
}

export function timeoutOf(command: Command, defaultMs = DEFAULT_TIMEOUT_MS): number {
  return (lastGiven(command, 'timeout') as number | undefined) ?? defaultMs;
}

export function clientOptionsOf(command: Command): ClientOptions {
  return {
    target: targetOf(command),
    json: wantsJson(command),
    timeoutMs: timeoutOf(command),
  };
}

/** For a command that is no client, where `towpath -s ADDRESS serve` would not do what it seems to. */
export function refuseServerOption(command: Command, instead: string): void {
  if (lastGiven(command, 'server') !== undefined) {
    throw new UsageError(`--server is for client commands. With "${command.name()}", use ${instead}.`);
  }
}

export async function withClient<T>(
  options: ConnectOptions,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  // Loading gRPC is most of a command's start-up, which help and wrong usage can do without.
  const { connect } = await import('../../client/index.js');
  const client = await connect(options);

  try {
    return await work(client);
  } finally {
    await client.close();
  }
}

/** Connects as the command's options say, does the work, and closes the client however that ends. */
export function withSession<T>(command: Command, work: (session: Session) => Promise<T>): Promise<T> {
  const { target, timeoutMs, json } = clientOptionsOf(command);

  return withClient({ ...target, timeoutMs }, (client) => work({ client, json }));
}
