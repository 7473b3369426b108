// The events that a node records for topics whose logging is on, and what it needs of the place that keeps them.

import type { GroupId } from '../../base/ids.js';
import type { Range } from '../../base/range-set.js';
import type { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { DeliveryEvent } from '../../subscription/delivery-tracer.js';

/** An event concerns any number of records that were appended together. */
interface Subject {
  readonly group: GroupId;

  /** Of their ids. */
  readonly nonce: string;

  /** In order, and never empty. */
  readonly ranges: readonly Range[];
  readonly appendTimeMs: number;
  readonly timeMs: number;
}

export interface LoggedPublish extends Subject {
  readonly kind: 'publish';
  readonly principal: string;

  /** Empty if it is not known. */
  readonly clientAddress: string;
}

export interface LoggedDelivery extends Subject {
  readonly kind: 'delivery';
  readonly subscriptionId: number;
  readonly subscriptionTopic: string;
  readonly subscription: string;
  readonly type: DeliveryType;
  readonly attempt: number;
  readonly outcome: DeliveryEvent['outcome'];
  readonly status: number | undefined;
  readonly error: string;
}

export type LoggedEvent = LoggedPublish | LoggedDelivery;

export interface Place {
  readonly group: GroupId;
  readonly offset: number;
}

/** Any call may fail. Only one `append` or `trim` runs at a time. */
export interface EventStore {
  append(events: readonly LoggedEvent[], wallMs: number): Promise<void>;

  /** Removes what is past the bounds of age and size. */
  trim(wallMs: number): Promise<void>;

  /** Events up to this time may be missing: they were trimmed, or the store is newer. */
  removedUntilMs(): Promise<number>;

  /** Groups of events, among which are all of these messages'. An event may come in parts, but no part twice. */
  near(places: readonly Place[]): AsyncIterable<readonly LoggedEvent[]>;

  /** A subscription's events, newest first within each group and from group to group. */
  deliveriesOf(subscriptionId: number, failedOnly: boolean): AsyncIterable<readonly LoggedEvent[]>;
}

/** Two nodes' clocks may differ by more than a delivery takes. */
export function delayOf({ timeMs, appendTimeMs }: LoggedDelivery): number {
  return Math.max(timeMs - appendTimeMs, 0);
}
