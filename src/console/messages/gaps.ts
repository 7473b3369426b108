// The offsets between a page's messages that have none.

import type { ListedMessage } from '../../gen/towpath/v1/browse_pb.js';

/** For a page that leaves no message out, newest first. By a message's id: how many such offsets lie just below it. */
export function gapsOf(messages: readonly ListedMessage[]): Map<string, bigint> {
  const gaps = new Map<string, bigint>();
  const later = new Map<number, ListedMessage>();

  for (const message of messages) {
    const above = later.get(message.partition);

    if (above !== undefined && above.offset - message.offset > 1n) {
      gaps.set(above.id, above.offset - message.offset - 1n);
    }

    later.set(message.partition, message);
  }

  return gaps;
}
