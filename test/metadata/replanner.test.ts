// Where existing partitions go when the nodes change.

import fc from 'fast-check';
import { test } from 'tap';
import { placePartitions, Tally } from '../../src/metadata/cluster/planner.js';
import { Sites } from '../../src/metadata/cluster/sites.js';
import { Replanner } from '../../src/metadata/cluster/replanner.js';

const SHAPES = fc.array(
  fc.record({ count: fc.integer({ min: 1, max: 12 }), replicas: fc.integer({ min: 1, max: 3 }) }),
  { minLength: 1, maxLength: 8 },
);

function range(count) {
  return Array.from({ length: count }, (_, position) => position + 1);
}

function placeOn(nodes, shapes) {
  const topics = [];

  for (const { count, replicas } of shapes) {
    const clusterPlacements = topics.flatMap(({ replicaLists }) => replicaLists);

    topics.push({
      replicas,
      replicaLists: placePartitions({
        sites: new Sites(),
        nodes,
        isUp: () => true,
        cluster: new Tally(clusterPlacements),
        topicPlacements: [],
        count,
        replicas,
      }),
    });
  }

  return topics;
}

function spreadOf(nodes, replicaLists, kind) {
  const counts = nodes.map((node) => new Tally(replicaLists)[kind](node));

  return Math.max(...counts) - Math.min(...counts);
}

test('a rebalance evens out each topic and the cluster, and a second one moves nothing', async (t) => {
  t.doesNotThrow(() =>
    fc.assert(
      fc.property(SHAPES, fc.integer({ min: 3, max: 9 }), (shapes, nodeCount) => {
        const nodes = range(nodeCount);
        const topics = placeOn(range(3), shapes);
        const all = () => topics.flatMap(({ replicaLists }) => replicaLists);

        new Replanner(topics, nodes, new Sites(), () => true).rebalance();

        const once = JSON.stringify(topics);

        new Replanner(topics, nodes, new Sites(), () => true).rebalance();

        return (
          JSON.stringify(topics) === once &&
          topics.every(({ replicaLists, replicas }) =>
            replicaLists.every((replicaList) => new Set(replicaList).size === replicas),
          ) &&
          topics.every(({ replicaLists }) => spreadOf(nodes, replicaLists, 'held') <= 1) &&
          spreadOf(nodes, all(), 'held') <= 1
        );
      }),
      { seed: 1, numRuns: 500 },
    ),
  );
});

test('a rebalance spreads the leaders of a topic that began on one node', async (t) => {
  const topics = [{ replicas: 3, replicaLists: range(10).map(() => [1]) }];

  new Replanner(topics, range(5), new Sites(), () => true).rebalance();
  t.same(
    [spreadOf(range(5), topics[0].replicaLists, 'held'), spreadOf(range(5), topics[0].replicaLists, 'led')],
    [0, 0],
  );
});

test('a drain moves only the replicas of that node, to nodes that are up', async (t) => {
  const topics = placeOn(range(6), [{ count: 12, replicas: 3 }]);
  const before = [...topics[0].replicaLists];

  new Replanner(topics, [2, 3, 4, 5, 6], new Sites(), (node) => node !== 6).refit();

  for (const [partition, replicaList] of topics[0].replicaLists.entries()) {
    const left = before[partition].filter((node) => !replicaList.includes(node));
    const came = replicaList.filter((node) => !before[partition].includes(node));

    t.same(
      [left, came.length, came.includes(6)],
      before[partition].includes(1) ? [[1], 1, false] : [[], 0, false],
    );
  }
});
