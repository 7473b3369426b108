// Tells V8 what kind of program a node is. Records pass through in large buffers that are soon dropped, and by
// default they cause a full garbage collection every few megabytes, at half of the node's CPU.

import { setFlagsFromString } from 'node:v8';

const FLAGS = {
  // Buffers count as growth of the heap, and V8 may allow as little as a tenth. Its own most is 300.
  'heap-growing-percent': '--heap-growing-percent=200',

  // V8 would put a request's objects straight into the old space, where they keep its buffers alive.
  'allocation-site-pretenuring': '--no-allocation-site-pretenuring',

  // Code that runs once a turn would take minutes of light traffic to be optimised. Later releases have a middle tier for it, and no such flag.
  ...(process.versions.node.startsWith('20.') && { 'interrupt-budget': '--interrupt-budget=8000' }),
};

/** Leaves alone what Node was started with. */
export function tuneV8(): void {
  const given = process.execArgv.join(' ').replaceAll('_', '-');

  for (const [name, flag] of Object.entries(FLAGS)) {
    if (!given.includes(name)) {
      setFlagsFromString(flag);
    }
  }
}
