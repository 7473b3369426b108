// A cluster's metadata by itself, which takes changes as its leader would.

import { create, toBinary } from '@bufbuild/protobuf';
import { LATEST_LEVEL } from '../../src/base/feature-level.js';
import { MetadataCommandSchema } from '../../src/gen/towpath/internal/v1/metadata_pb.js';
import { AuthorSchema, ChangeRequestSchema } from '../../src/gen/towpath/internal/v1/peer_pb.js';
import { decide } from '../../src/metadata/decide.js';
import { foundingRoster } from '../../src/metadata/cluster/roster.js';
import { MetadataState } from '../../src/metadata/state.js';

export function foundCluster(nodeCount = 1, featureLevel: number = LATEST_LEVEL) {
  const state = new MetadataState();
  const context = {
    state,
    wallMs: 1,
    isUp: () => true,
    levelOf: () => LATEST_LEVEL,
    author: create(AuthorSchema, { manages: true }),
  };

  /** Returns the size of the command. */
  function apply(command) {
    const payload = toBinary(MetadataCommandSchema, create(MetadataCommandSchema, command));

    if ((command.change ?? command.access) !== undefined) {
      state.apply({ payload });
    }

    return payload.length;
  }

  const change = (kind, value) =>
    apply(decide(context, create(ChangeRequestSchema, { change: { case: kind, value } })));
  const founders = Array.from(
    { length: nodeCount },
    (_, order) => [order + 1, `node${order + 1}:1`] as const,
  );

  apply({
    change: {
      case: 'found',
      value: { clusterId: 'c', featureLevel, roster: foundingRoster(new Map(founders)) },
    },
  });

  return { state, apply, change };
}
