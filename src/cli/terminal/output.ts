// What commands print. Data goes to stdout, and everything else to stderr.

import { toSafeJson, TowpathError } from '../../base/error.js';

const PROGRESS_INTERVAL_MS = 250;
const CLEAR_LINE = '\r\u001b[K';

/** What a write meets once the reader has gone. */
const CLOSED_PIPE_CODES = new Set(['EPIPE', 'ECONNRESET', 'ERR_STREAM_DESTROYED']);

/** A failed write is also an event, which would end the process with a stack trace. */
export function survivePipeErrors(): void {
  process.stdout.on('error', () => {});
  process.stderr.on('error', () => {});
}

/** Resolves once the system has taken the data, so a slow reader slows the caller. False: the reader has gone. */
export function writeOutput(data: string | Uint8Array): Promise<boolean> {
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error?: NodeJS.ErrnoException | null) => {
      if (!error || CLOSED_PIPE_CODES.has(error.code ?? '')) {
        resolve(!error);
      } else {
        reject(new TowpathError('UNAVAILABLE', `Cannot write to stdout (${error.message}).`));
      }
    });
  });
}

export async function printLine(text: string): Promise<void> {
  await writeOutput(`${text}\n`);
}

export function printJson(document: unknown): Promise<void> {
  return printLine(toSafeJson(document, process.stdout.isTTY ? 2 : undefined));
}

export function printNote(text: string): void {
  process.stderr.write(`${process.stderr.isTTY ? CLEAR_LINE : ''}${text}\n`);
}

export function printWarning(text: string): void {
  printNote(`warning: ${text}`);
}

export function warnOfStaleness(): void {
  printWarning('This may be stale, as no leader confirmed it. Check "towpath cluster health".');
}

/** As in `1 message` and `1,000 messages`. */
export function countOf(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Keeps one line of a terminal up to date while the work lasts. Elsewhere it shows nothing. */
export async function withProgress<T>(describe: () => string, work: () => Promise<T>): Promise<T> {
  const { stderr } = process;

  if (!stderr.isTTY) {
    return work();
  }

  // A line that wrapped could not be cleared.
  const draw = (): void => void stderr.write(CLEAR_LINE + describe().slice(0, (stderr.columns || 80) - 1));
  const timer = setInterval(draw, PROGRESS_INTERVAL_MS);

  try {
    return await work();
  } finally {
    clearInterval(timer);
    stderr.write(CLEAR_LINE);
  }
}
