// Where new partitions go.

import { test } from 'tap';
import { placePartitions, Tally } from '../../src/metadata/cluster/planner.js';
import { Sites } from '../../src/metadata/cluster/sites.js';

function place(nodeCount, count, replicas, { down = 0, clusterPlacements = [] } = {}) {
  const nodes = Array.from({ length: nodeCount }, (_, position) => position + 1);

  return placePartitions({
    sites: new Sites(),
    nodes,
    isUp: (node) => node !== down,
    cluster: new Tally(clusterPlacements),
    topicPlacements: [],
    count,
    replicas,
  });
}

function spread(nodeCount, chosen) {
  const counts = Array.from(
    { length: nodeCount },
    (_, at) => chosen.filter((node) => node === at + 1).length,
  );

  return Math.max(...counts) - Math.min(...counts);
}

test('replicas are on distinct nodes, and they and the leaders even out', (t) => {
  const uneven = [];

  for (const [nodes, replicas] of [
    [3, 1],
    [3, 2],
    [3, 3],
    [5, 2],
    [5, 3],
    [7, 3],
  ]) {
    for (let count = 1; count <= 40; count += 1) {
      const placements = place(nodes, count, replicas);
      const isDistinct = placements.every((placement) => new Set(placement).size === replicas);

      if (
        !isDistinct ||
        spread(
          nodes,
          placements.map(([leader]) => leader),
        ) > 1 ||
        spread(nodes, placements.flat()) > 2
      ) {
        uneven.push({ nodes, replicas, count });
      }
    }
  }

  t.same(uneven, []);
  t.end();
});

test('topics of one partition take turns', (t) => {
  const clusterPlacements = [];

  while (clusterPlacements.length < 6) {
    clusterPlacements.push(...place(3, 1, 3, { clusterPlacements }));
  }

  t.equal(new Set(clusterPlacements.map(String)).size, 6, 'through every order of leader and heir');
  t.end();
});

test("with two replicas, a leader's partitions pass to more than one heir", (t) => {
  t.equal(new Set(place(3, 12, 2).map(String)).size, 6);
  t.end();
});

test('a node that is down is used only when it is needed', (t) => {
  t.notOk(place(3, 6, 2, { down: 2 }).flat().includes(2));
  t.ok(place(3, 6, 3, { down: 2 }).every((placement) => placement.includes(2)));
  t.end();
});
