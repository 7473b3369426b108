// How a node that is no founder gets into the cluster: its own side, and that of the member which it asks.

import { create } from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import { METADATA_GROUP } from '../base/ids.js';
import { endFromWire, endToWire } from '../base/log-end.js';
import { SECOND_MS } from '../base/units.js';
import { abortable, sleep, withTimeout } from '../base/wait.js';
import type { Clock } from '../env/clock.js';
import type { Env } from '../env/env.js';
import { type Hello, type Welcome, WelcomeSchema } from '../gen/towpath/internal/v1/handshake_pb.js';
import { NodeState } from '../gen/towpath/v1/cluster_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import type { Mesh } from '../peer/mesh.js';
import { type Identity, writeIdentity } from '../storage/identity.js';
import type { VoteStore } from '../storage/vote-store.js';
import type { MetadataChanges } from './metadata-changes.js';
import type { Addresses, PeerBook } from './peer-book.js';

const RETRY_MS = 250;

/** The newcomer waits no longer than a handshake takes, and then asks again. */
const WELCOME_TIMEOUT_MS = 2 * SECOND_MS;

export interface Applicant {
  readonly identity: { current: Identity };
  readonly mesh: Mesh;
  readonly votes: VoteStore;
  readonly peerAddress: string;
}

/** Asks until it is answered, and stores what it is told. Resolves with where the members are. */
export async function askToJoin(
  env: Pick<Env, 'clock' | 'disk' | 'logger'>,
  { identity, mesh, votes, peerAddress }: Applicant,
  address: string,
  signal: AbortSignal | undefined,
): Promise<Addresses> {
  const { clusterId, founders, welcome } = await knock(env, address, signal, () =>
    mesh.askToJoin(address, peerAddress),
  );
  const { admission, peerAddresses } = present(welcome, 'a newcomer is refused or welcomed');

  // An earlier node may have had this id, and old configurations may name it as a voter. But this one has promised
  // nothing, so it need not hear from every peer. That is stored first, since the identity ends the asking.
  if (admission !== undefined) {
    votes.suspect(METADATA_GROUP, endFromWire(admission));
    votes.markComplete();
    await votes.flush();
  }

  identity.current = { ...identity.current, clusterId, founders };
  await writeIdentity(env.disk, identity.current);

  return peerAddresses;
}

async function knock(
  { clock, logger }: Pick<Env, 'clock' | 'logger'>,
  address: string,
  signal: AbortSignal | undefined,
  ask: () => Promise<Hello>,
): Promise<Hello> {
  for (let tries = 1; ; tries += 1) {
    try {
      return await abortable(ask(), signal);
    } catch (error) {
      const { retryable, message: cause } = TowpathError.from(error);

      if (!retryable) {
        throw error;
      }

      // Less and less often.
      if (Number.isInteger(Math.log10(tries))) {
        logger.warn(
          { address, cause },
          'Waiting to join. That takes the peer address of a node that has a quorum',
        );
      }
    }

    await sleep(clock, RETRY_MS, signal);
  }
}

export interface Doorway {
  readonly clock: Clock;
  readonly metadata: Metadata;
  readonly changes: MetadataChanges;
  readonly book: PeerBook;
  readonly identity: { readonly current: Identity };
}

/** One that has a member's id takes its place, as after a lost disk. That needs no quorum, which it may be needed for. */
export function welcome(
  { clock, metadata, changes, book, identity }: Doorway,
  { from: id, directoryId, joiningAddress: peerAddress }: Hello,
  closed: AbortSignal,
): Promise<Welcome> {
  const { state, group } = metadata;

  return withTimeout(clock, WELCOME_TIMEOUT_MS, [closed], async (signal) => {
    await metadata.refresh(signal);

    // Its answer would name no cluster.
    if (identity.current.clusterId === '') {
      throw new TowpathError('UNAVAILABLE', 'This node has not joined yet itself.');
    }

    const known = state.nodes.get(id);

    if (known?.isGivenUp) {
      throw new TowpathError(
        'NAME_TAKEN',
        `node ${id} is still being removed; wait, or choose another --node-id`,
      );
    }

    if (known !== undefined && (known.state !== NodeState.JOINING || known.directoryId !== directoryId)) {
      return create(WelcomeSchema, { peerAddresses: book.stored });
    }

    if (known?.peerAddress !== peerAddress) {
      await changes.makeCluster({ case: 'admit', value: { id, directoryId, peerAddress } }, signal);
    }

    if (group.commitHint === undefined) {
      throw group.notLeading();
    }

    return create(WelcomeSchema, { peerAddresses: book.stored, admission: endToWire(group.commitHint) });
  });
}
