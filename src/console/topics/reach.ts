// How a client reaches a topic, and the pieces that the snippets for every client share.

import type { Rights } from '../../gen/towpath/v1/access_pb.js';
import type { Endpoint } from '../../gen/towpath/v1/admin_pb.js';

export interface Reach {
  readonly topic: string;

  /** Those of one network. */
  readonly endpoints: readonly Endpoint[];
  readonly needsToken: boolean;

  /** The tag to publish with and the tag to read by, where a grant asks for one. */
  readonly publishTag?: string | undefined;
  readonly readTag?: string | undefined;
}

/** By what each does. */
export type Snippets = Readonly<Record<string, string>>;

export const VALUE = '{"hello":"world"}';

/** As far as the rights allow, the two are the same, so that the read gets what was published. */
export function tagsFor(rights: Rights | undefined): Pick<Reach, 'publishTag' | 'readTag'> {
  const { publishTags = [], subscribeTags = [] } = rights ?? {};
  const shared = subscribeTags.find((tag) => publishTags.length === 0 || publishTags.includes(tag));

  return { publishTag: shared ?? publishTags[0], readTag: shared ?? subscribeTags[0] };
}

/** Any text as one word of a POSIX shell. */
export function shellWord(text: string): string {
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

/** Any text as a string of JavaScript or Python. */
export function literal(text: string): string {
  return `'${JSON.stringify(text)
    .slice(1, -1)
    .replaceAll("'", String.raw`\'`)}'`;
}

export function addressesOf({ endpoints }: Reach): string[] {
  return [...new Set(endpoints.map(({ address }) => address).filter(Boolean))];
}

export function hasTls({ endpoints }: Reach): boolean {
  return endpoints.some(({ tls }) => tls);
}

export function command(...lines: (string | false | undefined)[]): string {
  return lines.filter(Boolean).join(' \\\n  ');
}
