// Getting a password from a person, a pipe or a file. Never from an argument, which other users can see.

import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { type Readable, Writable } from 'node:stream';
import { type Command, Option } from 'commander';
import { quote, TowpathError } from '../../base/error.js';
import { decodeText } from '../../base/saved-text.js';
import { KIB } from '../../base/units.js';
import { filledArgument } from './arguments.js';
import { UsageError } from './usage.js';

/** Well over the longest password in any encoding. */
const MAX_INPUT_BYTES = 8 * KIB;

export interface PasswordOptions {
  readonly passwordStdin?: boolean;
  readonly passwordFile?: string;
}

export function addPasswordOptions(command: Command): Command {
  return command
    .addOption(new Option('--password-stdin', 'read the password from stdin').conflicts('passwordFile'))
    .option('--password-file <file>', 'read the password from this file', filledArgument);
}

export function hasPasswordSource({ passwordStdin, passwordFile }: PasswordOptions): boolean {
  return passwordStdin === true || passwordFile !== undefined;
}

/** For a terminal. Unless `echo` is set, what is typed is not shown. */
export async function ask(question: string, { echo = false } = {}): Promise<string> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });

  // This turns the terminal's own echo off, so it comes before the question.
  const terminal = createInterface({
    input: process.stdin,
    output: echo ? process.stderr : nowhere,
    terminal: true,
    historySize: 0,
  });
  const answer = await new Promise<string | undefined>((resolve) => {
    terminal.once('close', () => resolve(undefined));
    terminal.question(question, resolve);
    process.stderr.write(echo ? '' : question);
  });

  terminal.close();
  process.stderr.write(echo && answer !== undefined ? '' : '\n');

  if (!answer) {
    throw new TowpathError('CANCELLED', 'No answer was given, so nothing was changed.');
  }

  return answer;
}

/** White space around it is dropped, as the node does with its admin's password, so one file serves both. */
async function readFrom(source: string, input: Readable): Promise<string> {
  let bytes = Buffer.alloc(0);

  try {
    for await (const chunk of input as AsyncIterable<Buffer>) {
      bytes = Buffer.concat([bytes, chunk]);

      if (bytes.length > MAX_INPUT_BYTES) {
        break;
      }
    }
  } catch (error) {
    throw new UsageError(
      `Cannot read a password from ${source} (${(error as NodeJS.ErrnoException).code}). Check the path.`,
    );
  }

  const password = bytes.length > MAX_INPUT_BYTES ? undefined : decodeText(bytes)?.trim();

  if (password === '') {
    throw new UsageError(`There is no password in ${source}. Write one there.`);
  }

  if (password === undefined || password.includes('\n')) {
    throw new UsageError(`There is more than a password in ${source}. It should be one line of UTF-8 text.`);
  }

  return password;
}

export function readPasswordFile(path: string): Promise<string> {
  return readFrom(quote(path), createReadStream(path));
}

/** A new password that is typed is asked for twice, since a slip cannot be seen. */
export async function readPassword(
  { passwordStdin, passwordFile }: PasswordOptions,
  { name, isNew }: { name: string; isNew: boolean },
): Promise<string> {
  if (passwordFile !== undefined) {
    return readPasswordFile(passwordFile);
  }

  if (!process.stdin.isTTY) {
    if (!passwordStdin) {
      throw new UsageError(
        'There is no terminal to ask for the password on. Pass --password-stdin or --password-file FILE.',
      );
    }

    return readFrom('stdin', process.stdin);
  }

  const password = await ask(`${isNew ? 'New password' : 'Password'} for ${quote(name)}: `);

  if (isNew && password !== (await ask('The same again: '))) {
    throw new TowpathError('CANCELLED', 'The two passwords differ, so nothing was changed. Try again.');
  }

  return password;
}
