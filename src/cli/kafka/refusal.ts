// What an error code of the source's means to an import.

import { type Reason, TowpathError } from '../../base/error.js';
import { Code } from '../../kafka/errors.js';

/** Kafka's brokers send these, and Towpath's do not. */
const OTHER_CODES = {
  REPLICA_NOT_AVAILABLE: 9,
  CLUSTER_AUTHORIZATION_FAILED: 31,
  LISTENER_NOT_FOUND: 72,
  OFFSET_NOT_AVAILABLE: 78,
  INCONSISTENT_TOPIC_ID: 103,
};

const NAMES = new Map(
  Object.entries({ ...Code, ...OTHER_CODES }).map(([name, code]) => [code as number, name]),
);

/**
 * Throws unless the code is 0. Any but a denial is taken to pass, since the next look at the source either gets by it or
 * finds its cause, such as a new leader or a log that has moved on. `subject` follows "asked for".
 */
export function checkCode(errorCode: number, subject: string): void {
  if (errorCode === Code.NONE) {
    return;
  }

  const name = NAMES.get(errorCode) ?? `error ${errorCode}`;
  const [reason, remedy]: [Reason, string] = name.endsWith('AUTHORIZATION_FAILED')
    ? ['PERMISSION_DENIED', 'Let its user read and describe the topics, their settings and the groups.']
    : ['UNAVAILABLE', 'Check the source.'];

  throw new TowpathError(reason, `The source answered ${name} when asked for ${subject}. ${remedy}`);
}
