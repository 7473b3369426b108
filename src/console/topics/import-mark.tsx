// How a topic shows that it is filled from another cluster.

import type { VNode } from 'preact';
import { ImportState, type Topic, type TopicImport } from '../../gen/towpath/v1/admin_pb.js';
import { Notice, Time } from '../ui/page.js';
import { VisibleText } from '../ui/visible-text.js';

export function isImporting({ import: mark }: Topic): boolean {
  return mark !== undefined && mark.state !== ImportState.FINISHED;
}

export function ImportSource({ mark }: { mark: TopicImport }): VNode {
  return (
    <>
      The cluster <VisibleText text={mark.sourceClusterId} />, starting <Time ms={mark.startTimeMs} />
    </>
  );
}

export function ImportNotice(): VNode {
  return (
    <Notice tone="warn">
      <strong>This topic is being imported.</strong> It can be read, but it refuses writers and forwards. To
      open it to writers, run <code>towpath kafka import</code> without <code>--follow</code>, or{' '}
      <code>towpath kafka open</code> if the source is gone.
    </Notice>
  );
}
