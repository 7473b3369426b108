// The end of a denial: the command that would give the missing right.
//
// `grant set` replaces a grant, and hides any above it, so the command repeats what its grantee has there already.

import type { Rights } from '../gen/towpath/v1/access_pb.js';

const RIGHTS = ['publish', 'subscribe', 'manage'] as const;

/** Errors are cut short where they are kept, and a command that had lost its end would lose rights. */
const MAX_FLAGS_LENGTH = 200;

/** What a shell takes as one word, unchanged. */
const PLAIN_WORD = /^[\p{L}\p{N}_.:/@=+-]+$/u;

/** `grantee` is as the command takes it, such as `--app shop`, and `held` is what that grantee has on the name. */
export function grantAdvice(
  name: string,
  grantee: string,
  held: Rights,
  wanted: (typeof RIGHTS)[number],
): string {
  const flags = [
    ...RIGHTS.filter((right) => held[right] || right === wanted).map((right) => `--${right}`),
    ...held.publishTags.map((tag) => `--publish-tag ${tag}`),
    ...held.subscribeTags.map((tag) => `--subscribe-tag ${tag}`),
  ].join(' ');

  return flags.length > MAX_FLAGS_LENGTH ||
    ![...held.publishTags, ...held.subscribeTags].every((tag) => PLAIN_WORD.test(tag))
    ? `Ask for it, along with the rights and tags shown by: towpath grant explain ${name} ${grantee}`
    : `Ask for it: towpath grant set ${name} ${grantee} ${flags}`;
}
