// What `trace` and `sub attempts` both say of events.

import { SECOND_MS } from '../../base/units.js';
import type { DeliveryEvent, HistoryCoverage } from '../../client/index.js';
import { countOf, printWarning } from '../terminal/output.js';
import { formatSpan } from '../terminal/time.js';

export function formatDelay(delayMs: number): string {
  if (delayMs < SECOND_MS) {
    return `${delayMs}ms`;
  }

  return delayMs < 10 * SECOND_MS ? `${(delayMs / SECOND_MS).toFixed(1)}s` : formatSpan(delayMs / SECOND_MS);
}

/** The status and the error, without saying the status twice. Empty if there is neither. */
export function formatResult({ status, error }: DeliveryEvent): string {
  if (status === null || error?.includes(String(status))) {
    return error ?? '';
  }

  return error === null ? `status ${status}` : `status ${status}: ${error}`;
}

export function warnOfGaps({ missingNodes, droppedEvents }: HistoryCoverage): void {
  if (missingNodes.length > 0) {
    const [nodes, whose] = missingNodes.length === 1 ? ['Node', 'its'] : ['Nodes', 'their'];

    printWarning(
      `${nodes} ${missingNodes.join(', ')} did not give ${whose} events, so this may be incomplete. Check "towpath cluster health".`,
    );
  }

  if (droppedEvents > 0) {
    printWarning(
      `${countOf(droppedEvents, 'event')} of any topic could not be kept, so this may be incomplete. The nodes' logs say why.`,
    );
  }
}
