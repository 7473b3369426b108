// Encodes the whole metadata in small pieces, so that a large one can be written over many turns of the event loop.

import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { type MetadataSnapshot, MetadataSnapshotSchema } from '../gen/towpath/internal/v1/metadata_pb.js';

const GRANTS_PER_PIECE = 64;

/** Topics, subscriptions and grants are replaced and never changed, so the pieces stay as they were at the snapshot. */
export function* encodeSnapshot({
  topics,
  subscriptions,
  access,
  ...rest
}: MetadataSnapshot): Iterable<Uint8Array> {
  const encode = (part: MessageInitShape<typeof MetadataSnapshotSchema>): Uint8Array =>
    toBinary(MetadataSnapshotSchema, create(MetadataSnapshotSchema, part));
  const grants = access?.putGrants ?? [];

  yield encode({ ...rest, topics: [], subscriptions: [], access: access && { ...access, putGrants: [] } });

  for (let first = 0; first < grants.length; first += GRANTS_PER_PIECE) {
    yield encode({ access: { putGrants: grants.slice(first, first + GRANTS_PER_PIECE) } });
  }

  for (const topic of topics) {
    yield encode({ topics: [topic] });
  }

  for (const subscription of subscriptions) {
    yield encode({ subscriptions: [subscription] });
  }
}
