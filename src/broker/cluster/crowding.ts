// Finds the groups that one zone or one machine would take more of than it has to, or enough of to stop them.

import { create } from '@bufbuild/protobuf';
import { quote } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { type Problem, ProblemSchema } from '../../gen/towpath/v1/cluster_pb.js';
import { destinationOf } from '../../metadata/cluster/placement.js';
import { choose } from '../../metadata/cluster/planner.js';
import type { MetadataState } from '../../metadata/state.js';
import { partitionName } from '../../partition/replica.js';
import { allTargets } from '../target.js';

const DOMAINS = [
  { field: 'machine', kind: 'SHARED_MACHINE', preposition: 'on' },
  { field: 'zone', kind: 'SHARED_ZONE', preposition: 'in' },
] as const;

export function crowdingWarnings(state: MetadataState): Problem[] {
  const { sites, activeNodes, roster } = state;

  // A cluster that is all in one zone, or on one machine, is meant to be.
  const known = activeNodes.filter((node) => sites.of(node).machine !== '');
  const domains = DOMAINS.filter(({ field }) => sites.largestShare(known, field).length < known.length);
  const furthestApart = choose(activeNodes, Infinity, (node, chosen) => [sites.closeness(node, chosen)]);

  function warningOf(name: string, members: readonly NodeId[], where: object): Problem[] {
    const isMendable = sites.crowding(members) > sites.crowding(furthestApart.slice(0, members.length));

    for (const { field, kind, preposition } of domains) {
      const share = sites.largestShare(members, field);

      if (share.length > 1 && (isMendable || !sites.outlasts(members, field))) {
        const place = sites.of(share[0] ?? 0)[field];
        const message =
          `${name} has nodes ${share.join(' and ')} ${preposition} ${place ? `${field} ${quote(place)}` : `no named ${field}`}. ` +
          (isMendable ? 'Run "towpath cluster rebalance".' : `Add a node ${preposition} another ${field}.`);

        return [create(ProblemSchema, { ...where, kind, message })];
      }
    }

    return [];
  }

  return domains.length === 0
    ? []
    : [
        ...warningOf("The metadata's quorum", roster.voters, {}),
        ...allTargets(state).flatMap(({ topic: { name: topic }, partition, placement }) =>
          warningOf(partitionName(topic, partition), destinationOf(placement), { topic, partition }),
        ),
      ];
}
