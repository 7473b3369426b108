// What the requests about consumer groups share.

import { quote, TowpathError } from '../base/error.js';
import type { ConsumerGroup } from '../coordinator/consumer-group.js';
import type { Coordinator, Requester } from '../coordinator/coordinator.js';
import type { Refusal } from '../coordinator/protocol.js';
import type { Context, Parts } from './api.js';

export function requesterOf({ caller }: Context): Requester {
  return { principalId: caller.principal.id, isAdmin: caller.permit.isAdmin };
}

/** The group's coordinator, if that is here and the client may use the group. */
export function coordinatorFor(
  { groups }: Pick<Parts, 'groups'>,
  context: Context,
  name: string,
): Coordinator | Refusal {
  const coordinator = groups.coordinatorOf(name);

  if (typeof coordinator === 'string' || coordinator.allows(requesterOf(context), name)) {
    return coordinator;
  }

  const { caller } = context;

  caller.noteFailure(
    new TowpathError(
      'PERMISSION_DENIED',
      `${caller.permit.title} may not use group ${quote(name)}, which is another's.`,
    ),
  );

  return 'GROUP_AUTHORIZATION_FAILED';
}

/** The same, once it is sure to have all that was committed before the request. */
export async function currentCoordinatorFor(
  parts: Pick<Parts, 'groups'>,
  context: Context,
  name: string,
): Promise<Coordinator | Refusal> {
  const coordinator = parts.groups.coordinatorOf(name);
  const refusal =
    typeof coordinator === 'string' ? coordinator : await coordinator.catchUp(context.client.signal);

  return refusal ?? coordinatorFor(parts, context, name);
}

/** The fields by which a member names itself. */
export function memberIn<Asked extends { readonly groupInstanceId: string | null }>(
  asked: Asked,
): Asked & { readonly instanceId: string | undefined } {
  return { ...asked, instanceId: asked.groupInstanceId ?? undefined };
}

/** For a request that only a member can make. */
export function groupFor(
  parts: Pick<Parts, 'groups'>,
  context: Context,
  name: string,
): ConsumerGroup | Refusal {
  const coordinator = coordinatorFor(parts, context, name);

  return typeof coordinator === 'string' ? coordinator : (coordinator.groupOf(name) ?? 'UNKNOWN_MEMBER_ID');
}
