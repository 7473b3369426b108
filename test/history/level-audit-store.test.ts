import { create } from '@bufbuild/protobuf';
import { Level } from 'level';
import { test } from 'tap';
import {
  AuditEntrySchema,
  AuditOutcome,
  ListAuditEntriesRequestSchema,
} from '../../src/gen/towpath/v1/access_pb.js';
import { LevelAuditStore } from '../../src/history/level-audit-store.js';

test("the oldest entries go at the bound, also after a restart, and nothing pushes out an admin's change", async (t) => {
  const database = new Level(t.testdir());
  const entry = (order, outcome) =>
    create(AuditEntrySchema, {
      id: String(1000 + order),
      outcome,
      principal: `p${order % 2}`,
      detail: '.'.repeat(86),
    });
  const idsIn = async (query) =>
    (
      await new LevelAuditStore(database).find(
        create(ListAuditEntriesRequestSchema, query),
        100,
        new AbortController().signal,
      )
    ).map(({ id }) => Number(id) - 1000);

  await database.open();
  await new LevelAuditStore(database, undefined, 350).write([
    { ...entry(0, AuditOutcome.DONE), admin: true },
  ]);

  for (const first of [1, 21]) {
    const store = new LevelAuditStore(database, undefined, 350);

    // An intent that is replaced or withdrawn leaves nothing in the count of bytes.
    await store.write([entry(first, AuditOutcome.UNKNOWN), entry(99, AuditOutcome.UNKNOWN)]);
    await store.write([entry(99, AuditOutcome.UNSPECIFIED)]);

    for (let step = 0; step < 20; step += 1) {
      await store.write([entry(first + step, step < 10 ? AuditOutcome.DONE : AuditOutcome.DENIED)]);
    }
  }

  t.strictSame(await idsIn({}), [40, 39, 38, 30, 29, 28, 0]);
  t.strictSame(await idsIn({ principal: 'p0', pageToken: '1040' }), [38, 30, 28, 0]);
  await database.close();
});
