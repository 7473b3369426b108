// Whether a topic is compacted, and the button that compacts it at once.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { isCompacted } from '../../base/retention.js';
import { DAY_MS } from '../../base/units.js';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';
import { api } from '../data/api.js';
import { Button } from '../ui/button.js';
import { ask } from '../ui/dialog.js';
import { attempt } from '../ui/toast.js';

export function isCompactedTopic({ settings }: Topic): boolean {
  return isCompacted(TOPIC_SETTINGS.withDefaults(settings));
}

export function CompactButton({ name, onCompacted }: { name: string; onCompacted: () => void }): VNode {
  const [isRunning, setRunning] = useState(false);

  const compact = async (): Promise<void> => {
    const isAgreed = await ask({
      title: `Compact ${name} now?`,
      body: 'This deletes each message whose key has a later one, whether or not it has been read. A large topic takes minutes.',
      action: 'Compact',
      danger: true,
    });

    if (isAgreed) {
      setRunning(true);
      await attempt(() => api.admin.compactTopic({ name }, { timeoutMs: DAY_MS }), `Compacted ${name}.`);
      setRunning(false);
      onCompacted();
    }
  };

  return <Button onClick={compact}>{isRunning ? 'Compacting…' : 'Compact now'}</Button>;
}
