// JoinGroup: waits until the group's next generation begins. From version 4 a new member is first sent back with its id.
// Version 5 brings static members. Before version 9, a static leader that comes back is kept from assigning again by
// being told that its former self leads.

import { abortable } from '../../base/wait.js';
import type { JoinOutcome } from '../../coordinator/protocol.js';
import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { Code } from '../errors.js';
import { coordinatorFor, requesterOf } from '../groups.js';

const RESPONSE = t.struct({
  throttleTimeMs: t.since(2, t.int32),
  errorCode: t.int16,
  generation: t.int32OrNone,
  protocolType: t.since(7, t.nullableString),
  protocol: t.stringNullableSince(7),
  leaderId: t.string,
  skipAssignment: t.since(9, t.bool),
  memberId: t.string,
  members: t.rows({ memberId: t.string, instanceId: t.since(5, t.nullableString), metadata: t.bytes }),
});

export const JOIN_GROUP = defineApi({
  name: 'JoinGroup',
  key: 11,
  versions: [0, 9],
  flexibleSince: 6,
  request: t.struct({
    groupId: t.string,
    sessionTimeoutMs: t.int32,
    rebalanceTimeoutMs: t.since(1, t.int32OrNone),
    memberId: t.string,
    groupInstanceId: t.since(5, t.nullableString),
    protocolType: t.string,
    protocols: t.rows({ name: t.string, metadata: t.bytes }),
    reason: t.since(8, t.nullableString),
  }),
  response: RESPONSE,

  async serve(parts, request, context) {
    const { groupId, memberId, sessionTimeoutMs, protocolType, protocols } = request;
    const { version, clientId, client } = context;
    const coordinator = coordinatorFor(parts, context, groupId);

    if (typeof coordinator === 'string') {
      return answerOf(coordinator, memberId, version);
    }

    const joining = coordinator.join(requesterOf(context), groupId, {
      memberId,
      instanceId: request.groupInstanceId ?? undefined,
      clientId,
      clientHost: client.address?.replace(/:\d+$/, '') ?? '',
      sessionTimeoutMs,
      rebalanceTimeoutMs: request.rebalanceTimeoutMs > 0 ? request.rebalanceTimeoutMs : sessionTimeoutMs,
      protocolType,
      protocols,
      takesIdFirst: version >= 4,
    });

    context.releaseRequest();

    return answerOf(await abortable(joining, client.signal), memberId, version);
  },
});

function answerOf(outcome: JoinOutcome, memberId: string, version: number): t.WrittenOf<typeof RESPONSE> {
  if (typeof outcome === 'string') {
    return { errorCode: Code[outcome], memberId };
  }

  if ('idToJoinWith' in outcome) {
    return { errorCode: Code.MEMBER_ID_REQUIRED, memberId: outcome.idToJoinWith };
  }

  if (outcome.formerLeaderId === undefined) {
    return outcome;
  }

  return version >= 9
    ? { ...outcome, skipAssignment: true }
    : { ...outcome, leaderId: outcome.formerLeaderId, members: [] };
}
