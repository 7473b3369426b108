// Changes the metadata on its leader, and waits for this node's copy to show a change.

import type { Metadata } from '../../metadata/metadata.js';
import type { CallHandlers } from '../../peer/calls.js';

export function metadataPeerHandlers(metadata: Metadata): Pick<CallHandlers, 'change' | 'awaitMetadata'> {
  return {
    async change(request, signal) {
      const outcome = await metadata.change(request, signal);

      return { ...outcome, index: BigInt(outcome.index) };
    },

    async awaitMetadata({ index }, signal) {
      await metadata.group.until(() => metadata.group.appliedIndex >= index, signal);

      return {};
    },
  };
}
