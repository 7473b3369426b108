// What a member's node needs of the rest of the cluster.

import type { MessageInitShape } from '@bufbuild/protobuf';
import type { Permits } from '../access/permits.js';
import type { GroupId, NodeId } from '../base/ids.js';
import type { Env } from '../env/env.js';
import type { ChangeRequest } from '../gen/towpath/internal/v1/peer_pb.js';
import type * as wire from '../gen/towpath/internal/v1/window_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import type { Replica } from '../partition/replica.js';
import type { DeliveryJournal } from './journal.js';

/** Calls to one node. They start there in the order made. */
export interface WindowCalls {
  hold(request: MessageInitShape<typeof wire.HoldRequestSchema>, signal: AbortSignal): Promise<unknown>;
  take(
    request: MessageInitShape<typeof wire.TakeRequestSchema>,
    signal: AbortSignal,
  ): Promise<wire.TakeResponse>;
  reportOutcome(
    request: MessageInitShape<typeof wire.ReportOutcomeRequestSchema>,
    signal: AbortSignal,
  ): Promise<unknown>;
  inspect(
    request: MessageInitShape<typeof wire.InspectRequestSchema>,
    signal: AbortSignal,
  ): Promise<wire.InspectResponse>;
  awaitCursor(
    request: MessageInitShape<typeof wire.AwaitCursorRequestSchema>,
    signal: AbortSignal,
  ): Promise<unknown>;
  sift(
    request: MessageInitShape<typeof wire.SiftRequestSchema>,
    signal: AbortSignal,
  ): Promise<wire.SiftResponse>;
}

export type WindowAddress = MessageInitShape<typeof wire.WindowAddressSchema>;

/** One attempt, on the node that is believed to lead the partition. It fails if the topic has been deleted. */
export type AtWindow = <T>(
  subscriptionId: number,
  group: GroupId,
  work: (calls: WindowCalls, window: WindowAddress) => Promise<T>,
) => Promise<T>;

export interface MemberParts extends Pick<Env, 'clock' | 'random' | 'logger'> {
  readonly nodeId: NodeId;
  readonly metadata: Metadata;
  readonly permits: Permits;
  readonly atWindow: AtWindow;
  readonly journal: DeliveryJournal;

  /** This node's replica, if it runs. */
  readonly ownReplica: (group: GroupId) => Replica | undefined;

  /** Resolves once this node has seen the outcome. */
  readonly change: (change: ChangeRequest['change'], signal: AbortSignal) => Promise<unknown>;

  /** Aborted when the node shuts down. */
  readonly closed: AbortSignal;
}
