// What a node tells its peers about itself. It needs neither a quorum nor the disk.

import type { MessageInitShape } from '@bufbuild/protobuf';
import type { NodeId } from '../../base/ids.js';
import { endToWire } from '../../base/log-end.js';
import type { ReportResponseSchema, TermsResponseSchema } from '../../gen/towpath/internal/v1/peer_pb.js';
import { membersIn } from '../../metadata/cluster/roster.js';
import type { Metadata } from '../../metadata/metadata.js';
import type { Mesh } from '../../peer/mesh.js';
import type { GroupHost } from '../../replication/host.js';
import type { Audit } from '../audit/audit.js';
import type { DiskGuard } from '../replicas/disk-guard.js';
import type { Replicas } from '../replicas/replicas.js';
import type { PeerBook } from './peer-book.js';

export function termsOf(
  directoryId: string,
  host: GroupHost,
  metadata: Metadata,
  book: PeerBook,
): MessageInitShape<typeof TermsResponseSchema> {
  // A group's own term may be a moment ahead of the table's.
  const stored = host.votes.groups.map((id) => ({
    group: BigInt(id),
    term: BigInt(host.votes.get(id).term),
  }));
  const running = host.all.map(({ id, term, membership }) => ({
    group: BigInt(id),
    term: BigInt(term),
    floor: endToWire(membership.floorForPeers),
  }));

  return {
    groups: [...stored, ...running],
    directoryId,
    metadataEnd: endToWire(metadata.group.end),
    members: membersOf(metadata),
    peerAddresses: book.stored,
  };
}

/** A node ends once the roster has dropped it, and a power cut may come before the group has. It would be awaited for ever. */
function membersOf({ group, state }: Metadata): NodeId[] {
  const { members, voters } = group.membership;
  const isRemoved = (node: NodeId): boolean =>
    state.roster.epoch > group.membership.epoch && !membersIn(state.roster.nodes).includes(node);

  return members.filter((node) => voters.includes(node) || !isRemoved(node));
}

export function reportOf(
  nodeId: NodeId,
  mesh: Mesh,
  host: GroupHost,
  replicas: Replicas,
  diskGuard: DiskGuard,
  audit: Audit,
): MessageInitShape<typeof ReportResponseSchema> {
  const led = host.all.filter((group) => group.decidingTerm !== undefined);
  const suspects = host.all.filter((group) => group.standing !== 'sound');

  return {
    led: led.map(({ id, behindMembers, membership }) => ({
      group: BigInt(id),
      behind: behindMembers,
      hasArrived: membership.arrival !== undefined,
      bytesToCopy: BigInt(membership.bytesToCopy),
    })),
    failures: Object.fromEntries(replicas.failures()),
    suspects: Object.fromEntries(
      suspects.map((group) => [
        group.id,
        group.leader === undefined ? group.notLeading().message : `${group.name} is being refilled.`,
      ]),
    ),
    awaitsPeers: !host.votes.isComplete,
    isLowOnDisk: mesh.isLowOnDisk(nodeId),
    auditFailure: audit.keeper?.failure,
    diskFreeBytes: BigInt(diskGuard.space.freeBytes),
    diskTotalBytes: BigInt(diskGuard.space.totalBytes),
    logBytes: BigInt(replicas.all().reduce((total, { logBytes }) => total + logBytes, 0)),
  };
}
