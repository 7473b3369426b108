// The types of delivery, to one of which a record may be restricted.

import { DeliveryType as WireType } from '../gen/towpath/v1/record_pb.js';

export type DeliveryType = 'pull' | 'http' | 'topic' | 'mail';

/** @internal */
export const WIRE_DELIVERY_TYPES = {
  pull: WireType.PULL,
  http: WireType.HTTP,
  topic: WireType.TOPIC,
  mail: WireType.MAIL,
};

/**
 * Nothing for "any", and for a type of a later release.
 * @internal
 */
export function deliveryTypeFromWire(wire: WireType): DeliveryType | undefined {
  return (Object.keys(WIRE_DELIVERY_TYPES) as DeliveryType[]).find(
    (type) => WIRE_DELIVERY_TYPES[type] === wire,
  );
}
