// Where one partition is, and where it is going.

import { create } from '@bufbuild/protobuf';
import type { NodeId } from '../../base/ids.js';
import {
  type EntryId,
  type Placement,
  PlacementSchema,
  ReplicaMoveSchema,
} from '../../gen/towpath/internal/v1/metadata_pb.js';

export type { Placement };

/** The replicas that it has once any move has ended, the preferred leader first. */
export function destinationOf({ replicas, move }: Placement): readonly NodeId[] {
  return move?.target ?? replicas;
}

/** Every node that should keep a replica just now. */
export function holdersOf({ replicas, move }: Placement): readonly NodeId[] {
  return move === undefined ? replicas : [...replicas, ...move.newcomers];
}

export function foundersOf({ founders, replicas }: Placement): NodeId[] {
  return founders.length > 0 ? founders : replicas;
}

/** Begins a move, or gives the one under way a new target. */
export function movedTo(placement: Placement, target: readonly NodeId[]): Placement {
  const { replicas, epoch, floor, move } = placement;

  return create(PlacementSchema, {
    replicas,
    floor,
    epoch: epoch + 1,
    founders: foundersOf(placement),
    move: {
      target: [...target],
      newcomers: [...new Set([...(move?.newcomers ?? []), ...target])].filter(
        (node) => !replicas.includes(node),
      ),
      soleVoters: withSoleVoter(move?.soleVoters ?? [], target),
      isRevival: move?.isRevival,
    },
  });
}

function withSoleVoter(soleVoters: NodeId[], voters: readonly NodeId[]): NodeId[] {
  return voters.length === 1 ? [...new Set([...soleVoters, ...voters])] : soleVoters;
}

export function arrived(placement: Placement, floor: EntryId | undefined): Placement {
  return { ...placement, replicas: [...destinationOf(placement)], floor, move: undefined };
}

/** For a partition whose loss is accepted, and that goes on without these nodes. With none left, it begins again on one of its target. */
export function revived(placement: Placement, lost: readonly NodeId[]): Placement {
  const leftOf = (nodes: readonly NodeId[] = []): NodeId[] => nodes.filter((node) => !lost.includes(node));
  const target = leftOf(destinationOf(placement));
  const left = leftOf(placement.replicas);
  const replicas = left.length > 0 ? left : target.slice(0, 1);
  const move = create(ReplicaMoveSchema, {
    newcomers: leftOf(placement.move?.newcomers),
    soleVoters: withSoleVoter(leftOf(placement.move?.soleVoters), replicas),
    isRevival: true,
  });

  return movedTo({ ...placement, founders: foundersOf(placement), replicas, move }, target);
}
