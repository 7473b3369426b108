// The arithmetic of rights. An empty list of tags stands for any tags, or none.

import { create } from '@bufbuild/protobuf';
import { type Rights, RightsSchema } from '../../gen/towpath/v1/access_pb.js';

export const NO_RIGHTS = create(RightsSchema);

/** What any of them allows. */
export function unionOf(all: readonly Rights[]): Rights {
  const tagsOf = (right: 'publish' | 'subscribe'): string[] => {
    const lists = all.filter((rights) => rights[right]).map((rights) => rights[`${right}Tags`]);

    return lists.some(({ length }) => length === 0) ? [] : [...new Set(lists.flat())];
  };

  if (all.length <= 1) {
    return all[0] ?? NO_RIGHTS;
  }

  return create(RightsSchema, {
    publish: all.some(({ publish }) => publish),
    subscribe: all.some(({ subscribe }) => subscribe),
    manage: all.some(({ manage }) => manage),
    publishTags: tagsOf('publish'),
    subscribeTags: tagsOf('subscribe'),
  });
}

/** What both allow, with tags in the order of the first. */
export function intersectionOf(first: Rights, second: Rights): Rights {
  const both = create(RightsSchema, { manage: first.manage && second.manage });

  for (const right of ['publish', 'subscribe'] as const) {
    const [own, other] = [first[`${right}Tags`], second[`${right}Tags`]];
    const tags = own.length === 0 ? other : own.filter((tag) => other.length === 0 || other.includes(tag));

    both[right] = first[right] && second[right] && (tags.length > 0 || own.length === 0);
    both[`${right}Tags`] = both[right] ? tags : [];
  }

  return both;
}
