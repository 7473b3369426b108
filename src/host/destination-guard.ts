// Decides which addresses a push may go to. Whoever creates a subscription chooses its URL, and must not
// reach through the broker what only the broker can reach.

import ipaddr from 'ipaddr.js';

type Address = ipaddr.IPv4 | ipaddr.IPv6;
type Range = [Address, number];

const GLOBAL_UNICAST = ipaddr.parseCIDR('2000::/3');
const NAT64 = ipaddr.parseCIDR('64:ff9b::/96');

const KINDS = {
  unicast: 'public',
  loopback: 'loopback',
  private: 'private',
  uniqueLocal: 'private',
  deprecatedSiteLocal: 'private',
  linkLocal: 'link-local',
  carrierGradeNat: 'carrier-grade NAT',
  multicast: 'multicast',
  broadcast: 'broadcast',
  unspecified: 'unspecified',
} as const;

/** It looks public, but on Azure it is the machine's own host. */
const AZURE_HOST = '168.63.129.16';

export type AddressKind = (typeof KINDS)[keyof typeof KINDS] | 'reserved';

/** Reads every spelling that a URL may hold. An IPv4-mapped address is the IPv4 address, as it is to a socket. */
function parse(spelling: string): Address | undefined {
  const bare = spelling.replace(/^\[(.*)\]$/, '$1');
  const host = bare.includes(':') ? `[${bare.replace(/%.*/, '')}]` : bare;
  const canonical = URL.parse(`http://${host}`)?.hostname.replace(/^\[(.*)\]$/, '$1');

  return canonical !== undefined && ipaddr.isValid(canonical) ? ipaddr.process(canonical) : undefined;
}

function isIn(address: Address, range: Range): boolean {
  return address.kind() === range[0].kind() && address.match(range);
}

/** The IPv4 address that a gateway would pass the packets on to. */
function carriedBy(address: Address): Address | undefined {
  if (isIn(address, NAT64)) {
    return ipaddr.fromByteArray(address.toByteArray().slice(12));
  }

  return address.range() === '6to4' ? ipaddr.fromByteArray(address.toByteArray().slice(2, 6)) : undefined;
}

function kindOf(address: Address): AddressKind {
  const target = carriedBy(address) ?? address;

  if (target.toString() === AZURE_HOST) {
    return 'reserved';
  }

  const kind = (KINDS as Partial<Record<string, AddressKind>>)[target.range()] ?? 'reserved';

  return kind === 'public' && target.kind() === 'ipv6' && !isIn(target, GLOBAL_UNICAST) ? 'reserved' : kind;
}

/** Returns nothing for what is not an IP address. */
export function classifyAddress(spelling: string): AddressKind | undefined {
  const address = parse(spelling);

  return address && kindOf(address);
}

function parseRange(cidr: string): Range {
  const [address, bits] = ipaddr.parseCIDR(cidr);
  const isMapped = address instanceof ipaddr.IPv6 && address.isIPv4MappedAddress() && bits >= 96;

  return isMapped ? [address.toIPv4Address(), bits - 96] : [address, bits];
}

export class DestinationGuard {
  private readonly allowed: readonly Range[];

  /** Takes the CIDR ranges that are allowed beside public addresses. */
  constructor(allowed: readonly string[]) {
    this.allowed = allowed.map(parseRange);
  }

  /** `name` is the host name that led to the address, if one did. */
  refusalOfAddress(spelling: string, name?: string): string | undefined {
    const address = parse(spelling);

    if (address === undefined) {
      return `${spelling} is not an IP address.`;
    }

    const kind = kindOf(address);

    if (kind === 'public' || this.allowed.some((range) => isIn(address, range))) {
      return undefined;
    }

    const shown = address.toString();
    const subject = name === undefined ? `The address ${shown}` : `${name} is at ${shown}, which`;
    const cidr = `${shown}/${address.kind() === 'ipv4' ? 32 : 128}`;

    return `${subject} is not public (${kind}). To push there, start every node with --push-allow ${cidr}.`;
  }

  /** As far as it shows without a lookup. It repeats only the host, since the rest may hold a secret. */
  refusalOfUrl(spelling: string): string | undefined {
    const url = URL.parse(spelling);

    if (url === null || (url.protocol !== 'http:' && url.protocol !== 'https:')) {
      return 'The endpoint is not an HTTP or HTTPS URL. Write, say, https://example.com/hook.';
    }

    const host = url.hostname;

    if (/(^|\.)localhost\.?$/.test(host)) {
      return this.refusalOfAddress('::1') && this.refusalOfAddress('127.0.0.1', host);
    }

    return parse(host) && this.refusalOfAddress(host);
  }
}
