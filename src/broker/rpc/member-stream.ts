// The Subscribe call: lets a caller be a member for as long as its grants cover what the subscription delivers.

import { create } from '@bufbuild/protobuf';
import { MemberCheck } from '../../access/member-check.js';
import { refuse } from '../../access/permit.js';
import { Deferred } from '../../base/deferred.js';
import { checkTopicName } from '../../base/topic-name.js';
import {
  type RawSubscribeResponse,
  RawSubscribeResponseSchema,
} from '../../gen/towpath/internal/v1/raw_pb.js';
import type { SubscribeRequest } from '../../gen/towpath/v1/broker_pb.js';
import type { MetadataState } from '../../metadata/state.js';
import type { MemberEvent } from '../../subscription/member/in-flight.js';
import type { Members } from '../../subscription/member/members.js';
import type { Call, Sink } from './call.js';
import type { Caller } from '../gate.js';
import type { Meters } from '../monitor/meters.js';

interface MemberStream {
  readonly requests: AsyncIterable<SubscribeRequest>;
  readonly sink: Sink<RawSubscribeResponse>;
  readonly backlog: Call['backlog'];
}

export function serveMember(
  members: Members,
  state: MetadataState,
  meters: Meters,
  caller: Caller,
  { requests, sink, backlog }: MemberStream,
  signal: AbortSignal,
): Promise<void> {
  const { permit, permits } = caller;
  const check = new MemberCheck(permits, permit);
  const barred = new Deferred();
  let subscriptionId: number | undefined;

  async function send(event: MemberEvent): Promise<void> {
    const response = create(RawSubscribeResponseSchema, { event });

    if (response.event.case === 'membership') {
      const { value } = response.event;

      value.partitions = value.partitions.filter(({ topic, redrive }) => redrive || permit.maySee(topic));
    }

    if (response.event.case === 'delivery') {
      caller.verify();
      check.checkDelivery(response.event.value.batches);
      meters.noteSent(response.event.value.batches, subscriptionId);
    }

    // Not awaited, which would keep the records here too for as long as the client takes.
    return sink.send(response);
  }

  const serving = members.serve(
    requests,
    {
      send: (event) => send(event).catch((error: unknown) => barred.reject(error)),
      backlog,
      readRate: caller.account.readRate,
    },
    signal,
    {
      checkTopic: (topic) => refuse(permit.whyNot('subscribe', checkTopicName(topic))),
      checkSubscription({ id }) {
        subscriptionId = id;
        caller.require(() => {
          const latest = state.subscriptionsById.get(id);

          // The member's session says so if it has been deleted.
          if (latest !== undefined) {
            check.checkSubscription(latest);
          }
        });
      },
    },
  );

  return Promise.race([serving, barred.promise]);
}
