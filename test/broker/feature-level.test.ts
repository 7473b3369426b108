// Nodes that offer only level 1 stand in for the older release here. test/upgrade runs the real one.

import { test } from 'tap';
import { requireFeatureLevel } from '../../src/metadata/feature-level.js';
import { SimCluster } from '../sim/sim-cluster.js';

const levelsIn = (cluster) => cluster.states.map(({ featureLevel }) => featureLevel);
const whenAt = (cluster, level) => cluster.until(() => levelsIn(cluster).every((each) => each === level));

function needLevelTwo(cluster, id) {
  return () => requireFeatureLevel(cluster.machine(id).process.node.foundations.metadata, 2, 'This');
}

test('a new cluster begins at the latest level', (t) =>
  SimCluster.run({}, async (cluster, client) => {
    t.match(await client.admin.describeCluster(), { featureLevel: 2, nodes: [{ featureLevel: 2 }] });
    t.doesNotThrow(needLevelTwo(cluster, 1));
  }));

test('the level rises only when every node is upgraded and up, and a refusal names those that are not', (t) =>
  SimCluster.run({ supportedLevel: 1 }, async (cluster) => {
    await cluster.install(1);
    await cluster.install(2);
    await cluster.whenHealthy();
    await cluster.sleep(5000);
    t.strictSame(levelsIn(cluster), [1, 1, 1]);
    t.throws(needLevelTwo(cluster, 1), {
      reason: 'UPGRADE_PENDING',
      message: /at level 1: node 3 runs an older release\./,
    });

    await cluster.stop(2);
    await cluster.install(3);
    await cluster.sleep(5000);
    t.strictSame(levelsIn(cluster), [1, 1], 'a node that is down may come back with the older release');
    t.throws(needLevelTwo(cluster, 3), { message: /at level 1: node 2 is down\./ });

    await cluster.start(2);
    await whenAt(cluster, 2);
    t.doesNotThrow(needLevelTwo(cluster, 3));
  }));

test('a node that has gone back to the older release holds the level down again', (t) =>
  SimCluster.run({ supportedLevel: 1 }, async (cluster) => {
    for (const [id, level] of [[1], [1, 1], [2], [3]]) {
      await cluster.install(id, level);
      await cluster.whenHealthy();
    }

    await cluster.sleep(5000);
    t.strictSame(levelsIn(cluster), [1, 1, 1]);
  }));

test('a node that is removed as dead no longer holds the level down', (t) =>
  SimCluster.run({ nodes: 4, supportedLevel: 1 }, async (cluster, client) => {
    cluster.switchOff(4);

    for (const id of cluster.ids) {
      await cluster.install(id);
      await cluster.sleep(3000);
    }

    t.strictSame(levelsIn(cluster), [1, 1, 1]);
    await client.admin.removeNode(4, { dead: true });
    await whenAt(cluster, 2);
  }));

test('once the level has risen, the older release is kept out, as a member and as a newcomer', (t) =>
  SimCluster.run({ spares: 1 }, async (cluster) => {
    const refusals = [];

    cluster.onLog = (_id, line) => refusals.push(JSON.stringify(line));
    await cluster.install(3, 1);
    await cluster.sleep(3000);
    t.strictSame(cluster.machine(3).process.node.foundations.mesh.linked, []);
    t.match(refusals.join(), /at feature level 2, and node 3 runs a release that supports only level 1/);

    await cluster.stop(3);
    cluster.enlist(4);
    await t.rejects(cluster.start(4, { supportedLevel: 1, join: 'node1:7402' }), /upgrade node 4/);
  }));

test('a node that cannot ask does not deny a level that it has yet to hear of', (t) =>
  SimCluster.run({ supportedLevel: 1 }, async (cluster, client) => {
    await cluster.stop(2);
    await cluster.stop(3);
    await cluster.sleep(5000);
    await t.rejects(
      client.producer({ timeoutMs: 3000 }).transaction(() => {}),
      { reason: 'TIMED_OUT', message: /knows no feature level 2 and cannot ask/ },
    );
  }));
