// The calls to the windows of the partitions that this node leads, and to their leases and pushers.

import type { CallHandlers } from '../../peer/calls.js';
import type { Pushers } from '../../push/pushers.js';
import type { Leases } from '../../subscription/lease/leases.js';
import type { WindowCalls } from '../../subscription/window-calls.js';
import type { Windows } from '../../subscription/window/windows.js';

export function subscriptionPeerHandlers(
  windows: Windows,
  leases: Leases,
  pushers: Pushers,
): Pick<CallHandlers, keyof WindowCalls | 'probeLeases' | 'lease' | 'delayPushes'> {
  return {
    hold: (request, signal) => windows.hold(request, signal),
    take: (request, signal) => windows.take(request, signal),
    reportOutcome: (request, signal) => windows.reportOutcome(request, signal),
    inspect: (request, signal) => windows.inspect(request, signal),
    retryNow: (request, signal) => windows.retryNow(request, signal),
    awaitCursor: (request, signal) => windows.awaitCursor(request, signal),
    sift: (request, signal) => windows.sift(request, signal),
    probeLeases: (request, signal) => leases.probe(request, signal),
    lease: (request, signal) => leases.lease(request, signal),
    settleLease: (request, signal) => leases.settle(request, signal),

    async delayPushes({ subscriptionId, waitMs }) {
      pushers.wait(subscriptionId, waitMs);

      return {};
    },
  };
}
