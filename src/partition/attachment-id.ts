// Names a new attachment.

import type { Random } from '../env/random.js';

export function randomAttachmentId(random: Random): number {
  return random.bytes(6).readUIntBE(0, 6);
}
