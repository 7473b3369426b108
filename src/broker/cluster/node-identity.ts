// Ties a data directory to one node of one cluster, so that a mistyped flag cannot mix two.

import { TowpathError } from '../../base/error.js';
import { type NodeId, randomId } from '../../base/ids.js';
import type { Env } from '../../env/env.js';
import { isDamage } from '../../storage/block.js';
import { type Identity, readIdentity, writeIdentity } from '../../storage/identity.js';
import { addressesToJoin, type JoinOptions } from './ask-to-join.js';

function describeFounders(founders: readonly NodeId[]): string {
  return founders.length === 1 ? `node ${founders.join()} alone` : `nodes ${founders.join(', ')}`;
}

/** Returns the directory's identity, giving a new directory one. */
export async function claimDirectory(
  { disk, random, logger }: Pick<Env, 'disk' | 'random' | 'logger'>,
  options: JoinOptions,
): Promise<Identity> {
  const { nodeId, founders: addresses } = options;
  const joins = addressesToJoin(options).length > 0;
  const given = addresses && [...addresses.keys()].sort((left, right) => left - right);
  const founders = given ?? [nodeId];

  // Nothing in it is needed for safety, and the cluster will say again what it lacks.
  const stored = await readIdentity(disk).catch((error: unknown) => {
    if (!isDamage(error)) {
      throw error;
    }

    logger.error({ cause: error.message }, "The node's identity is written again from its settings");
  });

  if (stored === undefined) {
    const identity = {
      nodeId,
      founders: joins ? [] : founders,
      directoryId: randomId(random),
      clusterId: '',
    };

    await writeIdentity(disk, identity);

    return identity;
  }

  if (stored.nodeId !== nodeId) {
    throw new TowpathError(
      'CANNOT_START',
      `The data directory belongs to node ${stored.nodeId}, not node ${nodeId}. ` +
        `Start with --node-id ${stored.nodeId}, or give this node a --data-dir of its own.`,
    );
  }

  if (stored.isRecovering) {
    throw new TowpathError(
      'CANNOT_START',
      'A recovery of this data directory was interrupted. Run "towpath cluster recover" on it again.',
    );
  }

  if (stored.founders.length === 0 && !joins) {
    throw new TowpathError(
      'CANNOT_START',
      'The data directory was made to join a cluster, and has not yet. Give --join, or use another --data-dir.',
    );
  }

  // A member finds its peers in the metadata.
  const needsFounders = given !== undefined || (stored.clusterId === '' && !joins);

  if (stored.founders.length > 0 && needsFounders && stored.founders.join() !== founders.join()) {
    throw new TowpathError(
      'CANNOT_START',
      `The data directory's cluster was founded by ${describeFounders(stored.founders)}, not ` +
        `${describeFounders(founders)}. Give --cluster as at the first start, and start later nodes with --join.`,
    );
  }

  return stored;
}
