// How `produce --json` spells what became of each message.

import type { SendResult } from '../../client/index.js';

function lineOf({ id, partition, offset, duplicate, deliverAt }: SendResult): string {
  const start = `{"id":${JSON.stringify(id || null)},"partition":${partition}`;

  if (deliverAt !== undefined) {
    return `${start},"offset":null,"duplicate":${duplicate},"deliverAt":"${deliverAt.toISOString()}"}\n`;
  }

  // With acks 0, nothing is known.
  return offset < 0
    ? `${start},"offset":null,"duplicate":null}\n`
    : `${start},"offset":${offset},"duplicate":${duplicate}}\n`;
}

export function acknowledgementLines(results: readonly SendResult[]): string {
  return results.map(lineOf).join('');
}
