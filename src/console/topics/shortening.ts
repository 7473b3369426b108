// Asks before a topic's retention is shortened, which deletes messages.

import { lossesOf, type RetentionLimits } from '../../base/retention.js';
import { NO_LIMIT } from '../../base/units.js';
import type { Topic, TopicSettings } from '../../gen/towpath/v1/admin_pb.js';
import { ask } from '../ui/dialog.js';

function limitsOf(settings: TopicSettings | undefined): RetentionLimits {
  const limitOf = (value = NO_LIMIT): number | null => (value === NO_LIMIT ? null : Number(value));

  return { retentionMs: limitOf(settings?.retentionMs), retentionBytes: limitOf(settings?.retentionBytes) };
}

/** Resolves with whether to go ahead. */
export async function mayShorten({ name, settings }: Topic, changes: TopicSettings): Promise<boolean> {
  const losses = lossesOf(limitsOf(settings), limitsOf(changes));

  return (
    losses === undefined ||
    ask({
      title: `Delete the older messages of ${name}?`,
      body: `This deletes ${losses}, whether or not they have been read. A longer retention will not bring them back.`,
      action: 'Shorten and delete',
      danger: true,
    })
  );
}
