// Asking before data is destroyed.

import { createInterface } from 'node:readline';
import { TowpathError } from '../../base/error.js';
import { UsageError } from './usage.js';

export const YES_OPTION = ['-y, --yes', 'do not ask; needed when stdin is not a terminal'] as const;

/** For a command that a script may run without it. */
export const TERMINAL_YES_OPTION = ['-y, --yes', 'do not ask at a terminal'] as const;

/** Whether there is a person to ask, who has not said yes already. */
export function isAtTerminal({ yes }: { readonly yes?: boolean }): boolean {
  return process.stdin.isTTY && !yes;
}

/** `action` is a phrase such as `delete topic "orders"`. Throws unless a person at a terminal says yes. */
export async function confirm(action: string): Promise<void> {
  if (!process.stdin.isTTY) {
    throw new UsageError(`This would ${action} for good. Pass --yes to confirm.`);
  }

  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    // Ctrl-C and Ctrl-D close the prompt, and mean no.
    terminal.once('close', () => resolve(''));
    terminal.question(`Really ${action}? It cannot be undone. [y/N] `, resolve);
  });

  terminal.close();

  if (!/^y(es)?$/i.test(answer.trim())) {
    throw new TowpathError('CANCELLED', 'Not confirmed, so nothing was changed.');
  }
}
