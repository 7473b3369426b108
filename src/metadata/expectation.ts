// What a request may expect of the state that it changes, so that a copy which has gone stale undoes nobody's change.

import { create, equals, isFieldSet } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../base/error.js';
import { checkTreeName } from '../base/topic-name.js';
import type { AccessChange } from '../gen/towpath/internal/v1/access_pb.js';
import type { ChangeRequest } from '../gen/towpath/internal/v1/peer_pb.js';
import { type Rights, RightsSchema } from '../gen/towpath/v1/access_pb.js';
import { TopicSettingsSchema, type UpdateTopicRequest } from '../gen/towpath/v1/admin_pb.js';
import { granteeKey } from './access/access-state.js';
import { NO_RIGHTS } from './access/rights.js';
import type { MetadataState } from './state.js';

interface Expectation {
  /** What was read, as in "the roles of user ...". */
  readonly subject: string;
  readonly holds: (state: MetadataState) => boolean;
}

function areSameRights(left: Rights = NO_RIGHTS, right: Rights = NO_RIGHTS): boolean {
  return equals(RightsSchema, left, right);
}

function ofAccess({ name, request, expectedGrant }: AccessChange): Expectation | undefined {
  if (request.case === 'updateUser' && request.value.expectedRoles !== undefined) {
    const expected = new Set(request.value.expectedRoles.names);

    return {
      subject: `the roles of user ${quote(name)}`,

      holds({ access }) {
        const { roles } = access.existingUser(name).kind.value;

        return roles.length === expected.size && roles.every((role) => expected.has(role));
      },
    };
  }

  if (request.case === 'setGrant' && expectedGrant !== undefined) {
    const topic = checkTreeName(request.value.topic);
    const grantee = granteeKey(request.value.grantee);

    return {
      subject: `the rights of ${grantee} on ${quote(topic)}`,

      holds({ access }) {
        const nearest = access.nearestGrant(topic, grantee);

        return (
          (nearest?.topic ?? '') === expectedGrant.topic &&
          areSameRights(nearest?.rights, expectedGrant.rights)
        );
      },
    };
  }

  return undefined;
}

function ofTopic({ name, expected }: UpdateTopicRequest): Expectation | undefined {
  return (
    expected && {
      subject: `the settings of topic ${quote(name)}`,

      holds(state) {
        const topic = state.existingTopic(name);
        const { id, application, ownerRights, settings = create(TopicSettingsSchema) } = expected;
        const actual = topic.stored.topic?.settings ?? create(TopicSettingsSchema);
        const named = TopicSettingsSchema.fields.filter((field) => isFieldSet(settings, field));
        const overlay = Object.fromEntries(
          named.map(({ localName }) => [localName, settings[localName as keyof typeof settings]]),
        );
        const grant = state.access.nearestGrant(topic.name, `app ${topic.application}`);

        return (
          (id === 0 || id === topic.id) &&
          (application === '' || application === topic.application) &&
          (ownerRights === undefined || areSameRights(ownerRights, grant?.rights)) &&
          equals(TopicSettingsSchema, actual, { ...actual, ...overlay })
        );
      },
    }
  );
}

export function expectationOf(change: ChangeRequest['change']): Expectation | undefined {
  if (change.case === 'updateTopic') {
    return ofTopic(change.value);
  }

  return change.case === 'access' ? ofAccess(change.value) : undefined;
}

export function checkExpectation(state: MetadataState, change: ChangeRequest['change']): void {
  const expectation = expectationOf(change);

  if (expectation?.holds(state) === false) {
    throw new TowpathError(
      'CONFLICT',
      `Nothing was saved, because ${expectation.subject} are not as the request expects. Read them again.`,
    );
  }
}
