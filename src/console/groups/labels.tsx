// How a consumer group's name, state and owner are shown, wherever they appear.

import type { VNode } from 'preact';
import type { Group } from '../../gen/towpath/v1/group_pb.js';
import { Badge, None, type Tone } from '../ui/page.js';
import { VisibleText } from '../ui/visible-text.js';

export const GROUPS_TITLE = 'Kafka groups';

const TONES: Readonly<Record<string, Tone>> = {
  Stable: 'good',
  PreparingRebalance: 'info',
  CompletingRebalance: 'info',
};

/** A name is any text that a client chose. Quotes show spaces at its ends, which may be all that it has. */
export function GroupName({ name }: Pick<Group, 'name'>): VNode {
  return (
    <bdi class="group-name">
      <VisibleText text={name === name.trim() ? name : `"${name}"`} />
    </bdi>
  );
}

/** In Kafka's spelling, which its tools and `towpath group` print too. */
export function GroupState({ state }: Pick<Group, 'state'>): VNode {
  return <Badge tone={TONES[state] ?? 'neutral'}>{state}</Badge>;
}

export function Owner({ owner }: Pick<Group, 'owner'>): VNode {
  return owner === '' ? <None>Nobody</None> : <>{owner}</>;
}
