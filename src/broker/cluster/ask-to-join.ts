// What a node that is started with an address to join does before it opens its metadata.

import { present } from '../../base/assert.js';
import { TowpathError } from '../../base/error.js';
import { METADATA_GROUP } from '../../base/ids.js';
import { endFromWire } from '../../base/log-end.js';
import { abortable, sleep } from '../../base/wait.js';
import type { Env } from '../../env/env.js';
import type { Hello } from '../../gen/towpath/internal/v1/handshake_pb.js';
import type { Mesh } from '../../peer/mesh.js';
import { type Identity, writeIdentity } from '../../storage/identity.js';
import type { VoteStore } from '../../storage/vote-store.js';
import type { NodeOptions } from '../node-options.js';
import type { Addresses } from './peer-book.js';

const RETRY_MS = 250;

export interface JoinParts {
  readonly identity: { current: Identity };
  readonly mesh: Mesh;
  readonly votes: VoteStore;
  readonly peerAddress: string;
}

export type JoinOptions = Pick<NodeOptions, 'nodeId' | 'founders' | 'join' | 'joinFounders'>;

/** Empty for a node that founds its cluster. */
export function addressesToJoin({ nodeId, founders, join, joinFounders }: JoinOptions): string[] {
  if (join !== undefined) {
    return [join];
  }

  return joinFounders && founders !== undefined && !founders.has(nodeId) ? [...founders.values()] : [];
}

/**
 * Resolves with where the members are. A new node asks each address in turn until it is answered, and stores what it is
 * told. A member asks each once at most, so that a data directory of another cluster does not start as if it had
 * joined this one.
 */
export async function askToJoin(
  env: Pick<Env, 'clock' | 'disk' | 'logger'>,
  parts: JoinParts,
  addresses: readonly string[],
  signal: AbortSignal | undefined,
): Promise<Addresses> {
  const { identity, mesh, peerAddress } = parts;
  const isMember = identity.current.clusterId !== '';

  for (let tries = 1; ; tries += 1) {
    const address = present(addresses[(tries - 1) % addresses.length], 'there is an address to ask');
    const answer = await abortable(mesh.askToJoin(address, peerAddress), signal).catch((error: unknown) =>
      TowpathError.from(error).retryable ? TowpathError.from(error) : Promise.reject(error),
    );

    if (!(answer instanceof TowpathError)) {
      if (!isMember) {
        await storeWelcome(env, parts, answer);
      }

      return answer.welcome?.peerAddresses ?? {};
    }

    if (isMember && tries === addresses.length) {
      return {};
    }

    // Less and less often.
    if (!isMember && Number.isInteger(Math.log10(tries))) {
      env.logger.warn(
        { address, cause: answer.message },
        'Waiting to join. That takes the peer address of a node that has a quorum',
      );
    }

    await sleep(env.clock, RETRY_MS, signal);
  }
}

async function storeWelcome(
  { disk }: Pick<Env, 'disk'>,
  { identity, votes }: JoinParts,
  { clusterId, founders, welcome }: Hello,
): Promise<void> {
  const { admission, peerAddresses: firstPeers } = present(welcome, 'a newcomer is refused or welcomed');

  // An earlier node may have had this id, and old configurations may name it as a voter. But this one has promised
  // nothing, so it need not hear from every peer. That is stored first, since the identity ends the asking.
  if (admission !== undefined) {
    votes.suspect(METADATA_GROUP, endFromWire(admission));
    votes.markComplete();
    await votes.flush();
  }

  identity.current = { ...identity.current, clusterId, founders, firstPeers };
  await writeIdentity(disk, identity.current);
}
