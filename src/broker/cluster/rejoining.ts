// What a node does at each start before it counts as joined: it catches up with the metadata, and makes up for lost
// votes or a new data directory on the way.

import type { NodeId } from '../../base/ids.js';
import { endFromWire, type LogEnd } from '../../base/log-end.js';
import type { Env } from '../../env/env.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { GroupHost } from '../../replication/host.js';
import type { Identity } from '../../storage/identity.js';
import type { Replicas } from '../replicas/replicas.js';
import { askPeers, type TermRecoveryParts, type PeerMemory } from './term-recovery.js';

/** The floor of a replica that once held something, though no one knows what. */
const ANY_ENTRY: LogEnd = { lastIndex: 1, lastTerm: 1 };

/** The floor of one that may have gone further than any other. */
const BEYOND_ALL: LogEnd = { lastIndex: 1, lastTerm: Number.MAX_SAFE_INTEGER };

export interface RejoiningParts extends Omit<TermRecoveryParts, 'needsWitness'> {
  readonly host: GroupHost;
  readonly metadata: Metadata;
  readonly replicas: Replicas;
}

export async function learnWhatIsLost(
  env: Pick<Env, 'clock' | 'logger'>,
  parts: RejoiningParts,
  { directoryId, clusterId }: Identity,
  signal: AbortSignal,
): Promise<void> {
  const { nodeId, host, metadata } = parts;
  const { group, state } = metadata;
  const needsWitness = (): boolean =>
    group.standing === 'incomplete' || (clusterId !== '' && group.end.lastIndex === 0);
  const ask = (): Promise<PeerMemory> => askPeers(env, { ...parts, needsWitness: needsWitness() }, signal);
  const isWiped = (node: NodeId, directory: string): boolean =>
    ![undefined, '', directory].includes(state.nodes.get(node)?.directoryId);
  const memory = host.votes.isComplete ? undefined : await ask();

  if (memory !== undefined) {
    await host.restoreVotes(memory.groups);
  }

  await metadata.becomeCurrent(signal);

  if (isWiped(nodeId, directoryId)) {
    env.logger.warn({}, 'This node had another data directory before. Its replicas are fetched again');
    await markWiped(parts, async () => {
      const { directories } = memory ?? (await ask());

      return [...directories]
        .filter(([node, id]) => node !== nodeId && isWiped(node, id))
        .map(([node]) => node);
    });
  }
}

/**
 * A replica that may have no other copy left must not start again from nothing unasked. One of which no peer knew a
 * term is merely new, unless a peer that shares it was wiped too. Finding that out waits for every peer, so it is done
 * only when needed.
 */
async function markWiped(
  { nodeId, host: { votes }, replicas }: RejoiningParts,
  findWipedPeers: () => Promise<NodeId[]>,
): Promise<void> {
  const missing = replicas.missing();
  const unheardOf = missing.filter(
    ({ group, placement }) => placement.replicas.length > 1 && !votes.has(group),
  );
  const wipedPeers = unheardOf.length > 0 ? await findWipedPeers() : [];

  for (const { group, placement } of missing) {
    const isForgotten = !votes.has(group) && placement.replicas.some((node) => wipedPeers.includes(node));

    if (placement.move?.soleVoters.includes(nodeId)) {
      votes.suspect(group, BEYOND_ALL);
    } else if (isForgotten || placement.replicas.every((node) => node === nodeId)) {
      votes.suspect(group, ANY_ENTRY);
    } else {
      votes.suspect(group);
    }

    // A replica whose folder is there already is taken to have its floor.
    votes.suspect(group, endFromWire(placement.floor));
  }

  await votes.flush();

  // The floors would go with the votes, if those were lost too.
  for (const { group } of missing) {
    await replicas.startFolder(group);
  }
}
