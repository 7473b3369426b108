import fc from 'fast-check';
import { equal, ok } from 'node:assert/strict';
import { test } from 'tap';
import { assignPartitions } from '../../src/metadata/subscriptions/assignment.js';

test('shares stay even, and a join or a leave moves only what that member gains or had', async (t) => {
  const holds = fc.property(
    fc.nat(30),
    fc.array(fc.constantFrom('a', 'b', 'c', 'd', 'e', 'f')),
    (count, toggles) => {
      const partitions = Array.from({ length: count }, (_, partition) => partition);
      let members = [];
      let owners = new Map();

      for (const member of toggles) {
        members = members.includes(member)
          ? members.filter((other) => other !== member)
          : [...members, member];

        const next = assignPartitions(partitions, members, owners);
        const shares = members.map((one) => [...next.values()].filter((owner) => owner === one).length);

        equal(next.size, members.length === 0 ? 0 : count);
        ok(Math.max(...shares) - Math.min(...shares) <= 1);
        ok(
          partitions.every(
            (one) => [owners.get(one), member].includes(next.get(one)) || owners.get(one) === member,
          ),
        );
        owners = next;
      }
    },
  );

  t.doesNotThrow(() => fc.assert(holds, { seed: 1, numRuns: 500 }));
});
