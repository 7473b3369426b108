// Tries changes on a copy of a cluster's metadata. The broker's own decisions refuse them, or say what follows from them.

import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import type { AccessChangeSchema } from '../gen/towpath/internal/v1/access_pb.js';
import { MetadataCommandSchema } from '../gen/towpath/internal/v1/metadata_pb.js';
import { AuthorSchema, ChangeRequestSchema } from '../gen/towpath/internal/v1/peer_pb.js';
import { decide } from '../metadata/decide.js';
import type { MetadataState } from '../metadata/state.js';
import { OWNERSHIP_SETTINGS } from '../settings/ownership.js';
import { LIMIT_NAMES, maskOf, QUOTA_SETTINGS } from '../settings/quota.js';
import { SUBSCRIPTION_SETTINGS } from '../settings/subscription.js';
import { TOPIC_SETTINGS } from '../settings/topic.js';
import {
  type Catalog,
  type Circumstances,
  grantOf,
  type SectionName,
  sectionOf,
  stateOf,
  type Values,
} from './catalog.js';

export type Action = 'create' | 'alter' | 'delete';

/** One call of the API. */
export interface Step {
  readonly section: SectionName;
  readonly action: Action;

  /** The names, and the settings that the call gives. */
  readonly values: Values;
}

type Change = MessageInitShape<typeof ChangeRequestSchema>['change'];

function accessChange(
  name: string | undefined,
  request: MessageInitShape<typeof AccessChangeSchema>['request'],
): Change {
  return { case: 'access', value: { name, request } };
}

function topicChange({ action, values }: Step): Change {
  const { name, permission } = values;

  if (action === 'delete') {
    return { case: 'deleteTopic', value: { name, force: true } };
  }

  const settings = TOPIC_SETTINGS.toWire(values as object);
  const ownership =
    permission === undefined
      ? undefined
      : OWNERSHIP_SETTINGS.toWire(OWNERSHIP_SETTINGS.fromSdk(values as object));

  return { case: action === 'create' ? 'createTopic' : 'updateTopic', value: { name, settings, ownership } };
}

function subscriptionChange(state: MetadataState, { action, values }: Step): Change {
  const { topic = '', name = '' } = values;
  const value = { topic, name, settings: SUBSCRIPTION_SETTINGS.toWire(values as object) };

  if (action === 'alter') {
    const basis = state.existingSubscription(value).description;

    return { case: 'subscription', value: { request: { case: 'update', value }, basis } };
  }

  return { case: 'subscription', value: { request: { case: action, value } } };
}

function changeOf(state: MetadataState, step: Step): Change {
  const { values } = step;
  const isDelete = step.action === 'delete';

  switch (step.section) {
    case 'applications':
      return accessChange(
        values.name,
        isDelete ? { case: 'deleteApplication', value: true } : { case: 'createApplication', value: {} },
      );
    case 'roles':
      return accessChange(values.name, { case: isDelete ? 'deleteRole' : 'createRole', value: true });
    case 'topics':
      return topicChange(step);
    case 'subscriptions':
      return subscriptionChange(state, step);
    case 'grants':
      return accessChange('', { case: isDelete ? 'removeGrant' : 'setGrant', value: grantOf(values) });
    case 'quotas':
      return accessChange(
        values.application,
        isDelete
          ? { case: 'removeQuota', value: true }
          : {
              case: 'setQuota',
              value: { limits: QUOTA_SETTINGS.toWire(values as object), updateMask: maskOf(LIMIT_NAMES) },
            },
      );
  }
}

export class Rehearsal {
  private readonly state: MetadataState;

  constructor(
    catalog: Catalog,
    circumstances: Circumstances,
    private readonly caller: string,
  ) {
    this.state = stateOf(catalog, circumstances);
  }

  /** As it is after the steps so far. */
  list(section: SectionName): Values[] {
    return sectionOf(this.state, section);
  }

  /** Throws what the broker would answer to a caller who may do everything, and then changes nothing. */
  take(step: Step): void {
    const { state, caller: name } = this;
    const id = state.access.principalsByName.get(name)?.id;
    const author = create(AuthorSchema, { id, name, manages: true, admin: true });
    const { change, access } = decide(
      { state, author, wallMs: Date.now(), isUp: () => true, levelOf: () => state.featureLevel },
      create(ChangeRequestSchema, { change: changeOf(state, step) }),
    );

    state.apply({
      payload: toBinary(MetadataCommandSchema, create(MetadataCommandSchema, { change, access })),
    });
  }
}
