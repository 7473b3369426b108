// Faults of processes and machines: kills, stops, power cuts, wipes, pauses and clock jumps.

import { DAY_MS, HOUR_MS } from '../../src/base/units.js';
import type { Fault, FaultScene } from './fault.js';

const STOP_GRACE_MS = 8000;
const LONGEST_AMBUSH_MS = 1500;

async function keepDown(
  { cluster, supervisor, random, durationMs }: FaultScene,
  nodes: number[],
): Promise<void> {
  await Promise.all(
    nodes.map(async (node) => {
      const release = supervisor.holdDown(node);

      await cluster.sleep(random.oneIn(4) ? random.below(50) : random.between(durationMs >> 1, durationMs));
      release();
    }),
  );
}

/** Often waits for a step of a change to several files, where a crash is hardest and a random moment seldom falls. */
async function ambush({ cluster, random, node }: FaultScene): Promise<void> {
  const { disk } = cluster.machine(node);
  let stepsLeft = random.between(1, 6);

  if (random.oneIn(2)) {
    await new Promise<void>((resolve) => {
      cluster.clock.after(LONGEST_AMBUSH_MS, resolve);
      disk.onOperation = ({ kind }) => {
        if (['rename', 'remove', 'truncate', 'create'].includes(kind) && (stepsLeft -= 1) === 0) {
          resolve();
        }
      };
    });
  }
}

function someNodes({ cluster, random, node }: FaultScene, count: number): number[] {
  return [node, ...random.shuffled(cluster.others(node))].slice(0, count);
}

async function cutPower(scene: FaultScene, nodes: number[]): Promise<void> {
  const { cluster, random, damage } = scene;

  await ambush(scene);
  scene.struck(`of nodes ${nodes.join()}`);

  const heldBefore = damage.heldEntries();

  nodes.forEach((id) => cluster.pullPlug(id, random));
  damage.notePowerLoss(nodes, heldBefore);
  await keepDown(scene, nodes);
}

export const PROCESS_FAULTS: Record<string, Fault> = {
  async kill(scene) {
    await ambush(scene);

    if (scene.cluster.machine(scene.node).process !== undefined) {
      scene.struck();
      scene.cluster.kill(scene.node);
      await keepDown(scene, [scene.node]);
    }
  },

  async 'graceful stop'(scene) {
    const { cluster, supervisor, node } = scene;
    const { process } = cluster.machine(node);

    if (process?.node === undefined || process.clock.isPaused) {
      return;
    }

    const release = supervisor.holdDown(node);
    const stopped = cluster
      .stop(node)
      .catch((error) => cluster.machine(node).logger.error({ err: error }, 'The stop failed'));

    scene.struck();
    await Promise.race([stopped, cluster.sleep(STOP_GRACE_MS)]);
    cluster.kill(node);
    await keepDown(scene, [node]);
    release();
  },

  'power loss of one node': (scene) => cutPower(scene, someNodes(scene, 1)),
  'power loss of all nodes': (scene) => cutPower(scene, someNodes(scene, scene.cluster.ids.length)),

  async 'power loss of several nodes'(scene) {
    const { cluster, random } = scene;

    if (cluster.ids.length > 2) {
      await cutPower(scene, someNodes(scene, random.between(2, cluster.ids.length - 1)));
    }
  },

  async 'power loss of a zone'(scene) {
    const nodes = scene.cluster.zoneOf(scene.node);

    if (nodes.length > 0) {
      await cutPower(scene, nodes);
    }
  },

  async wipe(scene) {
    const { cluster, damage, node } = scene;

    if (!damage.isAlone && damage.mayForget(node)) {
      const heldBefore = damage.heldEntries();

      scene.struck();
      cluster.wipe(node);
      damage.noteWipe(node, heldBefore);
      await keepDown(scene, [node]);
    }
  },

  async pause({ cluster, node, durationMs, struck }) {
    const clock = cluster.machine(node).process?.clock;

    if (clock !== undefined && !clock.isPaused) {
      struck();
      clock.pause();
      await cluster.sleep(durationMs);
      clock.resume();
    }
  },

  async 'clock jump'({ cluster, random, node, durationMs, struck }) {
    const machine = cluster.machine(node);
    const byMs = random.pick([-1, 1]) * random.pick([8 * DAY_MS, HOUR_MS, random.between(100, 4000)]);

    struck(`by ${byMs} ms`);
    machine.skewMs += byMs;
    await cluster.sleep(durationMs);
    machine.skewMs -= byMs;
  },
};
