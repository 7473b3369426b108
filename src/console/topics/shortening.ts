// Asks before a topic's retention is shortened, which deletes messages.

import { lossesOf } from '../../base/retention.js';
import type { Topic, TopicSettings } from '../../gen/towpath/v1/admin_pb.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';
import { ask } from '../ui/dialog.js';

/** Resolves with whether to go ahead. */
export async function mayShorten({ name, settings }: Topic, changes: TopicSettings): Promise<boolean> {
  const losses = lossesOf(TOPIC_SETTINGS.fromWire(settings), TOPIC_SETTINGS.fromWire(changes));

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
