// What `app rotate-secret` and `sub rotate-secret` share. A rotation ends the overlap of the one before, so a command
// that is simply run again after a lost answer would end the secret in use.

import { randomUUID } from 'node:crypto';
import type { Command } from 'commander';
import { TowpathError } from '../../base/error.js';
import type { RotateSecretOptions } from '../../client/index.js';
import { filledArgument } from '../terminal/arguments.js';
import { confirm, isAtTerminal, TERMINAL_YES_OPTION } from '../terminal/confirm.js';
import { formatTime } from '../terminal/report.js';

export interface RotationOptions {
  readonly overlap?: number;
  readonly requestId?: string;
  readonly yes?: boolean;
}

export function addRotationOptions(command: Command): Command {
  return command
    .option(
      '--request-id <id>',
      'repeat the rotation with this id, whose answer was lost, and keep the secret in use',
      filledArgument,
    )
    .option(...TERMINAL_YES_OPTION);
}

export async function rotate<Result>(
  options: RotationOptions,
  describe: () => Promise<{ readonly overlapEndTime: Date | null }>,
  call: (options: RotateSecretOptions) => Promise<Result>,
): Promise<Result> {
  const { overlap: overlapMs, requestId = randomUUID() } = options;

  // Neither a repeat nor a rotation with no overlap ends a secret by surprise.
  if (isAtTerminal(options) && options.requestId === undefined && overlapMs !== 0) {
    const { overlapEndTime } = await describe();

    if (overlapEndTime !== null) {
      await confirm(`end the oldest secret now, which is good until ${formatTime(overlapEndTime)}`);
    }
  }

  return call({ overlapMs, requestId }).catch((error: unknown) => {
    const { reason, message, outcome } = TowpathError.from(error);
    const advice = `To try again without ending the secret in use, add --request-id ${requestId}.`;

    throw outcome === 'unknown' ? new TowpathError(reason, `${message}\n${advice}`, { outcome }) : error;
  });
}
