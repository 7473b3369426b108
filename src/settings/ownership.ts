// The application that owns a topic, and its grant there. Users give these among the topic's settings, but they travel
// apart, since they take rights of their own. The broker keeps them as a grant, and checks them as one.

import type { Rights } from '../gen/towpath/v1/access_pb.js';
import * as wire from '../gen/towpath/v1/admin_pb.js';
import { choice, list, word } from './kinds.js';
import { type RowsFor, setting, SettingTable } from './table.js';

/** What the application that owns a topic may do there. */
export type Permission = 'publish' | 'subscribe' | 'both' | 'none';

const PERMISSION = choice<Permission, number>({
  publish: wire.Permission.PUBLISH,
  subscribe: wire.Permission.SUBSCRIBE,
  both: wire.Permission.BOTH,
  none: wire.Permission.NONE,
});

export const OWNERSHIP_ROWS = {
  /** The application that owns it, which must exist. Default: `default`. */
  application: setting(word('name', "an application's name"), {
    default: 'default',
    flag: 'app',
    help: 'the application that owns it',
    form: {
      section: 'owner',
      hint: 'It must exist. It keeps a grant that it has here, unless you change the permission or tags.',
    },
  }),

  /** What that application may do there. Default: `both`. */
  permission: setting(PERMISSION, {
    default: 'both',
    help: 'what its owner may do',
    form: {
      section: 'owner',
      hint: 'What that application may do here, and in subtopics where it has no grant of its own.',
    },
  }),

  /** If any, each message of that application must have tags, and only of these. Default: none. */
  publishTags: setting(list('tag'), {
    default: [],
    flag: 'publish-tag',
    help: 'its owner publishes only with such tags',
    negatedHelp: 'its owner publishes with any tags or none',
    form: { section: 'owner', hint: 'If any, its messages must have tags, and only these.' },
  }),

  /** If any, that application must filter by tags, and only by these. Default: none. */
  subscribeTags: setting(list('tag'), {
    default: [],
    flag: 'subscribe-tag',
    help: 'its owner subscribes only by such tags',
    negatedHelp: 'its owner subscribes to all messages',
    form: { section: 'owner', hint: 'If any, it may read only messages with one of these tags.' },
  }),
} satisfies RowsFor<wire.Ownership>;

/** @internal */
export const OWNERSHIP_SETTINGS = new SettingTable('topic', wire.OwnershipSchema, OWNERSHIP_ROWS);

/**
 * The settings that a topic's owner and its grant amount to.
 * @internal
 */
export function ownershipOf({
  application,
  ownerRights,
}: {
  application: string;
  ownerRights?: Rights | undefined;
}): { application: string; permission: Permission; publishTags: string[]; subscribeTags: string[] } {
  const { publish, subscribe, publishTags = [], subscribeTags = [] } = ownerRights ?? {};
  const permission = publish ? (subscribe ? 'both' : 'publish') : subscribe ? 'subscribe' : 'none';

  return { application, permission, publishTags, subscribeTags };
}
