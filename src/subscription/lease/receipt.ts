// A receipt names one pulled message, so that any node can settle it. To callers it is opaque.
//
//   receipt = subscription id "." group "." offset "." lease id

import type { GroupId } from '../../base/ids.js';

export interface Receipt {
  readonly subscriptionId: number;
  readonly group: GroupId;
  readonly offset: number;
  readonly leaseId: string;
}

export function formatReceipt({ subscriptionId, group, offset, leaseId }: Receipt): string {
  return `${subscriptionId}.${group}.${offset}.${leaseId}`;
}

export function parseReceipt(text: string): Receipt | undefined {
  const [, subscriptionId, group, offset, leaseId] =
    /^(\d{1,10})\.(\d{1,15})\.(\d{1,15})\.([\w-]{1,64})$/.exec(text) ?? [];

  return leaseId === undefined
    ? undefined
    : { subscriptionId: Number(subscriptionId), group: Number(group), offset: Number(offset), leaseId };
}
