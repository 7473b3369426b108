// Masks in the simulator's own thread, and takes fake time for it as a worker takes real time.

import { MaskerCache } from '../../src/broker/replicas/maskers.js';
import { Limiter } from '../../src/base/scheduling.js';
import type { Clock } from '../../src/env/clock.js';
import type { MaskWorker } from '../../src/env/mask-worker.js';

const MASKED_BYTES_PER_MS = 4096;

const maskers = new MaskerCache();

export function fakeMaskWorker(clock: Clock): MaskWorker {
  const turns = new Limiter(1);

  return {
    mask: (names, bytes) =>
      turns.run(async () => {
        await new Promise<void>((resolve) =>
          clock.after(Math.ceil(bytes.length / MASKED_BYTES_PER_MS), resolve),
        );

        return maskers.of(names).mask({ bytes });
      }),
  };
}
