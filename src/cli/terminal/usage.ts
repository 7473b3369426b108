// Helping with usage: examples in the help, and errors that lead to it.

import type { Command } from 'commander';

/** The command was called wrongly, so it exits 2 and not 1. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

/** A section for `addHelpText('after', ...)`. */
export function examples(...commandLines: string[]): string {
  return ['', 'Examples:', ...commandLines.map((line) => `  ${line}`)].join('\n');
}

/** Gives each of commander's errors a second line, unless it has one with a suggestion. */
export function pointErrorsToHelp(command: Command, path = command.name()): void {
  command.configureOutput({
    outputError: (text, write) =>
      write(text.trimEnd().includes('\n') ? text : `${text}See "${path} --help".\n`),
  });

  for (const subcommand of command.commands) {
    pointErrorsToHelp(subcommand, `${path} ${subcommand.name()}`);
  }
}
