// The producer's own refusal of what a node of an earlier release would ignore, and so write as a plain message.

import { TowpathError } from '../../base/error.js';

export function upgradePending(feature: string): TowpathError {
  return new TowpathError(
    'UPGRADE_PENDING',
    `${feature} needs feature level 2. See "towpath cluster health" for the nodes to upgrade.`,
  );
}
