// A node with no vote table cannot tell a first start from a wipe, so it may have voted in terms that it has
// forgotten. Before it takes part in any group, it learns the highest term of each from every other node.
//
// One round is not enough:
//
//   1. The node, before its wipe, votes for A in term 5. The vote is on its way.
//   2. It asks B, which is in term 4.
//   3. A's request moves B to term 5, and A wins with the vote from step 1.
//
// Connecting to A ends whatever was on its way there. So once every node has answered, nothing of the old life is
// left to have an effect, and a second round over the same connections sees all that it did.

import type { GroupId, NodeId } from '../base/ids.js';
import { sleep } from '../base/wait.js';
import type { Env } from '../env/env.js';
import type { PeerCalls } from '../peer/calls.js';
import type { Mesh } from '../peer/mesh.js';

const RETRY_MS = 20;

export interface PeerMemory {
  readonly terms: ReadonlyMap<GroupId, number>;

  /** The data directory that each peer answered from. */
  readonly directories: ReadonlyMap<NodeId, string>;
}

export async function askPeers(
  { clock, logger }: Pick<Env, 'clock' | 'logger'>,
  { mesh, calls }: { mesh: Mesh; calls: PeerCalls },
  peers: readonly NodeId[],
  signal: AbortSignal,
): Promise<PeerMemory> {
  const terms = new Map<GroupId, number>();
  const directories = new Map<NodeId, string>();

  async function ask(peer: NodeId): Promise<void> {
    const { groups, directoryId } = await calls.call(peer, 'terms', {}, signal);

    directories.set(peer, directoryId);

    for (const { group, term } of groups) {
      terms.set(Number(group), Math.max(terms.get(Number(group)) ?? 0, Number(term)));
    }
  }

  if (peers.length > 0) {
    logger.info(
      { peers },
      'This node has a new data directory or no votes stored, so it waits until it has heard from every other',
    );
  }

  for (;;) {
    const links = peers.map((peer) => mesh.linkTo(peer));
    try {
      if (!links.includes(undefined)) {
        await Promise.all(peers.map(ask));
        await Promise.all(peers.map(ask));

        if (peers.every((peer, position) => mesh.linkTo(peer) === links[position])) {
          return { terms, directories };
        }
      }
    } catch (error) {
      logger.debug({ err: error }, 'A peer was lost before it had given its terms');
    }

    await sleep(clock, RETRY_MS, signal);
  }
}
