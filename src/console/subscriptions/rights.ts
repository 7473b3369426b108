// What the caller may do with subscriptions.

import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import type { Caller } from '../data/caller.js';

export function maySubscribeAnywhere(caller: Caller): boolean {
  return caller.admin || caller.grants.some(({ rights }) => rights?.subscribe);
}

/** For one that a list has shown. Asking without the right would put a denial in the audit log. */
export function mayDescribe(caller: Caller, { topic }: Subscription): boolean {
  const { subscribe, manage } = caller.rightsOn(topic);

  return subscribe || manage;
}

/** To edit, pause, seek, renew and test it, and to redrive and purge its dead letters. */
export function mayControl(caller: Caller, { topic, creator }: Subscription): boolean {
  return caller.managesTree(topic) || (creator === caller.name && caller.rightsOn(topic).subscribe);
}

/** A creator who has lost the grant may still clean up. */
export function mayDelete(caller: Caller, subscription: Subscription): boolean {
  return subscription.creator === caller.name || mayControl(caller, subscription);
}
