// Faults of the network, as they appear over TCP: loss is a stall or a reset, and duplication is a repeated request.

import type { Fault, FaultScene } from './fault.js';

type Direction = readonly [from: number, to: number];

function bothWays(left: readonly number[], right: readonly number[]): Direction[] {
  return left.flatMap((one) =>
    right.flatMap((other): Direction[] => [
      [one, other],
      [other, one],
    ]),
  );
}

async function cut(
  { cluster, durationMs, struck }: FaultScene,
  directions: readonly Direction[],
): Promise<void> {
  if (directions.length > 0) {
    const heals = directions.map(([from, to]) =>
      cluster.network.cutOneWay(cluster.machine(from).peerAddress, cluster.machine(to).peerAddress),
    );

    struck(directions.map((direction) => direction.join('>')).join(' '));
    await cluster.sleep(durationMs);
    heals.forEach((heal) => heal());
  }
}

/** Repeats an action at short, uneven intervals, so that some of them find data in flight. */
async function pester({ cluster, random, durationMs }: FaultScene, action: () => void): Promise<void> {
  for (let left = random.between(1, 6); left > 0; left -= 1) {
    action();
    await cluster.sleep(random.below(random.oneIn(2) ? 20 : durationMs >> 2));
  }
}

export const NETWORK_FAULTS: Record<string, Fault> = {
  'isolated node': (scene) => cut(scene, bothWays([scene.node], scene.cluster.others(scene.node))),

  'isolated zone'(scene) {
    const zone = scene.cluster.zoneOf(scene.node);

    return cut(
      scene,
      bothWays(
        zone,
        scene.cluster.ids.filter((node) => !zone.includes(node)),
      ),
    );
  },

  'split cluster'(scene) {
    const nodes = scene.random.shuffled(scene.cluster.ids);

    return cut(scene, bothWays(nodes.slice(0, nodes.length >> 1), nodes.slice(nodes.length >> 1)));
  },

  'one-way partition'(scene) {
    const { cluster, random, node } = scene;
    const isDeaf = random.oneIn(2);

    return cut(
      scene,
      cluster.others(node).map((other) => (isDeaf ? [other, node] : [node, other])),
    );
  },

  'partial partition'(scene) {
    const { cluster, random, node } = scene;
    const others = random.shuffled(cluster.others(node));

    return cut(scene, bothWays([node], others.slice(random.between(1, Math.max(others.length - 1, 1)))));
  },

  'peer connection resets'(scene) {
    const { cluster, random, node } = scene;

    return pester(scene, () => {
      for (const other of cluster.others(node).filter(() => !random.oneIn(3))) {
        const [first, second] = random.shuffled([node, other]).map((id) => cluster.machine(id).peerAddress);

        if (cluster.network.reset(first, second) > 0) {
          scene.struck();
        }
      }
    });
  },

  async jitter({ cluster, random, node, durationMs, struck }) {
    const machine = cluster.machine(node);
    const worstMs = random.pick([10, 100, 600]);

    struck(`of up to ${worstMs} ms`);
    machine.jitterMs += worstMs;
    await cluster.sleep(durationMs);
    machine.jitterMs -= worstMs;
  },

  'client connection resets'(scene) {
    return pester(scene, () => {
      for (const channel of scene.cluster.channels.filter(
        ({ isBroken }) => !isBroken && scene.random.oneIn(2),
      )) {
        scene.struck();
        channel.sever();
      }
    });
  },

  // What a client sent before it gave up on the node arrives when the stall ends.
  async 'client stall'({ cluster, node, durationMs, struck }) {
    const { link } = cluster.machine(node);

    struck();
    link.stalledUntilMs = Math.max(link.stalledUntilMs, cluster.clock.monotonicMs() + durationMs);
    await cluster.sleep(durationMs);
  },

  'repeated requests': (scene) => pester(scene, () => scene.repeatRequests(scene.node) > 0 && scene.struck()),
};
