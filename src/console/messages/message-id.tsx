// A message's id, with a link to its trace for those who may see it.

import type { VNode } from 'preact';
import { useCaller } from '../data/caller.js';
import { links } from '../shell/links.js';
import { mayTrace } from '../topics/rights.js';

export function MessageId({ topic, id }: { topic: string; id: string }): VNode {
  return (
    <span class="row">
      <code>{id}</code>
      {mayTrace(useCaller(), topic) && <a href={links.trace(topic, id)}>See its trace</a>}
    </span>
  );
}
