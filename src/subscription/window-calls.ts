// How any node reaches a window, on whichever node leads its partition.

import type { MessageInitShape } from '@bufbuild/protobuf';
import type { GroupId } from '../base/ids.js';
import { retry } from '../base/retry.js';
import type { Clock } from '../env/clock.js';
import type { SettleLeaseRequestSchema, SettleLeaseResponse } from '../gen/towpath/internal/v1/lease_pb.js';
import type * as wire from '../gen/towpath/internal/v1/window_pb.js';

/** The calls to the windows of one node, which start there in the order made. */
export interface WindowCalls {
  hold(request: MessageInitShape<typeof wire.HoldRequestSchema>, signal: AbortSignal): Promise<unknown>;
  take(
    request: MessageInitShape<typeof wire.TakeRequestSchema>,
    signal: AbortSignal,
  ): Promise<wire.TakeResponse>;
  reportOutcome(
    request: MessageInitShape<typeof wire.ReportOutcomeRequestSchema>,
    signal: AbortSignal,
  ): Promise<wire.ReportOutcomeResponse>;
  settleLease(
    request: MessageInitShape<typeof SettleLeaseRequestSchema>,
    signal: AbortSignal,
  ): Promise<SettleLeaseResponse>;
  inspect(
    request: MessageInitShape<typeof wire.InspectRequestSchema>,
    signal: AbortSignal,
  ): Promise<wire.InspectResponse>;
  retryNow(
    request: MessageInitShape<typeof wire.RetryNowRequestSchema>,
    signal: AbortSignal,
  ): Promise<wire.RetryNowResponse>;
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

/**
 * Makes one attempt, on the node that is believed to lead the partition. The attempt fails if the topic has been
 * deleted.
 */
export type AtWindow = <T>(
  subscriptionId: number,
  group: GroupId,
  work: (calls: WindowCalls, window: WindowAddress) => Promise<T>,
) => Promise<T>;

/** Inspects a window, and keeps trying through a failover until the signal is aborted. */
export function inspectWindow(
  { clock, atWindow }: { readonly clock: Clock; readonly atWindow: AtWindow },
  subscriptionId: number,
  group: GroupId,
  signal: AbortSignal,
  seekOffset?: bigint,
): Promise<wire.InspectResponse> {
  return retry(clock, signal, () =>
    atWindow(subscriptionId, group, (calls, window) => calls.inspect({ window, seekOffset }, signal)),
  );
}
