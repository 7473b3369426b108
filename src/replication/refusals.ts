// The reasons for which a group turns a write or a read away, each with its fix.

import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';

function listNodes(nodes: readonly NodeId[]): string {
  return `${nodes.map((node) => `node ${node}`).join(' and ')} ${nodes.length > 1 ? 'are' : 'is'}`;
}

export function noLeader(name: string, voters: readonly NodeId[], isSuspect: boolean): TowpathError {
  const need = isSuspect ? 'A replica may have lost data, so it may need all' : 'It needs a majority';

  return new TowpathError('NO_LEADER', `${name} has no leader. ${need} of nodes ${voters.join(', ')} up.`);
}

export function changingLeader(name: string): TowpathError {
  return new TowpathError('NO_LEADER', `${name} is changing its leader. Try again.`);
}

/** The only replica knows that no other can refill it. */
export function lostData(name: string, isOnlyReplica: boolean, isPartition: boolean): TowpathError {
  const fix = isPartition
    ? 'Restore its files, or go on with what is left by "towpath partition accept-loss".'
    : 'Restore its files from a copy, or see "towpath cluster recover --help".';

  return isOnlyReplica
    ? new TowpathError('DATA_DAMAGED', `${name} is offline: its only replica was damaged or wiped. ${fix}`)
    : new TowpathError(
        'NO_LEADER',
        `${name} has a damaged replica that waits for a whole copy. If none is left: ${fix}`,
      );
}

export function replicaDown(name: string, down: readonly NodeId[]): TowpathError {
  return new TowpathError(
    'REPLICA_DOWN',
    `${name} has synchronous replication, and ${listNodes(down)} down. ` +
      'Bring it back, send with acks=1, or turn sync-replication off.',
  );
}

export function diskFull(name: string, full: readonly NodeId[]): TowpathError {
  return new TowpathError(
    'DISK_FULL',
    `${name} takes no writes while ${listNodes(full)} low on disk space. ` +
      'Free some, shorten a retention or delete a topic; writes then resume.',
  );
}

export function overloaded(name: string): TowpathError {
  return new TowpathError('BUSY', `${name} has too much that is not yet replicated. Send more slowly.`);
}
