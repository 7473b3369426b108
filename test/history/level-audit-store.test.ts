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
  await new LevelAuditStore(database, 350).keep({ ...entry(0, AuditOutcome.DONE), admin: true });

  for (const first of [1, 21]) {
    const store = new LevelAuditStore(database, 350);

    await Promise.all(
      Array.from({ length: 20 }, (_, step) =>
        store.keep(entry(first + step, step < 10 ? AuditOutcome.DONE : AuditOutcome.DENIED)),
      ),
    );
  }

  t.strictSame(await idsIn({}), [40, 39, 38, 30, 29, 28, 0]);
  t.strictSame(await idsIn({ principal: 'p0', pageToken: '1040' }), [38, 30, 28, 0]);
  await database.close();
});
