// A large catalog is written and read over many turns of the event loop.

import { create, fromBinary } from '@bufbuild/protobuf';
import { test } from 'tap';
import { systemClock } from '../../src/base/system.js';
import { AccessEditSchema } from '../../src/gen/towpath/internal/v1/access_pb.js';
import { CatalogSchema } from '../../src/gen/towpath/internal/v1/backup_pb.js';
import { decodeCatalog, encodeCatalog } from '../../src/metadata/backup/catalog.js';
import { foundCluster } from './found-cluster.js';

const GRANTS = 10_000;

test('a catalog with many grants takes turns both ways, and loses none', async (t) => {
  const { state } = foundCluster();
  const putGrants = Array.from({ length: GRANTS }, (_, n) => ({
    topic: `topic-${n}`,
    grantee: { kind: { case: 'role' as const, value: 'admin' } },
    rights: { publish: true, publishTags: ['eu', 'us'] },
  }));
  let turns = 0;

  const defer = (task) => {
    turns += 1;
    systemClock.defer(task);
  };

  state.access.apply(create(AccessEditSchema, { putGrants }));

  const { bytes } = await encodeCatalog({ defer } as never, state);
  const turnsToEncode = turns;
  const decoded = await decodeCatalog({ defer } as never, bytes);

  t.ok(turnsToEncode >= 5);
  t.ok(turns - turnsToEncode >= 5);
  t.equal(JSON.stringify(decoded.access.allGrants), JSON.stringify(state.access.allGrants));
  t.equal(fromBinary(CatalogSchema, bytes).metadata.access.putGrants.length, state.access.allGrants.length);
});
