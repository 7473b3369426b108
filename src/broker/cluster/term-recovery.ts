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
//
// Nor can it know who the other nodes are. They are the members of the metadata group, by the furthest log that it
// hears of: a node is one from before it gets its first replica until after it has given up its last.

import type { GroupId, NodeId } from '../../base/ids.js';
import { compareEnds, EMPTY_LOG, endFromWire, furthestEnd } from '../../base/log-end.js';
import { sleep } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { TermsResponse } from '../../gen/towpath/internal/v1/peer_pb.js';
import type { PeerCalls } from '../../peer/calls.js';
import type { Mesh } from '../../peer/mesh.js';
import type { RecoveredVote } from '../../replication/host.js';
import type { PeerBook } from './peer-book.js';

const POLL_MS = 20;

/** The peers are asked again this often, and at once when a link comes or goes. */
const POLLS_PER_ROUND = 25;

export interface PeerMemory {
  readonly groups: ReadonlyMap<GroupId, RecoveredVote>;

  /** The data directory that each node answered from. */
  readonly directories: ReadonlyMap<NodeId, string>;
}

export interface TermRecoveryParts {
  readonly nodeId: NodeId;
  readonly mesh: Mesh;
  readonly calls: PeerCalls;
  readonly book: PeerBook;

  /** Set if this node's own metadata is gone, so that it proves nothing by naming no peer. */
  readonly needsWitness: boolean;
}

type Answers = ReadonlyMap<NodeId, TermsResponse>;

export async function askPeers(
  { clock, logger }: Pick<Env, 'clock' | 'logger'>,
  parts: TermRecoveryParts,
  signal: AbortSignal,
): Promise<PeerMemory> {
  const { nodeId, mesh, calls } = parts;
  let reported = '';

  for (;;) {
    const links = mesh.linked.map((peer) => mesh.linkTo(peer));
    const nodes = [nodeId, ...mesh.linked];
    const areLinksSame = (): boolean => links.every((link) => link === mesh.linkTo(link?.peer ?? 0));
    const askAll = async (): Promise<Answers> =>
      new Map(
        await Promise.all(
          nodes.map(async (node) => [node, await calls.call(node, 'terms', {}, signal)] as const),
        ),
      );

    try {
      const awaited = awaitedAfter(parts, await askAll());
      const second = awaited === undefined ? await askAll() : undefined;

      if (second !== undefined && awaitedAfter(parts, second) === undefined && areLinksSame()) {
        return memoryOf(second);
      }

      if (awaited !== undefined && awaited !== reported) {
        reported = awaited;
        logger.info(
          { awaited },
          'This node has a new data directory or no votes stored, so it waits until it has heard from every other',
        );
      }
    } catch (error) {
      logger.debug({ err: error }, 'A peer was lost before it had given its terms');
    }

    let polls = 0;

    do {
      await sleep(clock, POLL_MS, signal);
    } while (++polls < POLLS_PER_ROUND && areLinksSame() && mesh.linked.length === links.length);
  }
}

/** Who has yet to answer, in words. It also lets the mesh look for them. */
function awaitedAfter(
  { nodeId, book, needsWitness }: TermRecoveryParts,
  answers: Answers,
): string | undefined {
  const [witness, furthest] = [...answers].reduce((best, other) =>
    knowsMore(other[1], best[1]) ? other : best,
  );
  const silent = furthest.members.filter((member) => !answers.has(member));

  if (witness !== nodeId) {
    book.hear(furthest.peerAddresses);
  }

  if (silent.length > 0) {
    return silent.map((node) => `node ${node}`).join(', ');
  }

  return needsWitness && answers.size === 1 ? 'any node' : undefined;
}

/** Of two with the same log, one may have applied a node's removal. */
function knowsMore(one: TermsResponse, other: TermsResponse): boolean {
  const lead = compareEnds(endFromWire(one.metadataEnd), endFromWire(other.metadataEnd));

  return lead === 0 ? one.members.length < other.members.length : lead > 0;
}

function memoryOf(answers: Answers): PeerMemory {
  const groups = new Map<GroupId, RecoveredVote>();

  for (const { group, term, floor } of [...answers.values()].flatMap((answer) => answer.groups)) {
    const known = groups.get(Number(group));

    groups.set(Number(group), {
      term: Math.max(known?.term ?? 0, Number(term)),
      floor: furthestEnd(known?.floor ?? EMPTY_LOG, endFromWire(floor)),
    });
  }

  return { groups, directories: new Map([...answers].map(([node, { directoryId }]) => [node, directoryId])) };
}
