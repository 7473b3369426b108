// Asks before a topic's retention is shortened or its compaction begins, which delete messages.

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
      body: `This deletes ${losses}, whether or not they have been read. Changing it back will not restore them.`,
      action: changes.cleanup === undefined ? 'Shorten and delete' : 'Save and delete',
      danger: true,
    })
  );
}
