// How a member answers a node that asks to join.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { endToWire } from '../../base/log-end.js';
import { SECOND_MS } from '../../base/units.js';
import { withTimeout } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import { type Hello, type Welcome, WelcomeSchema } from '../../gen/towpath/internal/v1/handshake_pb.js';
import { NodeState } from '../../gen/towpath/v1/cluster_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Identity } from '../../storage/identity.js';
import type { VoteStore } from '../../storage/vote-store.js';
import type { MetadataChanges } from '../metadata-changes.js';
import type { Addresses, PeerBook } from './peer-book.js';

/** The newcomer waits no longer than a handshake takes, and then asks again. */
const WELCOME_TIMEOUT_MS = 2 * SECOND_MS;

export interface WelcomeParts {
  readonly clock: Clock;
  readonly metadata: Metadata;
  readonly changes: MetadataChanges;
  readonly book: PeerBook;
  readonly ownAddress: Addresses;
  readonly votes: Pick<VoteStore, 'isComplete'>;
  readonly identity: { readonly current: Identity };
}

/** A refusal has no full stop, as the newcomer makes it the end of a sentence of its own. */
export async function welcome(parts: WelcomeParts, hello: Hello, closed: AbortSignal): Promise<Welcome> {
  try {
    return await withTimeout(parts.clock, WELCOME_TIMEOUT_MS, [closed], (signal) =>
      letIn(parts, hello, signal),
    );
  } catch (error) {
    const { reason, message, retryable } = TowpathError.from(error);

    throw new TowpathError(reason, message.replace(/\.$/, ''), { retryable, cause: error });
  }
}

/** One that has a member's id takes its place, as after a lost disk. That needs no quorum, which it may be needed for. */
async function letIn(
  { metadata, changes, book, identity, votes, ownAddress }: WelcomeParts,
  { from: id, directoryId, clusterId, joiningAddress: peerAddress }: Hello,
  signal: AbortSignal,
): Promise<Welcome> {
  const { state, group } = metadata;

  // A member only makes sure of the cluster. Had it been removed, it must not be let in again with its old files.
  if (clusterId !== '') {
    return create(WelcomeSchema, { peerAddresses: book.stored });
  }

  const { voters, members } = group.membership;
  const { nodeId, clusterId: ownClusterId } = identity.current;
  const isOnlyVoter = ownClusterId !== '' && voters.length === 1 && voters[0] === nodeId;

  // An only voter without its votes admits no one until it has heard from every member, and this one may have been
  // admitted and never told. Any other node's list of members may be out of date.
  if (!votes.isComplete && isOnlyVoter && members.includes(id)) {
    return create(WelcomeSchema, { peerAddresses: { ...book.stored, ...ownAddress } });
  }

  await metadata.refresh(signal);

  // Its answer would name no cluster.
  if (identity.current.clusterId === '') {
    throw new TowpathError('UNAVAILABLE', 'This node has not joined yet itself.');
  }

  const known = state.nodes.get(id);

  if (known?.isDead) {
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
}
