// SIGINT and SIGTERM: the first asks the command to finish, and the second ends the process at once.

import { TowpathError } from '../../base/error.js';
import { onAbort } from '../../base/wait.js';
import { printNote } from './output.js';

/** `npx` and `timeout` pass on a signal that the whole process group gets too, so that one arrives as two. */
const ECHO_MS = 250;

/** Takes over both signals for the rest of the process's life. */
export function interruptSignal(): AbortSignal {
  const controller = new AbortController();
  let firstAtMs: number | undefined;

  function onSignal(name: NodeJS.Signals): void {
    firstAtMs ??= performance.now();

    if (performance.now() - firstAtMs > ECHO_MS) {
      printNote(`error: Stopped at once by a second signal (${name}).`);
      process.exit(1);
    }

    controller.abort(new TowpathError('CANCELLED', `Interrupted by ${name}.`));
  }

  process.on('SIGINT', onSignal);
  process.on('SIGTERM', onSignal);

  return controller.signal;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => void onAbort(signal, () => resolve()));
}
