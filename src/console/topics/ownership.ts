// The ownership that a topic's form asks for. A permission that was only prefilled must not replace a grant that the
// chosen owner already has.

import { create } from '@bufbuild/protobuf';
import { type Ownership, OwnershipSchema } from '../../gen/towpath/v1/admin_pb.js';
import { loadStanding } from './grant-rows.js';
import { ownershipToWire, type TopicValues } from './topic-values.js';

const RIGHTS_FIELDS: readonly string[] = ['permission', 'publishTags', 'subscribeTags'];

/**
 * `edited` names the fields that the user has changed. Given only an application, the broker lets a new topic go by a
 * grant that was set ahead of it, and lets a new owner keep what it had.
 */
export async function decideOwnership(
  name: string,
  values: TopicValues,
  { edited, isNew }: { edited: readonly string[]; isNew: boolean },
): Promise<Ownership> {
  const shown = ownershipToWire(values);
  const { application } = shown;

  if (edited.some((field) => RIGHTS_FIELDS.includes(field))) {
    return shown;
  }

  const { rights, source } = await loadStanding(name, { kind: { case: 'application', value: application } });
  const hasGrant = (rights.publish || rights.subscribe) && (!isNew || source === name);

  return hasGrant ? create(OwnershipSchema, { application }) : shown;
}
