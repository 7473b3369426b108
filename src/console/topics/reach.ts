// How a client reaches a topic, and the pieces that the snippets for every client share.

import type { Endpoint } from '../../gen/towpath/v1/admin_pb.js';

export interface Reach {
  readonly topic: string;

  /** Those of one network. */
  readonly endpoints: readonly Endpoint[];
  readonly needsToken: boolean;
}

/** By what each does. */
export type Snippets = Readonly<Record<string, string>>;

export const VALUE = '{"hello":"world"}';

export function addressesOf({ endpoints }: Reach): string[] {
  return [...new Set(endpoints.map(({ address }) => address).filter(Boolean))];
}

export function hasTls({ endpoints }: Reach): boolean {
  return endpoints.some(({ tls }) => tls);
}

export function command(...lines: (string | false)[]): string {
  return lines.filter(Boolean).join(' \\\n  ');
}
