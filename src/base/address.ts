// Network addresses, written `host:port` or `[ipv6]:port`.

import { ParseError } from './parse-error.js';

/** Where a broker listens for clients if nobody has said. */
export const DEFAULT_ADDRESS = '127.0.0.1:7400';

export interface Address {
  readonly host: string;
  readonly port: number;
}

export function parseAddress(text: string): Address {
  const match = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(text.trim());
  const host = match?.[1] ?? match?.[2];
  const port = Number(match?.[3]);

  if (host === undefined || port > 65_535) {
    throw new ParseError(text, 'an address', `Write HOST:PORT, such as ${DEFAULT_ADDRESS} or [::1]:7400.`);
  }

  return { host, port };
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
