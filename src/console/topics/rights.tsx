// What the caller may do with a topic, and how rights are shown.

import type { VNode } from 'preact';
import { parentOf, ROOT } from '../../base/topic-name.js';
import type { Rights } from '../../gen/towpath/v1/access_pb.js';
import type { Caller } from '../data/caller.js';
import { Badge, None } from '../ui/page.js';
import { VisibleText } from '../ui/visible-text.js';

export function mayCreateBelow(caller: Caller, parent: string): boolean {
  const { publish, manage } = caller.rightsOn(parent);

  return publish || manage;
}

export function mayCreate(caller: Caller, name: string): boolean {
  return (
    caller.managesTree(name) ||
    (caller.rightsOn(parentOf(name) ?? ROOT).publish && caller.rightsOn(name).publish)
  );
}

export function mayCreateAnywhere(caller: Caller): boolean {
  return caller.admin || caller.grants.some(({ topic }) => mayCreateBelow(caller, topic));
}

export function mayReadAll(caller: Caller, name: string): boolean {
  const { subscribe, subscribeTags } = caller.rightsOn(name);

  return subscribe && subscribeTags.length === 0;
}

/** A trace tells of messages with any tag. */
export function mayTrace(caller: Caller, name: string): boolean {
  return caller.rightsOn(name).manage || mayReadAll(caller, name);
}

export function RightBadges({ rights }: { rights: Rights | undefined }): VNode {
  const { publish, subscribe, manage, publishTags = [], subscribeTags = [] } = rights ?? {};
  const only = (tags: string[]): string => (tags.length === 0 ? '' : ` only ${tags.join(', ')}`);
  const texts = [
    publish && `Publish${only(publishTags)}`,
    subscribe && `Subscribe${only(subscribeTags)}`,
    manage && 'Manage',
  ];
  const badges = texts.flatMap((text) =>
    text ? (
      <Badge key={text}>
        <VisibleText text={text} />
      </Badge>
    ) : (
      []
    ),
  );

  return badges.length === 0 ? <None>Nothing</None> : <span class="row rights">{badges}</span>;
}
