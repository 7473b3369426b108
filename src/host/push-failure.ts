// Puts into words why a push did not reach its receiver.

import { messageOf, TowpathError } from '../base/error.js';
import { formatDuration } from '../base/units.js';
import type { PushResult } from '../env/outbound.js';

const MAX_CAUSE_LENGTH = 200;

const CAUSES: Partial<Record<string, string>> = {
  ECONNREFUSED: 'The connection was refused',
  ECONNRESET: 'The connection was reset',
  EPIPE: 'The connection was reset',
  UND_ERR_SOCKET: 'The connection was closed before an answer came',
  ENOTFOUND: 'The host name was not found',
  EAI_AGAIN: 'DNS gave no answer for the host name',
  EHOSTUNREACH: 'The host cannot be reached',
  ENETUNREACH: 'The host cannot be reached',
  ERR_SSL_WRONG_VERSION_NUMBER: 'The port does not speak TLS',
};

export const CANCELLED: PushResult = { error: 'The push was cancelled.' };

export function noAnswerWithin(timeoutMs: number): PushResult {
  return { error: `Timed out: no answer within ${formatDuration(timeoutMs)}.` };
}

/** One line of bounded length, since a receiver has a say in it and it is stored. */
export function describeFailure(error: unknown): string {
  if (error instanceof TowpathError) {
    return error.message;
  }

  const { code } = error as { code?: unknown };
  const cause = CAUSES[String(code)] ?? (messageOf(error) || 'The connection failed');
  const line = cause
    .replaceAll(/[\s\p{Cc}]+/gu, ' ')
    .slice(0, MAX_CAUSE_LENGTH)
    .replace(/[ .]+$/, '');

  return typeof code === 'string' ? `${line} (${code}).` : `${line}.`;
}
